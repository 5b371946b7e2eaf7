/* A histogram regrouped for the eye: a dozen or so bins with round edges. */
#pragma once

#include "base/vec.h"
#include "profile/histogram.h"

/* The calls that took more than from_ns and at most to_ns, to within the histogram's 1%. */
struct bin {
    uint64_t from_ns, to_ns, calls;
};

struct bins {
    struct bin *items;
    size_t count, capacity;
};

/* From the first bin in use to the last; their calls add up. The caller calls vec_free(). */
struct bins bins_of(const struct histogram *histogram);
