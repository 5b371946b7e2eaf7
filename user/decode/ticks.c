#include "decode/ticks.h"

#include "base/clock.h"

#include <math.h>

void ticks_observe(struct tick_clock *clock, struct tick_pair now)
{
    clock->anchor = now;
    if (!clock->base.ticks) {
        clock->base = clock->next_base = now;
        return;
    }
    if (now.ticks == clock->base.ticks)
        return;
    double rate = ldexp((double)(now.ns - clock->base.ns) / (double)(now.ticks - clock->base.ticks),
                        TICK_FRACTION_BITS);

    /* NTP bends the rate by 0.05% at most. More means that the machine was suspended. */
    if (clock->ns_per_tick && fabs(rate / (double)clock->ns_per_tick - 1) > 0.01) {
        clock->base = clock->next_base = now;
        return;
    }
    clock->ns_per_tick = llround(rate);
    /* The rate is that of the last one to two seconds. */
    if (now.ns - clock->next_base.ns >= NS_PER_S) {
        clock->base = clock->next_base;
        clock->next_base = now;
    }
}
