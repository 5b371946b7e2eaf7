/* Short words for a stack. The caller frees each `char *`. */
#pragma once

#include "profile/stacks/stacks.h"

#define STACK_PROBE_COST "[probes]"
#define STACK_KERNEL "[kernel]"
#define STACK_INCOMPLETE "[incomplete]"
#define STACK_UNKNOWN "[unknown]"

/* How many frames are outside the kernel and our probes; and the innermost of them, or NULL. */
uint32_t stack_user_depth(const struct call_stack *stack);
const struct frame_info *stack_user_frame(const struct call_stack *stack);
bool stack_is_probe_cost(const struct call_stack *stack);

/* The two innermost own frames, named ones if there are any; or where there are none, the innermost
 * frame. Either may be NULL. */
struct stack_place {
    const struct frame_info *outer, *inner;
};

struct stack_place stack_place(const struct call_stack *stack);
/* "save > lock". */
char *describe_place(const struct call_stack *stack);

/* "futex", "page-fault", or else "running", "runqueue" or "blocked". */
const char *describe_state(enum thread_state state, const char *wait);
/* The innermost own function of the thread that ended the wait, or NULL. */
const char *waker_function(const struct stack_sum *sum);
/* "flusher in write_batch", "timer", or NULL. */
char *describe_waker(const struct stack_sum *sum);
/* "worker"; if the profile is split, "worker (1234)" or "process 1234". */
char *describe_owner(const struct stack_sum *sum);
/* "json.c:41", or else the name of its module, or "". */
char *describe_source(const struct frame_info *frame);
