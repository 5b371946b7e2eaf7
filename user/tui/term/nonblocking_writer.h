/* Output that never makes the tracer wait: what a stopped terminal or a full pipe will not take yet
 * stays queued. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct nonblocking_writer {
    int fd;      /* poll it for POLLOUT while the writer is busy */
    int failure; /* the errno that ended it; all later output is dropped */
    VEC(char) queue;
    size_t sent;
};

/* Writes where `fd` does, and changes none of its flags. */
void nonblocking_open(struct nonblocking_writer *writer, int fd);
void nonblocking_close(struct nonblocking_writer *writer);

void nonblocking_write(struct nonblocking_writer *writer, const char *bytes, size_t size);
/* Sends what it can, waiting at most `timeout_ms` (-1: for ever) each time that it is held up. */
void nonblocking_flush(struct nonblocking_writer *writer, int timeout_ms);

static inline bool nonblocking_is_busy(const struct nonblocking_writer *writer)
{
    return writer->queue.count > 0;
}
