#include "tui/term/nonblocking_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

void nonblocking_open(struct nonblocking_writer *writer, int fd)
{
    /* O_NONBLOCK on `fd` itself would reach every process started from the same shell, perhaps the
     * target. A terminal that was left to another user can still be opened as /dev/tty. */
    const char *path = tcgetpgrp(fd) >= 0 ? "/dev/tty" : ttyname(fd);

    *writer = (struct nonblocking_writer){.fd = -1};
    if (path)
        writer->fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (writer->fd < 0)
        writer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (writer->fd < 0)
        writer->failure = errno;
}

void nonblocking_close(struct nonblocking_writer *writer)
{
    mem_auto_close(&writer->fd);
    vec_free(&writer->queue);
    writer->fd = -1;
}

void nonblocking_write(struct nonblocking_writer *writer, const char *bytes, size_t size)
{
    if (size) {
        vec_reserve(&writer->queue, writer->queue.count + size);
        memcpy(writer->queue.items + writer->queue.count, bytes, size);
        writer->queue.count += size;
    }
    nonblocking_flush(writer, 0);
}

void nonblocking_flush(struct nonblocking_writer *writer, int timeout_ms)
{
    while (!writer->failure && writer->sent < writer->queue.count) {
        if (poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, timeout_ms) <= 0)
            return;

        /* A pipe that polls writable takes PIPE_BUF bytes without blocking. */
        ssize_t size = write(writer->fd, writer->queue.items + writer->sent,
                             MIN(writer->queue.count - writer->sent, (size_t)PIPE_BUF));
        if (size >= 0)
            writer->sent += (size_t)size;
        else if (errno != EAGAIN && errno != EINTR)
            writer->failure = errno;
        else if (!timeout_ms)
            return;
    }
    writer->queue.count = writer->sent = 0;
}
