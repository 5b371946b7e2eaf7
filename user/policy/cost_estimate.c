#include "policy/cost_estimate.h"

#include "base/clock.h"

#define LONGEST_COUNT_NS (300 * NS_PER_MS)
/* The counting probe costs too, and may slow the target tenfold while it lasts. */
#define PLENTY_OF_CALLS 10000

bool cost_estimate_step(struct cost_estimate *estimate, const struct probe_counts *counts)
{
    estimate->elapsed_ns += counts->elapsed_ns;
    estimate->calls += counts->estimate_calls;
    estimate->cost_ns += counts->estimate_cost_ns;
    estimate->own_ns += policy_own_ns(counts);
    return estimate->elapsed_ns >= LONGEST_COUNT_NS || estimate->calls >= PLENTY_OF_CALLS;
}

double cost_estimate_share(const struct cost_estimate *estimate)
{
    return estimate->own_ns > 0 ? (double)estimate->cost_ns / estimate->own_ns : 0;
}
