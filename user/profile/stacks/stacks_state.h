/* What the files that keep a struct stack_profile share. Nothing outside them includes this.
 *
 *   builder.c   the stream, and the sums
 *   call_log.c  single samples, for the slowest calls
 *   idle.c      which waits are only waits for work
 *   threads.c   the list of threads, and deadlocks
 *   stacks.c    totals */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/pool.h"
#include "stream/stack_marks.h"

enum idleness {
    IDLE_NEVER,
    IDLE_IF_QUIET, /* if the thread does next to nothing else */
    IDLE_ALWAYS,
};

struct logged_sample {
    uint64_t end_ns, length_ns, weight_ns;
    const struct stack_sum *sum;
};

struct sampled_thread {
    VEC(struct logged_sample) log; /* of those inside a scope */
    bool log_unsorted;
    /* TIME_IDLE has every wait that may be idle. */
    struct sampled_times times;
    uint64_t quiet_ns; /* the part of that which is IDLE_IF_QUIET */

    /* The wait under way, which is counted again when more is known of it. */
    struct sum_state *pending;
    uint64_t pending_begin_ns, pending_end_ns, pending_ns;
    bool pending_logged;
    uint64_t waited_until_ns; /* where its last wait that is over ended */
};

/* Each _state begins with its public part, so a pointer to one is a pointer to the other. */
struct sum_state {
    struct stack_sum sum;
    enum idleness idleness;
    const struct sampled_thread *thread; /* if IDLE_IF_QUIET; such sums are not shared */
};

struct stacks_state {
    struct stack_profile stacks;
    const struct profile *profile;
    enum profile_split split;
    struct stack_pool pool;
    struct stack_marks marks;
    struct map sums;
    struct map threads; /* by pid and tid */
    struct map natures; /* by stack and wait: 1 + its enum idleness outside any scope */
    size_t logged;
    uint64_t from_ns, to_ns, earlier_ns; /* earlier: the span of finished streams */
};

/* call_log.c */
void call_log_add(struct stacks_state *state, struct sampled_thread *thread,
                  struct logged_sample sample);

/* idle.c */
enum idleness idle_judge(struct stacks_state *state, const struct stack_sum *sum);
bool idle_thread_is_quiet(const struct sampled_thread *thread);

/* threads.c */
void threads_replace(struct stacks_state *state, const struct event *list);
