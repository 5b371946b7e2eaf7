/* Finished events, on their way from the worker to the thread that delivers the stream. */
#pragma once

#include "base/vec.h"
#include "stream/diagnostic.h"
#include "stream/event.h"

#include <pthread.h>

struct outbox {
    pthread_mutex_t lock;
    VEC(struct event *) events;
    struct diagnostic_set warned; /* only the worker's */
};

void outbox_init(struct outbox *outbox);
void outbox_free(struct outbox *outbox);

/* Keeps a copy. Its `time_ns` says how far the stream must have come before it is delivered. */
void outbox_post(struct outbox *outbox, const struct event *event);
/* Each text only once. */
void outbox_warn(struct outbox *outbox, enum diagnostic code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
size_t outbox_count(struct outbox *outbox);

/* In order, up to the first event that is later than `until_ns`. */
void outbox_deliver(struct outbox *outbox, uint64_t until_ns, const struct event_sink *sink);
