/* The figures of some calls, which can be added and subtracted: those of a row, of a path of the
 * tree, or of an interval in the live view. All zeroes is empty. */
#pragma once

#include "base/macros.h"
#include "pair/pair.h"
#include "profile/histogram.h"

struct measures {
    uint64_t wall_ns, probe_ns, runqueue_ns, blocked_ns;
    struct counter_reading *counters; /* EVENT_MAX_COUNTERS of them, or NULL if all are 0 */
};

#define SUMS_MEMBERS                                                                               \
    uint64_t calls;                                                                                \
    struct measures total, self; /* inclusive sums count a recursive scope once */                 \
    uint64_t sum_ns;          /* of every call, recursive ones too: the mean is sum_ns / calls */  \
    uint64_t distorted_calls; /* those of which the probes were over a tenth */                    \
    uint64_t distorted_up_to_ns; /* the longest of them */                                         \
    struct histogram durations;                                                                    \
    uint64_t unwound, untimed, unmatched_ends

struct sums {
    SUMS_MEMBERS;
};

/* For a struct that has them both as `sums` and as members of its own. */
#define EMBEDDED_SUMS                                                                              \
    union {                                                                                        \
        struct sums sums;                                                                          \
        struct {                                                                                   \
            SUMS_MEMBERS;                                                                          \
        };                                                                                         \
    }

static inline bool probes_distort(uint64_t wall_ns, uint64_t probe_ns)
{
    return 10 * probe_ns > wall_ns;
}

/* The part of adding a call that looks at its duration alone. */
static inline void sums_add_duration(struct sums *sums, uint64_t wall_ns, uint64_t probe_ns)
{
    uint64_t distorted = probes_distort(wall_ns, probe_ns);

    sums->calls++;
    sums->sum_ns += wall_ns;
    sums->distorted_calls += distorted;
    sums->distorted_up_to_ns = max_u64(sums->distorted_up_to_ns, wall_ns & (0 - distorted));
    histogram_add(&sums->durations, wall_ns);
}

/* Adds `total` less `without`. */
static inline void measures_add_time(struct measures *to, struct hit_time total,
                                     struct hit_time without)
{
    to->wall_ns += total.wall_ns - without.wall_ns;
    to->probe_ns += total.probe_ns - without.probe_ns;
}

static inline void sums_add_nested(struct sums *sums, const struct nested_call *call)
{
    const struct hit_time total = call->total, covered = call->covered, children = call->children;

    measures_add_time(&sums->total, total, covered);
    measures_add_time(&sums->self, total, children);
    sums_add_duration(sums, total.wall_ns, total.probe_ns);
}

/* Of the call's counters it takes `count`. Each goes to its place in `places`, or to its own if
 * that is NULL; one whose place is EVENT_MAX_COUNTERS is left out. */
void measures_add_call(struct measures *to, const struct call_measures *from, uint32_t count,
                       const uint32_t *places);

/* `call` has ended. */
void sums_add_call(struct sums *sums, const struct call *call, uint32_t counter_count);
void sums_add(struct sums *sums, const struct sums *more);
/* `all` is an earlier copy of `now`. Brings it up to date, and makes `fresh` the difference. */
void sums_catch_up(struct sums *all, const struct sums *now, struct sums *fresh);
/* Empties it, and keeps its memory. */
void sums_clear(struct sums *sums);
/* Leaves it empty. */
void sums_free(struct sums *sums);

bool sums_any(const struct sums *sums);
