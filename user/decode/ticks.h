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

/* The same conversion in 64 bits, for counts up to `most` after one. They span TICK_RUN_NS at most.
 */
#define TICK_RUN_NS (UINT64_C(1) << (63 - TICK_FRACTION_BITS))

struct tick_run {
    uint64_t ticks, most, ns, fraction, ns_per_tick;
};

static inline struct tick_run ticks_start_run(const struct tick_clock *clock, uint64_t ticks)
{
    uint64_t rate = (uint64_t)clock->ns_per_tick;

    return (struct tick_run){.ticks = ticks,
                             .most = (UINT64_C(1) << __builtin_clzll(rate | 1)) / 2,
                             .ns = ticks_to_ns(clock, ticks),
                             .fraction = (ticks - clock->anchor.ticks) * rate %
                                         (UINT64_C(1) << TICK_FRACTION_BITS),
                             .ns_per_tick = rate};
}

static inline uint64_t tick_run_ns(const struct tick_run *run, uint64_t ticks_since)
{
    return run->ns + ((run->fraction + ticks_since * run->ns_per_tick) >> TICK_FRACTION_BITS);
}
