/* How several readers share one sink.
 *
 * Each reader has a lane, and has the target's threads of one ring to itself. A sink is called only
 * with the lanes' one lock held, so most know nothing of them. The stages that do the bulk of the
 * work on an EVENT_HITS let go of the lock meanwhile. They then touch only that lane's own state,
 * and read only what changes while no lane runs: the descriptions of scopes, and the costs. No lane
 * runs at an EVENT_TICK either, where their sums are merged. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define LANE_COUNT 8

struct reader_lane {
    uint32_t index; /* below LANE_COUNT */
    pthread_mutex_t *lock;
};

/* NULL stands for a reader that is alone, and needs no lock. */
static inline void lane_enter(const struct reader_lane *lane)
{
    if (lane)
        pthread_mutex_lock(lane->lock);
}

static inline void lane_leave(const struct reader_lane *lane)
{
    if (lane)
        pthread_mutex_unlock(lane->lock);
}
