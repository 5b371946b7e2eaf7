/* Events on their way from any thread to the one that delivers the stream. */
#pragma once

#include "base/vec.h"
#include "stream/event.h"

#include <pthread.h>

struct queued_event {
    struct event event;
    uint64_t marker_id; /* of an EVENT_SCOPE */
    void *owned[2];     /* what the event points at, if it is to be freed */
};

struct queued_events {
    struct queued_event *items; /* a VEC */
    size_t count, capacity;
};

struct event_queue {
    pthread_mutex_t lock;
    struct queued_events waiting;
};

void event_queue_init(struct event_queue *queue);
void event_queue_free(struct event_queue *queue);

void event_queue_post(struct event_queue *queue, struct queued_event queued);
void event_queue_warn(struct event_queue *queue, enum diagnostic code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Answers a request of the live view. */
void event_queue_notice(struct event_queue *queue, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void event_queue_skip(struct event_queue *queue, enum diagnostic code, const char *name,
                      const char *reason);

/* Moves out all that is waiting, for queued_events_free(). */
struct queued_events event_queue_take(struct event_queue *queue);
void queued_events_free(struct queued_events *events);
