/* Opens a path that a target has chosen. A pipe would block, and opening a device can act on it. */
#pragma once

#include <sys/stat.h>

/* A descriptor for reading, or -1 if there is no regular file. `status` is that of what was opened,
 * even if the path changes meanwhile. */
int regular_file_open(const char *path, struct stat *status);

/* The same for a descriptor of O_PATH, which stays the caller's. */
int regular_file_reopen(int path_fd, struct stat *status);
