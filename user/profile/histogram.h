/* Durations in log-linear buckets, fine enough for percentiles within 1%. All zeroes is empty. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

struct histogram {
    uint64_t count, min_ns, max_ns;
    uint64_t *buckets; /* only the range in use */
    uint32_t first_bucket, bucket_count;
};

/* 64 buckets to each doubling: a bucket's middle is within 0.8% of all that it holds. */
#define HISTOGRAM_STEP_BITS 6

/* For histogram_add(): makes room for a bucket. */
void histogram_cover(struct histogram *histogram, uint32_t bucket);

static inline uint32_t histogram_bucket(uint64_t ns)
{
    uint32_t shift =
        63 - HISTOGRAM_STEP_BITS - (uint32_t)__builtin_clzll(ns | 1U << HISTOGRAM_STEP_BITS);

    return (shift << HISTOGRAM_STEP_BITS) + (uint32_t)(ns >> shift);
}

static ALWAYS_INLINE void histogram_prefetch(const struct histogram *histogram, uint64_t ns)
{
    uint32_t index = histogram_bucket(ns) - histogram->first_bucket;

    if (index < histogram->bucket_count)
        __builtin_prefetch(&histogram->buckets[index], 1);
}

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    uint32_t bucket = histogram_bucket(ns);

    if (unlikely(!histogram->count++ || ns < histogram->min_ns))
        histogram->min_ns = ns;
    if (unlikely(ns > histogram->max_ns))
        histogram->max_ns = ns;
    if (unlikely(bucket - histogram->first_bucket >= histogram->bucket_count))
        histogram_cover(histogram, bucket);
    histogram->buckets[bucket - histogram->first_bucket]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from);
/* A new histogram of what was added to `now` since it was equal to `before`. Its extremes are exact
 * where they moved, and otherwise known to within a bucket. */
struct histogram histogram_since(const struct histogram *now, const struct histogram *before);
/* Empties it and keeps its memory. */
void histogram_clear(struct histogram *histogram);
/* Nearest rank; `share` is 0.99 for p99. The histogram must not be empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
/* The rank of that percentile. */
uint64_t histogram_rank(const struct histogram *histogram, double share);
/* The `rank`th shortest, from 1 to the count. */
uint64_t histogram_at_rank(const struct histogram *histogram, uint64_t rank);
/* What buckets[index] stands for. */
uint64_t histogram_bucket_ns(const struct histogram *histogram, uint32_t index);
/* How many are at most `ns`, to within a bucket. */
uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t ns);
void histogram_free(struct histogram *histogram);
