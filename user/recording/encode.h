/* Packs the event stream into compressed chunks, each of which can be read without the others. */
#pragma once

#include "stream/event.h"

struct chunk {
    const void *frame; /* zstd */
    size_t size;
    uint64_t hits;             /* probe hits in it, lost ones too */
    uint64_t begin_ns, end_ns; /* the stream's latest time before it, and after */
    uint64_t samples;          /* of stacks */
    uint64_t lost;             /* of the hits */
};

struct chunk_sink {
    void (*put)(void *context, const struct chunk *chunk); /* the frame is valid during the call */
    void *context;
};

struct encoder;

/* A chunk ends when it is full, at EVENT_STOP, and at the first tick `flush_ns` after it began. */
struct encoder *encoder_new(struct chunk_sink sink, uint64_t flush_ns);
void encoder_free(struct encoder *encoder);

void encoder_put(struct encoder *encoder, const struct event *event);
struct event_sink encoder_sink(struct encoder *encoder);

/* Says that the next event, a probe, ends a call that began `chunks` chunks before this one. */
void encoder_note_began(struct encoder *encoder, uint64_t chunks);

/* Ends the chunk now, unless it is empty. */
void encoder_flush(struct encoder *encoder);

/* Delivers what a stream that starts at `start_ns` needs first: the run, the costs and each scope.
 */
void encoder_describe(const struct encoder *encoder, uint64_t start_ns, struct event_sink sink);
