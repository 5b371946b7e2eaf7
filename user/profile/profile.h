/* Statistics of an event stream: what every table, view and metric is drawn from.
 *
 * Readers use the fields directly and change nothing. All text here has passed text_clean(). */
#pragma once

#include "base/vec.h"
#include "profile/sums.h"

#define PROFILE_SLOWEST 5
#define PROFILE_OPEN_CALLS 20

/* Past each limit the rest goes under PAIR_OTHER, so that the sums hold, with a warning. */
#define PROFILE_MAX_SPLIT_ROWS 16384
#define PROFILE_MAX_DEPTH 100
#define PROFILE_MAX_NODES 32768
#define PROFILE_MAX_HOT_PER_ROW 1024
#define PROFILE_MAX_HOT 65536
#define PROFILE_MAX_WARNINGS 100
#define PROFILE_MAX_SKIPPED 100000

enum profile_split {
    SPLIT_NONE,
    SPLIT_PROCESS,
    SPLIT_THREAD,
};

struct slow_call {
    uint64_t duration_ns, begin_ns;
    uint32_t pid, tid, arg_count;
    const char **arg_names;
    struct arg *args;
};

struct hot_function {
    const char *name;
    uint64_t samples;
};

struct row {
    EMBEDDED_SUMS;
    uint64_t slow_floor_ns;       /* a shorter call is not among the slowest */
    uint64_t slow_floor_begin_ns; /* nor is one of just that length that began later */
    uint32_t counters_lacking;    /* a bit for each that the stream of some call did not have */
    bool cpu_unknown, counters_unknown; /* for some call */
    uint64_t open;
    uint64_t unwound_revived, untimed_revived; /* taken back out of those, when their end came */

    uint32_t label_id; /* UINT32_MAX until it is hit */
    enum scope_kind kind;
    const char *name, *category, *group;
    const char *source_file, *note;
    uint32_t source_line;
    uint32_t pid, tid;       /* if split; 0 in the row that takes the excess */
    const char *thread_name; /* the process's if split by process */

    struct slow_call *slowest; /* slowest first; they move when one is added */
    uint32_t slowest_count;
    VEC(struct hot_function) hot; /* in no order */
};

/* One path of calls. Of its sums it keeps `calls`, `total` and `self`, for the calls that ended. */
struct node {
    const struct row *row; /* its names; NULL at the root */
    struct child_index {
        struct child_slot *slots;
        uint32_t mask, count;
    } index; /* the profile's own */
    EMBEDDED_SUMS;
    struct node *parent;
    VEC(struct node *) children;
    uint32_t depth; /* 0 at the root */
};

struct open_call {
    const struct row *row;
    uint64_t age_ns;
    uint32_t pid, tid;
};

/* An instant, or a value over time. */
struct point_row {
    const char *name, *category, *group;
    uint64_t count;
    struct arg min, max, last; /* of a value; ARG_MISSING until there is one */
};

struct skipped {
    const char *name, *reason;
    enum diagnostic code;
};

struct profile {
    struct run_info run;            /* of the first stream, with the counters of all */
    uint64_t start_ns, duration_ns; /* up to the last tick while it runs; summed over streams */
    uint64_t events, lost_events;
    /* A call whose row depends on its result is not known to be open while it runs. So any sample
     * may turn out to be a slow call's, and its stack has to say whether it is. */
    bool has_results;
    bool costs_known; /* else probe_ns is not measured */
    double overhead;  /* the latest, as a share; negative if unknown */

    VEC(struct row *) rows; /* with one for each selected scope that has not been hit */
    struct node *root;
    struct stack_profile *stacks; /* see stacks/stacks.h; NULL if none were taken */
    struct open_call open_calls[PROFILE_OPEN_CALLS]; /* the oldest at the stop, oldest first */
    uint32_t open_call_count;
    VEC(struct point_row *) instants, values;
    VEC(struct hot_function) hot; /* samples outside every scope */
    VEC(struct skipped) skipped;
    VEC(const char *) warnings;
    VEC(enum diagnostic) warning_codes; /* one for each */
};

struct profile *profile_new(enum profile_split split);
void profile_free(struct profile *profile);

/* For one pair_new(). A token is a struct node, which stays valid until profile_free(). */
struct pair_observer profile_observer(struct profile *profile);

/* Calls that several readers added side by side show only from the next EVENT_TICK, or from this.
 */
void profile_settle(struct profile *profile);

/* Zeroes every figure; rows and nodes stay where they are. */
void profile_reset(struct profile *profile);

/* "name" or "name [group]", after "category:" if another category has that name too. The caller
 * frees it. */
char *profile_title(const struct profile *profile, const struct row *row);
/* The thread or process of a split row, as "worker (1234)"; otherwise empty. The caller frees it.
 */
char *profile_owner(const struct row *row);

enum certainty {
    FIGURE_UNKNOWN,
    FIGURE_EXACT,
    FIGURE_ESTIMATE, /* scaled, because the counter was multiplexed */
};

struct figure {
    enum certainty certainty;
    double value;
};

/* A counter of a node, or any other sum of calls of `row`. */
struct figure measures_counter(const struct profile *profile, const struct row *row,
                               const struct measures *measures, uint32_t index);
struct figure row_cpu_ns(const struct row *row);
struct figure row_counter(const struct profile *profile, const struct row *row, uint32_t index,
                          bool self);

/* ipc, cpi and the miss rates. */
#define PROFILE_METRIC_COUNT 5
const char *profile_metric_name(uint32_t metric);
/* Whether the run asked for the counters that it needs. */
bool profile_has_metric(const struct profile *profile, uint32_t metric);
struct figure row_metric(const struct profile *profile, const struct row *row, uint32_t metric);

/* How long its scope has been without probes, and the share of the run in which it had them. */
uint64_t row_unprobed_ns(const struct profile *profile, const struct row *row);
double row_coverage(const struct profile *profile, const struct row *row);
bool row_was_sliced(const struct profile *profile, const struct row *row);
/* Whether so many calls outlasted their slices that this quantile of its durations may be too low.
 * The longer a call, the likelier it is to be cut. For the mean and the maximum, ask for 1. */
bool row_slices_bias(const struct profile *profile, const struct row *row, double quantile);

/* Whether the probes are over a tenth of a sum of calls: a total, or a self time. */
bool measures_are_distorted(const struct measures *measures);
/* The same for a figure that is one call's duration, such as a percentile. */
bool row_distorts_duration(const struct row *row, uint64_t ns);
/* Whether they are over a tenth of its total, its self time or its median. */
bool row_is_distorted(const struct row *row);
/* Whether they are over half of its total, so that its times are little more than upper bounds. */
bool row_is_mostly_probes(const struct row *row);
/* "marker", "uprobe" or "patch". */
const char *row_probe_name(const struct profile *profile, const struct row *row);

/* These share the source's memory, and are not to be freed. */
struct sums sums_of_row(const struct row *row);
struct sums sums_of_node(const struct node *node);
/* For the functions that take a row: `like`, with these figures. */
void sums_as_row(const struct sums *sums, const struct row *like, struct row *out);
