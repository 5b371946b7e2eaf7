/* Holds the cost of probes under a share of the target's time.
 *
 * The target's own work earns credit, and every hit spends it. When the credit runs out, the
 * costliest scopes are paused until the rest fit. From then on they are probed in slices of time,
 * in turn, whenever there is credit for one. A scope that has cooled down is probed all the time
 * again.
 */
#pragma once

#include "policy/action.h"

/* For the scopes that scopetop chooses by itself. */
#define CAP_DEFAULT 0.05

/* All zeroes, but for `limit`. */
struct cap {
    double limit; /* --max-overhead, for every scope; or 0, and CAP_DEFAULT holds for some */

    struct map scopes;                 /* by id */
    VEC(struct capped_scope *) paused; /* in the order of their turns */
    VEC(struct capped_scope *) turn;   /* those that have a slice now */
    uint64_t turn_began_ns;
    double credit_ns, cores;
    bool started, warned;
};

void cap_step(struct cap *cap, const struct probe_counts *counts, struct actions *actions);

/* How long the next step can wait without the credit being overdrawn by much. */
uint64_t cap_wait_ns(const struct cap *cap);

void cap_free(struct cap *cap);
