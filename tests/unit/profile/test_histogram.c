/* Percentiles against the exact values, over every magnitude. */
#include "tests/unit/profile/scene.h"

#include <math.h>

#define COUNT 2000

static int compare(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void assert_describes(const struct histogram *histogram, uint64_t *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    assert_int_equal(histogram->count, count);
    for (size_t thousandths = 1; thousandths <= 1000; thousandths += 1 + thousandths % 7) {
        size_t rank = (thousandths * count + 999) / 1000;
        double exact = (double)values[rank - 1];
        double found = (double)histogram_percentile(histogram, (double)thousandths / 1000);

        assert_true(fabs(found - exact) <= exact / 100);
    }
}

static void percentiles_are_within_a_hundredth_whole_merged_or_since(void **state)
{
    (void)state;
    for (uint64_t seed = 0, round = 0; round < 25; round++) {
        struct histogram all = {0}, halves[2] = {{0}}, merged = {0};
        uint64_t values[COUNT];

        for (size_t i = 0; i < COUNT; i++) {
            values[i] = scene_random(&seed, UINT64_C(1) << scene_random(&seed, 41)) << round;
            histogram_add(&all, values[i]);
            histogram_add(&halves[i >= COUNT / 2], values[i]);
        }
        struct histogram since = histogram_since(&all, &halves[0]);
        assert_describes(&since, values + COUNT / 2, COUNT / 2);
        histogram_merge(&merged, &halves[0]);
        histogram_merge(&merged, &halves[1]);
        assert_describes(&merged, values, COUNT);
        assert_describes(&all, values, COUNT);
        assert_true(all.min_ns == values[0] && all.max_ns == values[COUNT - 1]);

        struct histogram *each[] = {&all, &halves[0], &halves[1], &merged, &since};
        for (size_t i = 0; i < ARRAY_LEN(each); i++)
            histogram_free(each[i]);
    }
}

static void extremes_are_exact(void **state)
{
    (void)state;
    AUTO(histogram_free) struct histogram histogram = {0};

    histogram_add(&histogram, 1000003);
    assert_int_equal(histogram_percentile(&histogram, 0.5), 1000003);
    histogram_add(&histogram, UINT64_MAX);
    histogram_add(&histogram, 0);
    assert_true(histogram_percentile(&histogram, 0.99) == UINT64_MAX);
    assert_int_equal(histogram_count_up_to(&histogram, 0), 1);
    assert_int_equal(histogram_count_up_to(&histogram, 1020000), 2);
    assert_int_equal(histogram_count_up_to(&histogram, UINT64_MAX), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_a_hundredth_whole_merged_or_since),
        cmocka_unit_test(extremes_are_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
