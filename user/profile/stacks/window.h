/* The samples between two moments of a run, for a view that shows only what is recent. */
#pragma once

#include "profile/stacks/stacks.h"

struct sum_mark {
    uint64_t time_ns, samples;
};

/* How far each sum had come at one moment. All zeroes is the start. */
struct stack_mark {
    VEC(struct sum_mark) sums;
    uint64_t span_ns, generation;
};

void stack_mark_take(struct stack_mark *mark, const struct stack_profile *stacks);
void stack_mark_free(struct stack_mark *mark);

/* Until stack_window_close(), the sums hold only what came between the marks, so that the tree, the
 * findings and the rankings are all of that time. No event may be delivered meanwhile. */
void stack_window_open(struct stack_profile *stacks, const struct stack_mark *from,
                       const struct stack_mark *to, struct stack_mark *saved);
void stack_window_close(struct stack_profile *stacks, const struct stack_mark *saved);
