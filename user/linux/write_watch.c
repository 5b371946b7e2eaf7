#include "linux/write_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

struct write_watch write_watch_start(int fd)
{
    struct write_watch watch = {.fd = fd};

    fstat(fd, &watch.status);
    return watch;
}

int write_watch_lease(struct write_watch *watch)
{
    if (!watch->leased &&
        (fcntl(watch->fd, F_SETSIG, SIGURG) || fcntl(watch->fd, F_SETLEASE, F_RDLCK)))
        return -errno;
    watch->leased = true;
    return 0;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool write_watch_tripped(const struct write_watch *watch)
{
    const struct stat *then = &watch->status;
    struct stat now;

    if (watch->leased && fcntl(watch->fd, F_GETLEASE) != F_RDLCK)
        return true;
    if (fstat(watch->fd, &now))
        return false;
    /* A copy can bring the same size and time with it, but not the same time of change. That also
     * moves when the file is linked, removed or given another mode, which leave its contents. */
    return now.st_size != then->st_size || !same_time(now.st_mtim, then->st_mtim) ||
           (!watch->leased && !same_time(now.st_ctim, then->st_ctim) &&
            now.st_nlink == then->st_nlink && now.st_mode == then->st_mode);
}

void write_watch_end(struct write_watch *watch)
{
    if (watch->leased)
        fcntl(watch->fd, F_SETLEASE, F_UNLCK);
    watch->leased = false;
}
