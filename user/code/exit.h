/* Chooses the sites that see a function leave. Each path crosses exactly one whose condition holds.
 *
 * A site's frame is worked out backwards from the exit that it stands for, so it is the value that
 * the stack pointer will have there, whatever the function did to its stack before. */
#pragma once

#include "code/graph.h"

struct code_exit_request {
    uint32_t entry;   /* the entry site's node: no exit comes before it */
    bool exact;       /* only where the return value is final */
    bool tail_callee; /* every site is ROLE_RETURNED */
};

/* Appends sites for every exit that is still marked in the graph.
 * Returns NULL, or why one of them cannot be probed. */
const struct refusal *code_plan_exits(struct code_graph *graph,
                                      const struct code_exit_request *request,
                                      struct code_plan *plan);
