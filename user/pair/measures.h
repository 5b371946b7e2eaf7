/* Arithmetic on the leading words of a struct call_measures. A run without counters uses four of
 * its forty, and neither stores nor touches the rest. */
#pragma once

#include "base/macros.h"
#include "pair/pair.h"

enum measure_word {
    WORD_WALL,
    WORD_RUNQUEUE,
    WORD_BLOCKED,
    WORD_PROBE,
    WORD_COUNTERS,
};

#define WORDS_PER_COUNTER 3
#define WORDS_MAX (WORD_COUNTERS + WORDS_PER_COUNTER * EVENT_MAX_COUNTERS)

_Static_assert(sizeof(struct call_measures) == WORDS_MAX * sizeof(uint64_t),
               "measures are plain words");

#define words_of(measures) ((uint64_t *)(measures))
#define const_words_of(measures) ((const uint64_t *)(measures))

/* Runs `statement` for each word `i`. The first loop has a fixed length, so it is unrolled. */
#define WORDS_EACH(width, statement)                                                               \
    do {                                                                                           \
        _Pragma("GCC unroll 4") for (uint32_t i = 0; i < WORD_COUNTERS; i++)(statement);           \
        for (uint32_t i = WORD_COUNTERS; i < (width); i++)                                         \
            (statement);                                                                           \
    } while (0)

static inline void words_add(uint64_t *restrict to, const uint64_t *restrict from, uint32_t width)
{
    WORDS_EACH(width, to[i] += from[i]);
}

/* a - b, but never below zero, and never with a part of the time greater than the whole. */
static inline void words_reduce(uint64_t *out, const uint64_t *a, const uint64_t *b, uint32_t width)
{
    WORDS_EACH(width, out[i] = a[i] - min_u64(a[i], b[i]));
    out[WORD_BLOCKED] = min_u64(out[WORD_BLOCKED], out[WORD_WALL]);
    out[WORD_RUNQUEUE] = min_u64(out[WORD_RUNQUEUE], out[WORD_WALL] - out[WORD_BLOCKED]);
    out[WORD_PROBE] = min_u64(out[WORD_PROBE], out[WORD_WALL]);
}
