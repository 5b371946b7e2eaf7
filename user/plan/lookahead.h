/* Decodes a long list of functions on all processors, ahead of the one thread that plans them. */
#pragma once

#include "code/code.h"
#include "plan/match.h"

struct lookahead;

/* NULL if there are too few to be worth it. `matches` must last; `request` needs neither `vaddr`
 * nor `go`. */
struct lookahead *lookahead_start(struct binary *binary, const struct function_matches *matches,
                                  struct code_request request);
void lookahead_free(struct lookahead *lookahead);

/* As code_plan_function(). Ask for the functions in their order; some may be left out. */
const struct refusal *lookahead_take(struct lookahead *lookahead,
                                     const struct binary_function *function,
                                     struct code_plan *plan);
