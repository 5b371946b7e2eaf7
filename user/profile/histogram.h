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
/* Nearest rank; `share` is 0.99 for p99. The histogram must not be empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
/* How many are at most `ns`, to within a bucket. */
uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t ns);
void histogram_free(struct histogram *histogram);
