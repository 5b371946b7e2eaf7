/* How long each scope went without its probes: between its slices, before it was added, or after it
 * was removed. Scopes of one name share a row, which counts as unprobed while any of them is. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "stream/event.h"

struct covered_scope {
    const char *name, *category;
    bool paused, has_edges;
    bool patched, gone;
};

/* All zeroes is empty. Names are compared by address. */
struct coverage {
    VEC(struct covered_scope) scopes; /* of the present stream, by id */
    VEC(struct event) ahead;          /* edges that the stream's ticks have not reached */
    struct map gaps;                  /* by name and category */
    struct map ways;                  /* the same */
    const struct probe_gaps *markers;
    uint64_t since_ns, now_ns;
};

/* `name` and `category` must outlive the coverage. */
void coverage_describe(struct coverage *coverage, uint32_t scope, const char *name,
                       const char *category);
/* Takes EVENT_START, EVENT_TICK, EVENT_STOP and the events that pause, resume, patch or detach a
 * scope. */
void coverage_put(struct coverage *coverage, const struct event *event);

/* Up to the last tick. A `marker` may have a name that it got at run time. */
uint64_t coverage_unprobed_ns(const struct coverage *coverage, const char *name,
                              const char *category, bool marker);
/* Whether it has had a slice cut short, so that long calls may be missing from its durations. */
bool coverage_was_sliced(const struct coverage *coverage, const char *name, const char *category,
                         bool marker);
/* Whether jumps alone time it, or did when it was last probed. */
bool coverage_is_patched(const struct coverage *coverage, const char *name, const char *category);

void coverage_reset(struct coverage *coverage);
void coverage_free(struct coverage *coverage);
