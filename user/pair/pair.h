/* Turns the event stream into calls: nesting, self time, recursion, and the account of what did not
 * pair. Keeps no statistics; observers do. */
#pragma once

#include "stream/event.h"

/* Past each limit the counts still add up, and the observer gets one EVENT_WARNING. */
#define PAIR_MAX_LABELS_PER_SCOPE 4096 /* run-time names or groups; the rest is PAIR_OTHER */
#define PAIR_MAX_LABELS 32768          /* the same, over all scopes */
#define PAIR_MAX_DEPTH 131072          /* then the outermost call becomes untimed */
#define PAIR_MAX_OPEN 524288           /* the same, over all stacks */
#define PAIR_MAX_ASYNC 65536           /* open at once; then the oldest becomes untimed */
#define PAIR_MAX_REVIVABLE 32768       /* unwound calls that can still be revived; no warning */
#define PAIR_MAX_QUEUED 262144         /* events that wait for an EVENT_TICK to be put in order */
#define PAIR_MAX_WAITING 262144 /* hits that wait for a result; then a call goes without it */

#define PAIR_OTHER "(other)"

/* What a call is filed under: one row of a table. Text is raw. Lives as long as the pairer. */
struct label {
    uint32_t id; /* counts up from 0 */
    const char *name, *category, *group;
    const struct scope_info *info; /* of the first scope that had this name */
};

struct thread_info {
    uint32_t pid, tid;
    uint32_t serial; /* tells it from an earlier thread with its id */
    const char *name, *process_name;
    /* With EVENT_STACK_TAKEN and EVENT_STACK_SAMPLE: that of its innermost open call now, or 0. */
    uintptr_t token;
};

enum outcome {
    CALL_ENDED,
    CALL_UNWOUND,
    CALL_OPEN, /* at the stop */
    CALL_UNTIMED,
    CALL_UNMATCHED, /* an end alone: no begin was reported for it */
};

struct call_measures {
    uint64_t wall_ns, runqueue_ns, blocked_ns, probe_ns;
    struct counter_reading counters[EVENT_MAX_COUNTERS]; /* only the run's are valid */
};

struct call {
    const struct label *label;
    const struct scope_info *info;    /* of the very scope that was hit */
    const struct thread_info *thread; /* where it began */
    uint64_t begin_ns, end_ns;
    uint32_t depth;
    bool detached; /* async, or reported afterwards: on no thread's stack */
    uint64_t key;  /* if async */
    const struct arg *args;
    uint32_t arg_count; /* named by `info` */

    /* What the observer's begin() returned. */
    uintptr_t token;

    /* The rest is for end(), and the measures for CALL_ENDED alone. */
    enum outcome outcome;
    /* It was reported as `revived_from` when its stack was switched away, and has now ended. */
    bool revived;
    enum outcome revived_from;
    bool cpu_known, counters_known; /* not for one that is detached or changed threads */
    struct call_measures total, self;
    struct call_measures
        fresh; /* total, less what calls of the same label inside it have reported */
};

struct hit_time {
    uint64_t wall_ns, probe_ns;
};

/* A call that began and ended on its thread's stack within one EVENT_HITS, and so ran all along. */
struct nested_call {
    const struct label *label;
    const struct event *begin;                /* its time and arguments */
    struct hit_time total, children, covered; /* covered: by calls of its own label inside it */
    /* Of an outermost one of them, `outer` has nothing but the token of the call around it, or 0.
     */
    struct nested_call *outer;
    union {
        uintptr_t token;                /* for the observer to set, if it likes */
        struct nested_call *same_outer; /* this and the rest are the pairer's own */
    };
    union {
        uint64_t place;
        const struct event *end; /* once it has ended; it may bring results */
    };
    uint64_t labels;
};

/* Such calls in the order of their begins. */
struct nested_calls {
    struct nested_call *items;
    size_t count;
    const struct thread_info *thread;
    const struct pairer *pairer;
    const struct reader_lane *lane; /* the observer may leave it meanwhile; see stream/lane.h */
};

/* That of the very scope that was hit. */
const struct scope_info *pair_info_of(const struct nested_calls *calls,
                                      const struct nested_call *call);

/* Any member may be NULL. Each begin() gets one end(), and a second if the call is revived. Calls
 * of one thread may overlap without nesting. Async calls, goroutines' calls and unmatched ends may
 * be reported as late as the next EVENT_TICK. `parent_token` is 0 for an outermost call. */
struct pair_observer {
    void *context;
    uintptr_t (*begin)(void *context, const struct call *call, uintptr_t parent_token);
    void (*end)(void *context, const struct call *call);
    /* An instant or a value: `call` has a label, a thread, a time, a depth and arguments. */
    void (*point)(void *context, const struct call *call);
    /* `label` is the innermost open scope, or NULL. */
    void (*sample)(void *context, const struct label *label, const struct thread_info *thread,
                   const char *function);
    /* Every event but hits and EVENT_SAMPLE, after the pairer has acted on it. `thread` is
     * NULL if the event has none, or if it is a stack's and its thread is not known. */
    void (*other)(void *context, const struct event *event, const struct thread_info *thread);
    /* Takes the place of begin() and end() for these calls. Without it, there are none such. */
    void (*nested)(void *context, const struct nested_calls *calls);
};

struct pairer;

struct pairer *pair_new(struct pair_observer observer);
void pair_free(struct pairer *pairer);

/* After EVENT_STOP another stream may follow; it shares the labels. */
struct event_sink pair_sink(struct pairer *pairer);

/* Visits the calls that are open now, outermost first within a thread. */
void pair_each_open(const struct pairer *pairer, void (*visit)(void *context, const struct call *),
                    void *context);
