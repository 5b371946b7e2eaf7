/* Events on their way from the control thread to the thread that delivers the stream. */
#pragma once

#include "base/vec.h"
#include "decode/decode.h"

#include <pthread.h>

struct letter {
    struct event event;
    uint64_t marker_id; /* of an EVENT_SCOPE */
    void *owned[2];     /* what the event points at, if it is to be freed */
};

struct outbox {
    pthread_mutex_t lock;
    VEC(struct letter) letters;
};

void outbox_init(struct outbox *outbox);
void outbox_free(struct outbox *outbox);

void outbox_post(struct outbox *outbox, struct letter letter);
/* An EVENT_WARNING or an EVENT_NOTICE. */
void outbox_say(struct outbox *outbox, enum event_type type, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void outbox_skip(struct outbox *outbox, const char *name, const char *reason);

void outbox_deliver(struct outbox *outbox, struct decoder *decoder, const struct event_sink *sink);
