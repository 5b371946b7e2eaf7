#include "base/regular_file.h"

#include "base/mem.h"

#include <fcntl.h>

int regular_file_open(const char *path, struct stat *status)
{
    AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);

    return regular_file_reopen(found, status);
}

/* Without O_NONBLOCK, the owner's lease could hold it up. */
int regular_file_reopen(int path_fd, struct stat *status)
{
    if (path_fd < 0 || fstat(path_fd, status) || !S_ISREG(status->st_mode))
        return -1;
    AUTO_FREE char *same = mem_printf("/proc/self/fd/%d", path_fd);
    return open(same, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
