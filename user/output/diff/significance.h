/* Whether chance explains a difference between two sets of calls. The tests of quantiles are exact
 * for independent calls, whatever the distribution of their durations (docs/diff.md). */
#pragma once

#include "profile/histogram.h"

/* With fewer calls on a side, their spread says too little. */
#define SIGNIFICANCE_MIN_CALLS 5

enum significance {
    SIGNIFICANCE_NONE,
    SIGNIFICANCE_UNSURE, /* a large difference, with too few calls behind it */
    SIGNIFICANCE_SURE,
};

struct sample {
    const struct histogram *durations; /* not empty */
    double figure;                     /* the quantile, or else the mean or a multiple of it */
};

/* Whether `high` is above `low` by more than the share `margin`. */
enum significance significance_of_quantile(struct sample low, struct sample high, double quantile,
                                           double margin);
enum significance significance_of_mean(struct sample low, struct sample high, double margin);

/* How many calls a side would settle what `calls` did not. For a mean, `quantile` is 1. */
uint64_t significance_calls_needed(uint64_t calls, double quantile);
