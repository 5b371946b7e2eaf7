/* Converts the cycle counter, which stamps batched markers, to the clock that stamps all else. */
#pragma once

#include <stdint.h>

struct tick_pair {
    uint64_t ticks, ns; /* read at the same moment */
};

/* All zeroes to start. It converts once it has been given two pairs. */
struct tick_clock {
    struct tick_pair anchor, base, next_base;
    double ns_per_tick;
};

void ticks_observe(struct tick_clock *clock, struct tick_pair now);

static inline uint64_t ticks_to_ns(const struct tick_clock *clock, uint64_t ticks)
{
    double ns = (double)(int64_t)(ticks - clock->anchor.ticks) * clock->ns_per_tick;

    /* The stamp comes from the target's memory, so it may be anything. */
    return ns > -1e18 && ns < 1e18 ? clock->anchor.ns + (uint64_t)(int64_t)ns : 0;
}
