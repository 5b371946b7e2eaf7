/* The timer program's rate: as fast as sampling needs, and batched markers and patches, whose
 * buffers it drains for threads that neither flush nor are switched out. */
#pragma once

#include "probes/probes.h"

#define TIMER_DRAIN_HZ 20

struct timer {
    struct programs *programs;
    uint32_t wanted_hz;
    bool batch;
    uint32_t hz; /* as it runs */
};

static inline int timer_update(struct timer *timer, struct probe_status probes, struct error *err)
{
    uint32_t least_hz =
        (timer->batch && probes.has_markers) || probes.has_patches ? TIMER_DRAIN_HZ : 0;
    uint32_t hz = timer->wanted_hz > least_hz ? timer->wanted_hz : least_hz;

    if (hz == timer->hz)
        return 0;
    timer->hz = hz;
    return programs_set_timer(timer->programs, hz, err);
}
