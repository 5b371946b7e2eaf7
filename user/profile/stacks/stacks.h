/* Where threads ran and waited: the sums of a stream's stack samples. Every figure here is sampled,
 * and none is mixed with the measured ones of rows and nodes.
 *
 * Readers use the fields directly and change nothing. All text has passed text_clean(), and equal
 * texts, frames and stacks are one pointer. Pointers hold until `generation` changes. */
#pragma once

#include "base/vec.h"
#include "stream/event.h"

/* Past either limit, a new stack's time goes to a stack of the one frame "(other)". */
#define STACKS_MAX_SUMS 262144
#define STACKS_MAX_BYTES (48U << 20)

struct node;
struct row;
struct slow_call;

struct call_stack {
    uint32_t depth; /* 0 if none could be had */
    bool complete;
    const struct frame_info *frames[]; /* outermost first */
};

/* A thread's states, with the blocked time in which it only waited for work set apart. */
enum time_kind {
    TIME_CPU = THREAD_CPU,
    TIME_RUNQUEUE = THREAD_RUNQUEUE,
    TIME_BLOCKED = THREAD_BLOCKED,
    TIME_IDLE,
    TIME_KIND_COUNT,
};

/* Sets of those. */
enum time_set {
    TIMES_RUNNING = 1 << TIME_CPU,
    TIMES_WAITING = 1 << TIME_RUNQUEUE | 1 << TIME_BLOCKED,
    TIMES_IDLE = 1 << TIME_IDLE,
    TIMES_ACTIVE = TIMES_RUNNING | TIMES_WAITING,
    TIMES_WALL = TIMES_ACTIVE | TIMES_IDLE,
};

struct sampled_times {
    uint64_t ns[TIME_KIND_COUNT];
};

static inline uint64_t sampled_ns(const struct sampled_times *times, enum time_set set)
{
    uint64_t ns = 0;

    for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
        ns += set & (1U << kind) ? times->ns[kind] : 0;
    return ns;
}

/* All samples that agree in the members above `number`. */
struct stack_sum {
    const struct call_stack *stack;
    const struct node *scope;             /* the innermost that was open, or NULL */
    const char *thread;                   /* its name */
    const char *wait, *waker;             /* or NULL */
    const struct call_stack *waker_stack; /* never NULL */
    uint32_t pid, tid;                    /* if the profile is split by them; else 0 */
    enum thread_state state;

    uint32_t number;     /* its index in `sums` */
    uint64_t time_ns;    /* may be 0 */
    uint64_t samples;    /* moments on the CPU, or waits */
    uint64_t longest_ns; /* of one wait, with any part from before the run */
};

/* It may change between TIME_BLOCKED and TIME_IDLE as more of the thread is seen. */
enum time_kind stack_sum_kind(const struct stack_sum *sum);

struct thread_view {
    uint32_t pid, tid;
    const char *name, *wait;
    enum thread_state state;
    uint64_t waited_ns; /* 0 if unknown */
    const struct call_stack *stack;
    uint32_t held_by;                 /* or 0 */
    const struct thread_view *holder; /* that thread, if it is in the list */
    bool deadlocked;                  /* it is part of a circle */
};

struct stack_profile {
    uint64_t generation;
    VEC(struct stack_sum *) sums;              /* only ever grows at the end */
    VEC(struct thread_view) threads;           /* the latest list, which the next replaces */
    VEC(const struct thread_view *) deadlocks; /* one thread of each circle; follow `holder` */
    uint64_t lost_samples;
    uint64_t span_ns;   /* how much of the run the samples cover so far */
    uint64_t until_ns;  /* the same, on the stream's clock */
    uint64_t listed_ns; /* when `threads` was taken, on that clock */
    bool whole;         /* else only the running function was sampled, for `hot` */
    bool cut;           /* a limit was reached */
};

struct sampled_times stacks_total(const struct stack_profile *stacks);
/* Of one thread of the list, over the run. */
struct sampled_times stacks_of_thread(const struct stack_profile *stacks,
                                      const struct thread_view *thread);

/* The share of running time that has a complete stack; negative if there is none. */
double stacks_complete_share(const struct stack_profile *stacks);

/* A part of a sum. */
struct stack_part {
    const struct stack_sum *sum;
    uint64_t time_ns;
};

struct stack_parts {
    struct stack_part *items;
    size_t count, capacity;
};

/* Longest first. */
void stack_parts_sort(struct stack_parts *parts);

/* The stacks of one of a row's slowest calls, longest first. `stacks` may be NULL. The caller calls
 * vec_free(). */
struct stack_parts stacks_of_call(const struct stack_profile *stacks, const struct row *row,
                                  const struct slow_call *call);
/* Each sum of those kinds that has time, longest first. The caller calls vec_free(). */
struct stack_parts stacks_sorted(const struct stack_profile *stacks, enum time_set set);
