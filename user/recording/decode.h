/* Turns the payloads of a recording's chunks back into events. It trusts nothing in them. */
#pragma once

#include "stream/event.h"

struct decoder_status {
    const struct event *start; /* NULL until a chunk is loaded */
    const struct event *stop;  /* never delivered: the caller may have warnings to give first */
    uint64_t latest_ns;
    uint64_t hits; /* probe hits so far, lost ones too */
};

struct chunk_decoder;

struct chunk_decoder *chunk_decoder_new(void);
void chunk_decoder_free(struct chunk_decoder *decoder);
const struct decoder_status *chunk_decoder_status(const struct chunk_decoder *decoder);

/* Takes up a payload, which must outlive chunk_decoder_run(). Delivers nothing. Returns false if it
 * is malformed; else `*begin_ns` is the stream's time before it and the status has a start. */
bool chunk_decoder_load(struct chunk_decoder *decoder, const uint8_t *payload, size_t size,
                        uint32_t history, uint64_t *begin_ns);

/* Delivers the events, but for EVENT_START and EVENT_STOP. Returns false at a malformed record. */
bool chunk_decoder_run(struct chunk_decoder *decoder, struct event_sink sink);

/* Tells every thread that `hits` probe hits are missing here. */
void chunk_decoder_hole(struct chunk_decoder *decoder, uint64_t hits, struct event_sink sink);
