#include "profile/histogram.h"

#include "base/mem.h"

#include <math.h>
#include <string.h>

#define STEP_BITS HISTOGRAM_STEP_BITS
#define STEPS (1U << STEP_BITS)

uint64_t histogram_bucket_ns(const struct histogram *histogram, uint32_t index)
{
    uint32_t bucket = histogram->first_bucket + index;
    uint32_t shift = bucket < STEPS ? 0 : (bucket >> STEP_BITS) - 1;
    uint64_t ns = ((uint64_t)(bucket - (shift << STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;

    return ns < histogram->min_ns   ? histogram->min_ns
           : ns > histogram->max_ns ? histogram->max_ns
                                    : ns;
}

/* Grows by a quarter of a doubling at least, so that a drifting duration rarely allocates. It
 * starts with one bucket, since many functions of a large program are called only once. */
void histogram_cover(struct histogram *histogram, uint32_t bucket)
{
    uint32_t first = bucket & ~(STEPS / 4 - 1), end = first + STEPS / 4;
    uint32_t old_first = histogram->first_bucket, old_count = histogram->bucket_count;

    if (old_count) {
        first = old_first < first ? old_first : first;
        end = old_first + old_count > end ? old_first + old_count : end;
    } else {
        first = bucket;
        end = bucket + 1;
    }
    uint64_t *buckets = mem_alloc(end - first, sizeof *buckets);
    if (old_count)
        memcpy(buckets + (old_first - first), histogram->buckets, old_count * sizeof *buckets);
    free(histogram->buckets);
    histogram->buckets = buckets;
    histogram->first_bucket = first;
    histogram->bucket_count = end - first;
}

static inline uint64_t *slot(struct histogram *histogram, uint32_t bucket)
{
    if (bucket - histogram->first_bucket >= histogram->bucket_count)
        histogram_cover(histogram, bucket);
    return &histogram->buckets[bucket - histogram->first_bucket];
}

static inline void widen(struct histogram *histogram, uint64_t min_ns, uint64_t max_ns)
{
    if (!histogram->count || min_ns < histogram->min_ns)
        histogram->min_ns = min_ns;
    if (max_ns > histogram->max_ns)
        histogram->max_ns = max_ns;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!from->count)
        return;
    widen(into, from->min_ns, from->max_ns);
    into->count += from->count;
    for (uint32_t i = 0; i < from->bucket_count; i++)
        if (from->buckets[i])
            *slot(into, from->first_bucket + i) += from->buckets[i];
}

struct histogram histogram_since(const struct histogram *now, const struct histogram *before)
{
    struct histogram since = {0};

    for (uint32_t i = 0; now->count > before->count && i < now->bucket_count; i++) {
        uint32_t at = now->first_bucket + i - before->first_bucket;
        uint64_t old = at < before->bucket_count ? before->buckets[at] : 0;

        if (now->buckets[i] <= old)
            continue;
        widen(&since, histogram_bucket_ns(now, i), histogram_bucket_ns(now, i));
        since.count += now->buckets[i] - old;
        *slot(&since, now->first_bucket + i) = now->buckets[i] - old;
    }
    if (since.count && (!before->count || now->min_ns < before->min_ns)) {
        since.min_ns = now->min_ns;
        since.max_ns = since.count == 1 ? since.min_ns : since.max_ns;
    }
    if (since.count && now->max_ns > before->max_ns) {
        since.max_ns = now->max_ns;
        since.min_ns = since.count == 1 ? since.max_ns : since.min_ns;
    }
    return since;
}

void histogram_clear(struct histogram *histogram)
{
    if (histogram->count)
        memset(histogram->buckets, 0, histogram->bucket_count * sizeof *histogram->buckets);
    histogram->count = histogram->min_ns = histogram->max_ns = 0;
}

uint64_t histogram_at_rank(const struct histogram *histogram, uint64_t rank)
{
    uint64_t seen = 0;

    if (rank <= 1)
        return histogram->min_ns;
    for (uint32_t i = 0; rank < histogram->count && i < histogram->bucket_count; i++) {
        seen += histogram->buckets[i];
        if (seen >= rank)
            return histogram_bucket_ns(histogram, i);
    }
    return histogram->max_ns;
}

uint64_t histogram_rank(const struct histogram *histogram, double share)
{
    /* A product that should be whole can come out a hair over, which would be the next rank. */
    return (uint64_t)ceil(share * (double)histogram->count * (1 - 1e-15));
}

uint64_t histogram_percentile(const struct histogram *histogram, double share)
{
    return histogram_at_rank(histogram, histogram_rank(histogram, share));
}

uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t ns)
{
    uint64_t count = 0;

    if (ns >= histogram->max_ns)
        return histogram->count;
    for (uint32_t i = 0; i < histogram->bucket_count && histogram_bucket_ns(histogram, i) <= ns;
         i++)
        count += histogram->buckets[i];
    return count;
}

void histogram_free(struct histogram *histogram)
{
    free(histogram->buckets);
    *histogram = (struct histogram){0};
}
