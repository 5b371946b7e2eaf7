/* Events on their way from the control thread to the thread that delivers the stream. */
#pragma once

#include "base/vec.h"
#include "decode/decode.h"

#include <pthread.h>

struct queued_event {
    struct event event;
    uint64_t marker_id; /* of an EVENT_SCOPE */
    void *owned[2];     /* what the event points at, if it is to be freed */
};

struct event_queue {
    pthread_mutex_t lock;
    VEC(struct queued_event) events;
};

void event_queue_init(struct event_queue *queue);
void event_queue_free(struct event_queue *queue);

void event_queue_post(struct event_queue *queue, struct queued_event queued);
/* An EVENT_WARNING or an EVENT_NOTICE. */
void event_queue_say(struct event_queue *queue, enum event_type type, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void event_queue_skip(struct event_queue *queue, const char *name, const char *reason);

void event_queue_deliver(struct event_queue *queue, struct decoder *decoder,
                         const struct event_sink *sink);
