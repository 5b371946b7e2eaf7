/* Chooses where each function's returns are seen, by what that costs.
 *
 * A hot function whose exits the kernel must single-step gets sites in its callers instead. A
 * function whose tail callee is mostly called by others ends at its jump to that callee, so that a
 * function that is not called costs nothing. */
#pragma once

#include "policy/action.h"

/* All zeroes to start. */
struct exit_choice {
    uint64_t elapsed_ns; /* of the period that is under way */
    struct map scopes;   /* by id */
};

void exit_choice_step(struct exit_choice *choice, const struct probe_counts *counts,
                      struct actions *actions);
void exit_choice_free(struct exit_choice *choice);
