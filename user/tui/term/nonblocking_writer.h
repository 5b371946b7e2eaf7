/* Output that never makes the tracer wait: what a stopped terminal or a full pipe will not take yet
 * stays queued. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct outlet {
    int fd;      /* poll it for POLLOUT while the outlet is busy */
    int failure; /* the errno that ended it; all later output is dropped */
    VEC(char) queue;
    size_t sent;
};

/* Writes where `fd` does, and changes none of its flags. */
void outlet_open(struct outlet *outlet, int fd);
void outlet_close(struct outlet *outlet);

void outlet_write(struct outlet *outlet, const char *bytes, size_t size);
/* Sends what it can, waiting at most `timeout_ms` (-1: for ever) each time that it is held up. */
void outlet_flush(struct outlet *outlet, int timeout_ms);

static inline bool outlet_is_busy(const struct outlet *outlet)
{
    return outlet->queue.count > 0;
}
