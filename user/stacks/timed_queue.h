/* Finished events, on their way from the worker to the thread that delivers the stream. Each
 * waits until the stream has reached its time, and is a deep copy, as the worker reuses its
 * buffers. stream/event_queue.h does neither: it hands over all that it has at once, and its events
 * point at what their senders keep or give away. */
#pragma once

#include "base/vec.h"
#include "stream/diagnostic.h"
#include "stream/event.h"

#include <pthread.h>

struct timed_queue {
    pthread_mutex_t lock;
    VEC(struct event *) events;
    struct diagnostic_set warned; /* only the worker's */
};

void timed_queue_init(struct timed_queue *queue);
void timed_queue_free(struct timed_queue *queue);

/* Keeps a copy. Its `time_ns` says how far the stream must have come before it is delivered. */
void timed_queue_post(struct timed_queue *queue, const struct event *event);
/* Each text only once. */
void timed_queue_warn(struct timed_queue *queue, enum diagnostic code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
size_t timed_queue_count(struct timed_queue *queue);

/* In order, up to the first event that is later than `until_ns`. */
void timed_queue_deliver(struct timed_queue *queue, uint64_t until_ns,
                         const struct event_sink *sink);
