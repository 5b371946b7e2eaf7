#include "tui/term/nonblocking_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

void outlet_open(struct outlet *outlet, int fd)
{
    /* O_NONBLOCK on `fd` itself would reach every process started from the same shell, perhaps the
     * target. A terminal that was left to another user can still be opened as /dev/tty. */
    const char *path = tcgetpgrp(fd) >= 0 ? "/dev/tty" : ttyname(fd);

    *outlet = (struct outlet){.fd = -1};
    if (path)
        outlet->fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (outlet->fd < 0)
        outlet->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (outlet->fd < 0)
        outlet->failure = errno;
}

void outlet_close(struct outlet *outlet)
{
    mem_auto_close(&outlet->fd);
    vec_free(&outlet->queue);
    outlet->fd = -1;
}

void outlet_write(struct outlet *outlet, const char *bytes, size_t size)
{
    if (size) {
        vec_reserve(&outlet->queue, outlet->queue.count + size);
        memcpy(outlet->queue.items + outlet->queue.count, bytes, size);
        outlet->queue.count += size;
    }
    outlet_flush(outlet, 0);
}

void outlet_flush(struct outlet *outlet, int timeout_ms)
{
    while (!outlet->failure && outlet->sent < outlet->queue.count) {
        if (poll(&(struct pollfd){.fd = outlet->fd, .events = POLLOUT}, 1, timeout_ms) <= 0)
            return;

        /* A pipe that polls writable takes PIPE_BUF bytes without blocking. */
        ssize_t size = write(outlet->fd, outlet->queue.items + outlet->sent,
                             MIN(outlet->queue.count - outlet->sent, (size_t)PIPE_BUF));
        if (size >= 0)
            outlet->sent += (size_t)size;
        else if (errno != EAGAIN && errno != EINTR)
            outlet->failure = errno;
        else if (!timeout_ms)
            return;
    }
    outlet->queue.count = outlet->sent = 0;
}
