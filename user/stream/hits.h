/* Gathers one thread's plain probe hits into an EVENT_HITS.
 *
 * A producer must flush before it delivers any other event of that thread, and before the text that
 * the hits point at goes away. */
#pragma once

#include "stream/event.h"

#define HIT_ARRAY_ARGS (2 * EVENT_MAX_HITS)

_Static_assert(EVENT_PROBE == 0, "an array's items start as hits");

/* All zeroes is empty. */
struct hit_array {
    uint32_t count, arg_count;
    struct event items[EVENT_MAX_HITS];
    struct arg args[HIT_ARRAY_ARGS]; /* room for the hits' arguments */
};

/* Whether an EVENT_PROBE may be part of an EVENT_HITS. */
static inline bool hit_is_plain(const struct event *hit)
{
    return !hit->flags && hit->cost != COST_SHARED && !hit->probe.goroutine && !hit->probe.counters;
}

/* Makes `hit` a plain one without a frame, a key, a name or arguments. It spares the stores to what
 * is 0 in every hit, so `hit` must be an item of a hit_array. */
static inline void hit_start(struct event *hit, uint32_t tid, enum role role, enum cost cost,
                             uint32_t scope, uint64_t time_ns)
{
    hit->role = (uint8_t)role;
    hit->cost = (uint8_t)cost;
    hit->scope = scope;
    hit->tid = tid;
    hit->time_ns = time_ns;
    hit->probe.frame = hit->probe.key = 0;
    hit->probe.name = NULL;
    hit->probe.args = NULL;
    hit->probe.arg_count = 0;
}

static inline bool hit_array_is_full(const struct hit_array *array)
{
    return array->count == EVENT_MAX_HITS || array->arg_count + SCOPE_MAX_ARGS > HIT_ARRAY_ARGS;
}

/* Appends a copy of a plain hit and of its arguments, though not of their text. There is room. */
void hit_array_add(struct hit_array *array, const struct event *hit);

/* Delivers the hits, one at a time if the sink needs that, and empties the array. */
void hit_array_flush(struct hit_array *array, const struct event_sink *sink,
                     const struct reader_lane *lane);
