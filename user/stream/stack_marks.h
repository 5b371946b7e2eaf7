/* Finds the call that a sample was taken in, from the EVENT_STACK_TAKENs that came before it. A
 * call is known by a token, which is the caller's own and 0 for none. All zeroes is empty. */
#pragma once

#include "base/map.h"
#include "stream/event.h"

struct stack_marks {
    struct map threads; /* by tid */
    size_t count;
    uint64_t tick_ns;
    uint64_t doubtful_until_ns; /* after a loss on every thread */
};

/* Takes each event but samples. `token` is the innermost open call of an EVENT_STACK_TAKEN. */
void stack_marks_put(struct stack_marks *marks, const struct event *event, uintptr_t token);

/* `open_token` is the thread's innermost open call now. */
uintptr_t stack_marks_find(struct stack_marks *marks, const struct thread_sample *sample,
                           uintptr_t open_token);

/* Leaves it empty. */
void stack_marks_free(struct stack_marks *marks);
