#include "output/bins.h"

struct bins bins_of(const struct histogram *histogram)
{
    /* The edges within a decade, in tenths. */
    static const uint64_t coarse[] = {10, 20, 50, 0}, fine[] = {10, 15, 20, 30, 50, 70, 0};
    const uint64_t *steps = histogram->max_ns / 100 > histogram->min_ns ? coarse : fine;
    uint64_t from_ns = 0, before = 0;
    struct bins bins = {0};

    for (uint64_t tenth = 1; before < histogram->count; tenth *= 10) {
        for (const uint64_t *step = steps; *step && before < histogram->count; step++) {
            uint64_t to_ns = tenth > INT64_MAX / 100 ? histogram->max_ns : tenth * *step;
            uint64_t up_to = to_ns >= histogram->max_ns ? histogram->count
                                                        : histogram_count_up_to(histogram, to_ns);

            if (up_to)
                vec_push(&bins, (struct bin){from_ns, to_ns, up_to - before});
            from_ns = to_ns;
            before = up_to;
        }
    }
    return bins;
}
