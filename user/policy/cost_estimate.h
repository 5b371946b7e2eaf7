/* Predicts what timing some functions would cost, from a short count of their entries. */
#pragma once

#include "policy/action.h"

/* All zeroes at the start of an estimate. */
struct cost_estimate {
    uint64_t elapsed_ns, calls, cost_ns;
    double own_ns;
};

/* Returns true once it has seen enough. */
bool cost_estimate_step(struct cost_estimate *estimate, const struct probe_counts *counts);

/* The share by which the probes would lengthen the target's time. It may be over 1. */
double cost_estimate_share(const struct cost_estimate *estimate);
