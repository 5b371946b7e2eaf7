/* From `--unit` and `--container` to a cgroup, by the names of the cgroup tree's folders. */
#pragma once

#include "base/error.h"

/* Where cgroup v2 is mounted. The caller frees each `*path`. */
int by_cgroup_root(char **path, struct error *err);

/* ".service" and ".scope" may be left out. */
int by_cgroup_unit(const char *root, const char *name, char **path, struct error *err);

/* An id or its start, or the name of an LXC or systemd-nspawn container. Any other name is known
 * only to the container engine, so docker, podman and nerdctl are asked for its id. */
int by_cgroup_container(const char *root, const char *name, char **path, struct error *err);
