/* The event stream: what a live session and a recording both produce.
 *
 * EVENT_START comes first and EVENT_STOP last. A scope or thread is described before its first use.
 * One thread's events are in order and their times never go back; threads interleave freely, up to
 * the last EVENT_TICK. Pointers are valid only during the call that delivers them, and text is raw
 * bytes that end with a NUL. Times are the kernel's monotonic clock. */
#pragma once

#include "stream/diagnostic.h"
#include "stream/lane.h"
#include "stream/scope.h"
#include "stream/stacks.h"

#include <stddef.h>

#define EVENT_MAX_COUNTERS 12
#define EVENT_MAX_HITS 704 /* a full marker buffer's, so that readers seldom need their lock */

enum event_type {
    EVENT_PROBE,      /* time, tid, scope, role, cost, flags, probe */
    EVENT_OFF_CPU,    /* time, tid, off_cpu */
    EVENT_SAMPLE,     /* time, tid; text: the function that was running */
    EVENT_LOSS,       /* tid (0 if unknown); lost: probe hits that are missing here, 0 if unknown */
    EVENT_THREAD,     /* tid, thread; again when it is renamed */
    EVENT_THREAD_END, /* time, tid: it exited or called exec. The id may be used again. */
    EVENT_SCOPE,      /* scope, info. Ids count up from 0. Several may describe the same name. */
    EVENT_SCOPE_MOVED,    /* scope: from now on the end of an EVENT_UNCOVERED call may go unseen */
    EVENT_SCOPE_DETACHED, /* scope: its open calls are untimed, and its later hits are ignored */
    EVENT_TICK,           /* time: every event before it has been delivered; about ten a second */
    EVENT_START,          /* time, run */
    EVENT_STOP,           /* time */
    EVENT_FILE,           /* file: it holds probes */
    EVENT_COSTS,          /* costs */
    EVENT_OVERHEAD,       /* time, overhead; about twice a second */
    EVENT_SKIPPED,        /* code, skipped: selected, but not traced */
    EVENT_WARNING,        /* code, text: something that bears on the numbers */
    EVENT_NOTICE,         /* text: the answer to a request of the live view */
    EVENT_HITS,           /* tid, time (the last one's), hits; only for a sink that `takes_hits` */

    /* stream/stacks.h gives the order of these. */
    EVENT_STACK_TAKEN,  /* time, tid: the scopes open now are those of a sample still to come */
    EVENT_FRAME,        /* frame */
    EVENT_STACK,        /* stack */
    EVENT_STACK_SAMPLE, /* sample */
    EVENT_THREAD_LIST,  /* time, threads: all there are; about once a second, and at the end */
    EVENT_STACK_LOSS,   /* lost: samples that are missing, since the last one */
    EVENT_STACK_TICK,   /* time */
    /* time, scope: the edges of the slices in which it is probed. Each comes before any hit that is
     * later than it. Calls that are open at a pause are untimed, and hits during one are ignored.
     */
    EVENT_SCOPE_PAUSED,
    EVENT_SCOPE_RESUMED,
    EVENT_SCOPE_PATCHED,   /* scope: each of its sites is now a jump, in each process */
    EVENT_SCOPE_UNPATCHED, /* scope: that no longer holds */
};

enum event_flag {
    EVENT_UNCOVERED = 1 << 0, /* ROLE_ENTER: no site in this call's caller will see it return */
    EVENT_GUARDED = 1 << 1,   /* counts only if ROLE_ARM was seen for this scope and frame */
    /* EVENT_THREAD_END has one of these, except in a recording of version 1. */
    EVENT_PROCESS_LIVES = 1 << 2, /* other threads remain */
    EVENT_PROCESS_ENDS = 1 << 3,  /* or calls exec. It may come twice, and before others' events. */
};

enum arg_type {
    ARG_MISSING, /* could not be read */
    ARG_SIGNED,
    ARG_UNSIGNED,
    ARG_POINTER,
    ARG_DOUBLE,
    ARG_STRING,
};

struct arg {
    enum arg_type type;
    union {
        int64_t i;
        uint64_t u;
        double d;
        const char *text;
    };
};

/* A thread's own running totals. A counter that the kernel does not multiplex has equal times;
 * they are both 0 for one that is read straight from the task. */
struct counter_reading {
    uint64_t count, enabled_ns, running_ns;
};

struct counter_info {
    const char *name;    /* as the user wrote it */
    const char *missing; /* why it could not be opened, or NULL. Its readings are then 0. */
};

struct run_info {
    const char *host, *kernel, *command_line;
    const char *target; /* for a heading: "redis-server (1234)" */
    uint64_t epoch_ns;  /* the wall clock at the start */
    uint32_t sample_hz;
    uint32_t counter_count;
    struct counter_info counters[EVENT_MAX_COUNTERS];
};

struct event {
    uint8_t type;
    uint8_t role;  /* enum role */
    uint8_t cost;  /* enum cost */
    uint8_t flags; /* enum event_flag */
    uint32_t scope;
    uint32_t tid;
    enum diagnostic code;
    uint64_t time_ns;
    union {
        struct {
            uint64_t frame;                         /* deeper is lower; 0 if unknown */
            uint64_t key;                           /* see enum role */
            uint64_t goroutine;                     /* if not 0, the stack that the frame is on */
            const char *name;                       /* of a SCOPE_DYNAMIC begin or value */
            const struct arg *args;                 /* arg_count of them */
            const struct counter_reading *counters; /* the run's counter_count, or NULL */
            uint32_t arg_count;
        } probe;
        /* EVENT_PROBEs of one thread in a row, at a small part of the cost of each alone. Their
         * roles and costs are valid, their times never go back, and each passes hit_is_plain(). */
        struct {
            const struct event *items;
            uint32_t count;                 /* 1 to EVENT_MAX_HITS */
            const struct reader_lane *lane; /* of the reader that delivers them, or NULL */
        } hits;
        /* Time off the CPU since the thread's last event. It ended at time_ns. If the session was
         * asked for thread states it is one stretch: blocked, then waiting for a CPU. */
        struct {
            uint64_t blocked_ns, runqueue_ns;
        } off_cpu;
        struct {
            uint32_t pid;
            const char *name, *process_name;
        } thread;
        struct {
            const char *path, *build_id; /* in hexadecimal, or NULL */
        } file;
        /* What a hit of each enum cost takes, before and after the moment of its time stamp. */
        struct {
            uint32_t before_ns[COST_COUNT], after_ns[COST_COUNT];
        } costs;
        /* Since the last one: the probes' estimated time, and the time that it is a share of. */
        struct {
            uint64_t probe_ns, target_ns;
        } overhead;
        struct {
            const char *name, *reason;
        } skipped;
        struct {
            uint32_t id;
            struct frame_info info;
        } frame;
        struct {
            uint32_t id;
            struct stack_info info;
        } stack;
        struct {
            const struct thread_report *items;
            uint32_t count;
        } threads;
        const struct thread_sample *sample;
        const struct scope_info *info;
        const struct run_info *run;
        const char *text;
        uint64_t lost;
    };
};

struct event_sink {
    void (*put)(void *context, const struct event *event);
    void *context;
    bool takes_hits;
};

static inline bool event_is_of_stacks(const struct event *event)
{
    return event->type >= EVENT_STACK_TAKEN && event->type <= EVENT_STACK_TICK;
}

static inline void event_put(const struct event_sink *sink, const struct event *event)
{
    sink->put(sink->context, event);
}
