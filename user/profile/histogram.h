/* Durations in log-linear buckets, fine enough for percentiles within 1%. All zeroes is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct histogram {
    uint64_t count, min_ns, max_ns;
    uint64_t *buckets; /* only the range in use */
    uint32_t first_bucket, bucket_count;
};

void histogram_add(struct histogram *histogram, uint64_t ns);
void histogram_merge(struct histogram *into, const struct histogram *from);
/* A new histogram of what was added to `now` since it was equal to `before`. Its extremes are exact
 * where they moved, and otherwise known to within a bucket. */
struct histogram histogram_since(const struct histogram *now, const struct histogram *before);
/* Empties it and keeps its memory. */
void histogram_clear(struct histogram *histogram);
/* Nearest rank; `share` is 0.99 for p99. The histogram must not be empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
/* The `rank`th shortest, from 1 to the count. */
uint64_t histogram_at_rank(const struct histogram *histogram, uint64_t rank);
/* What buckets[index] stands for. */
uint64_t histogram_bucket_ns(const struct histogram *histogram, uint32_t index);
/* How many are at most `ns`, to within a bucket. */
uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t ns);
void histogram_free(struct histogram *histogram);
