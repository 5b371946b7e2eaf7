/* Collects calls in a temporary file and gives them back in the order they were reported, whole.
 *
 * A timeline needs each call's end where it begins, and the end may be a whole recording away or
 * be corrected later. So the end is patched into the begin's record; memory holds only names. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"
#include "profile/stacks/stacks.h"

/* All text here has passed text_clean(). It lives as long as the store, but for arguments. */

struct slice_name {
    uint32_t id; /* counts up from 0 */
    const char *name, *group;
    const char *category; /* the kind, if it has none */
};

struct slice_thread {
    uint32_t pid, tid;
    const char *name, *process_name; /* the last that it had */
};

struct slice_run {
    uint64_t epoch_offset_ns; /* from the stream's clock to the wall clock */
    uint32_t counter_count;
    const char *counter_names[EVENT_MAX_COUNTERS]; /* NULL for one that did not open */
};

enum slice_type {
    SLICE_CALL, /* on a stack */
    SLICE_ASYNC,
    SLICE_REPORTED, /* a duration reported afterwards */
    SLICE_STATE,    /* a thread was off the CPU */
    SLICE_WAIT,     /* a wait that has a stack; its arguments say where, and who ended it */
    SLICE_INSTANT,
    SLICE_SAMPLE, /* a moment on the CPU */
    SLICE_VALUE,
    SLICE_LOSS,
    SLICE_UNMATCHED,
    SLICE_TICK, /* all that follows begins at `begin_ns` or later, unless it is reported afterwards
                 */
};

struct slice_end {
    enum outcome outcome;
    bool cpu_known;
    uint16_t counters_known, counters_estimated; /* a bit for each */
    uint64_t ns;       /* if it was unwound or untimed: the last time it was seen running */
    uint64_t position; /* the calls that were reported before the end have a lower one */
    uint64_t cpu_ns;
};

struct slice {
    enum slice_type type;
    uint32_t arg_count;
    const struct slice_name *name;
    const struct slice_thread *thread; /* NULL for a tick, or a loss on an unknown thread */
    const struct slice_run *run;
    uint64_t position, parent; /* the parent's position, or 0 */
    uint64_t begin_ns;
    uint64_t thread_ns; /* the thread's CPU time at the begin, since it was first seen */
    uint64_t key;       /* of an async call; for a loss, how many */
    const struct call_stack *stack; /* of a sample; equal ones are one pointer */
    struct slice_end end;

    /* These point into the slice's own block. */
    const uint64_t *counters;
    const struct slice_arg {
        const char *name;
        struct arg value;
    } * args;
};

struct slice_store_summary {
    uint64_t first_ns; /* the earliest start or begin */
    uint64_t ended, open, instants;
    uint32_t counter_count; /* the names of every run, each once */
    const char *counter_names[EVENT_MAX_COUNTERS];
};

struct slice_store;

/* The file is made in $TMPDIR, or else /var/tmp, and has no name. `states` keeps SLICE_STATE,
 * SLICE_WAIT and SLICE_SAMPLE. */
int slice_store_new(bool states, struct slice_store **out, struct error *err);
void slice_store_free(struct slice_store *store);

struct pair_observer slice_store_observer(struct slice_store *store);

/* 0, or why the file could not be written or read. */
int slice_store_check(const struct slice_store *store, struct error *err);

/* After the last stream. Returns the slices one by one, each a block for free(), then NULL. */
struct slice *slice_store_next(struct slice_store *store);
const struct slice_store_summary *slice_store_summary(const struct slice_store *store);
double slice_store_progress(const struct slice_store *store);

/* "unwound", "open" and so on. */
const char *slice_outcome(const struct slice *slice);
