/* Stacks added up by function and by place of waiting, most time first. The caller calls
 * vec_free() on each list. */
#pragma once

#include "profile/stacks/stacks.h"

/* Time in the kernel counts as that of the function that entered it. */
struct hot_code {
    const char *function;
    const struct stack_sum *sum; /* its largest */
    uint64_t self_ns, kernel_ns; /* the second is part of the first */
    uint64_t total_ns;           /* with what it calls */
    struct sampled_times times;  /* the same, by kind */
};

struct hot_codes {
    struct hot_code *items;
    size_t count, capacity;
};

/* The function whose self time a running stack is, or a name in brackets. */
const char *ranking_function_of(const struct call_stack *stack);

/* Every function on a running stack, by self time. */
struct hot_codes ranking_of_functions(const struct stack_profile *stacks);
/* The same for other kinds of time. */
struct hot_codes ranking_of_functions_in(const struct stack_profile *stacks, enum time_set set);

/* Sums that have the same state, wait and stack_place(). */
struct place_sum {
    const struct stack_sum *sum; /* the largest of those with the waker that ended most of it */
    uint64_t time_ns, samples, longest_ns;
    uint64_t waker_ns; /* the part that this waker ended */
};

struct place_sums {
    struct place_sum *items;
    size_t count, capacity;
};

/* `parts` are sorted. */
struct place_sums ranking_of_places(const struct stack_parts *parts);
