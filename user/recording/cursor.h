/* Reads the types of docs/recording-format.md from one of a chunk's columns. What is malformed
 * reads as 0 or NULL, and sets `bad`. */
#pragma once

#include "recording/format.h"

struct chunk_cursor {
    const uint8_t *at, *end;
    bool bad;
};

static __attribute__((noinline, unused)) uint64_t get_long_number(struct chunk_cursor *in)
{
    uint64_t number = 0;

    for (unsigned shift = 0; in->at < in->end && shift < 64; shift += 7) {
        uint8_t byte = *in->at++;

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    in->bad = true;
    return 0;
}

static inline uint64_t get_number(struct chunk_cursor *in)
{
    return in->at < in->end && *in->at < 0x80 ? *in->at++ : get_long_number(in);
}

static inline uint32_t get_at_most(struct chunk_cursor *in, uint32_t most)
{
    uint64_t number = get_number(in);

    if (number <= most)
        return (uint32_t)number;
    in->bad = true;
    return 0;
}

static inline const char *get_text_or_null(struct chunk_cursor *in)
{
    size_t size = get_at_most(in, RECORDING_MAX_TEXT + 1);
    const char *text = (const char *)in->at;

    if (!size)
        return NULL;
    if (size > (size_t)(in->end - in->at) || text[size - 1]) {
        in->bad = true;
        return NULL;
    }
    in->at += size;
    return text;
}

/* For text that consumers may take to be there. */
static inline const char *get_text(struct chunk_cursor *in)
{
    const char *text = get_text_or_null(in);

    return text ? text : "";
}
