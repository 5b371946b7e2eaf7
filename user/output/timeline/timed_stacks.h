/* Turns a stream's samples into moments and waits for a timeline. A wait is given once, however
 * often it was reported while under way, and no part of it lies before the run. */
#pragma once

#include "profile/stacks/pool.h"

/* Text is clean, and it and the stacks live as long as the struct timed_stacks. */
struct timed_stack {
    uint32_t pid, tid;
    const char *thread_name;
    enum thread_state state;
    bool under_way;            /* its end was never seen */
    uint64_t begin_ns, end_ns; /* equal on the CPU */
    const char *wait, *waker;  /* or NULL */
    const struct call_stack *stack, *waker_stack;
};

/* Zero all but `put` and `context`. */
struct timed_stacks {
    void (*put)(void *context, const struct timed_stack *timed);
    void *context;
    struct stack_pool pool;
    struct map waits; /* each thread's latest, by pid and tid */
    uint64_t start_ns;
};

/* Takes any event. */
void timed_stacks_put(struct timed_stacks *stacks, const struct event *event);
void timed_stacks_free(struct timed_stacks *stacks);

/* "main > save > lock": the innermost functions outside the kernel, or NULL. The caller frees it.
 */
char *timed_stack_text(const struct call_stack *stack);
