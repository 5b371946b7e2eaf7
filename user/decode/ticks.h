/* Converts the cycle counter, which stamps batched markers, to the clock that stamps all else. */
#pragma once

#include <stdint.h>

#define TICK_FRACTION_BITS 40

struct tick_pair {
    uint64_t ticks, ns; /* read at the same moment */
};

/* All zeroes to start. It converts once it has been given two pairs. */
struct tick_clock {
    struct tick_pair anchor, base, next_base;
    int64_t ns_per_tick; /* fixed point */
};

void ticks_observe(struct tick_clock *clock, struct tick_pair now);

static inline uint64_t ticks_to_ns(const struct tick_clock *clock, uint64_t ticks)
{
    __extension__ __int128 ticks_since = (int64_t)(ticks - clock->anchor.ticks);

    return clock->anchor.ns + (uint64_t)(ticks_since * clock->ns_per_tick >> TICK_FRACTION_BITS);
}
