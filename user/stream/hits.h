/* Gathers one thread's plain probe hits into an EVENT_HITS.
 *
 * A producer must flush before it delivers any other event of that thread, and before the text that
 * the hits point at goes away. */
#pragma once

#include "stream/event.h"

#include <string.h>

#define HIT_ARRAY_ARGS (2 * EVENT_MAX_HITS)

_Static_assert(EVENT_PROBE == 0, "an array's items start as hits");

/* All zeroes is empty. */
struct hit_array {
    uint32_t count, arg_count;
    bool has_extras; /* some hit has a name or arguments. Past `count`, no item has. */
    struct event items[EVENT_MAX_HITS];
    struct arg args[HIT_ARRAY_ARGS]; /* room for the hits' arguments */
};

/* Whether an EVENT_PROBE may be part of an EVENT_HITS. */
static inline bool hit_is_plain(const struct event *hit)
{
    return !hit->flags && hit->cost != COST_SHARED && !hit->probe.goroutine && !hit->probe.counters;
}

_Static_assert(EVENT_PROBE == 0 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ &&
                   offsetof(struct event, role) == 1 && offsetof(struct event, cost) == 2 &&
                   offsetof(struct event, scope) == 4 && offsetof(struct event, tid) == 8,
               "hit_head() knows the layout");

/* An event's first word, which a producer can remember and store at once. It is put together in a
 * register: a load of the word from its fields would have to wait for their stores. */
static inline uint64_t hit_head(enum role role, enum cost cost, uint32_t scope)
{
    return (uint64_t)(uint8_t)role << 8 | (uint64_t)(uint8_t)cost << 16 | (uint64_t)scope << 32;
}

/* For the next item of a hit_array, which then lacks only its frame and key. */
static inline void hit_start(struct event *hit, uint64_t head, uint32_t tid, uint64_t time_ns)
{
    memcpy(hit, &head, sizeof head);
    hit->tid = tid;
    hit->time_ns = time_ns;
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
