/* Files that hold what was read from a target. Root writes them, often in a folder that others can
 * write to, and the user who ran sudo reads them afterwards. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Opens or creates `path` with these flags of open(), and returns the descriptor. Refuses with
 * -EPERM to follow a symbolic link of another user, or to use what another user has left in a
 * shared folder; `err` is set for that alone. */
int private_file_open(const char *path, int flags, bool *created, struct error *err);

/* Gives a regular file mode 0600, and to the user who ran sudo. */
void private_file_adopt(int fd);
