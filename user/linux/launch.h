/* Starts a command and holds it where its libraries are mapped and relocated, and no constructor
 * has run. All three calls must come from one thread. */
#pragma once

#include "base/error.h"
#include "linux/account.h"

#include <sys/types.h>

/* If `output_fd` is above 0 it becomes stdout and stderr, and stdin is /dev/null. With a NULL
 * `account` it runs as we do. */
int launch_start(char *const *command, const struct account *account, int output_fd, pid_t *pid,
                 struct error *err);
/* From here on it is an ordinary child. */
void launch_release(pid_t pid);
void launch_cancel(pid_t pid);
