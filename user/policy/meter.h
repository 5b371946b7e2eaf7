/* Reports what the probes are costing the target, and warns when that, or a hypervisor, distorts
 * the figures. */
#pragma once

#include "policy/action.h"

/* All zeroes, but for `capped`. */
struct meter {
    bool capped; /* the user has set --max-overhead */

    uint64_t elapsed_ns, cpu_ns, cost_ns; /* of the window that is under way */
    struct map scopes;                    /* by id: its cost in that window */
    uint32_t slow_windows;
    bool warned_slow;

    uint64_t used_ns, stolen_ns;
    bool warned_steal;
};

void meter_step(struct meter *meter, const struct probe_counts *counts, struct actions *actions);

#define METER_STEAL_PERIOD_NS UINT64_C(4000000000)
/* Takes the whole machine's totals of CPU time, once in that period. */
void meter_step_steal(struct meter *meter, uint64_t used_ns, uint64_t stolen_ns,
                      struct actions *actions);

void meter_free(struct meter *meter);
