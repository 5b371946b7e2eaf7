/* False alarms and misses of a gate such as 'p99>10%', on seeded calls. PAIRS=2000 in the
 * environment gives the figures of docs/diff.md. */
#include "tests/unit/profile/scene.h"

#include "output/diff/significance.h"

#include <math.h>
#include <stdlib.h>

#define GATE 0.1

enum shape {
    SHAPE_EXPONENTIAL,
    SHAPE_LOG_NORMAL,
    SHAPE_PARETO,
    SHAPE_STALLS, /* steady, but one call in a hundred takes thirty times as long */
    SHAPE_COUNT,
};

static double uniform(uint64_t *seed)
{
    return (double)(1 + scene_random(seed, 1U << 30)) / (1U << 30);
}

static double draw_ns(enum shape shape, uint64_t *seed)
{
    double chance = uniform(seed);

    switch (shape) {
    case SHAPE_EXPONENTIAL:
        return 1e5 * (0.1 - log(chance));
    case SHAPE_LOG_NORMAL:
        return 1e5 * exp(sqrt(-2 * log(chance)) * cos(2 * M_PI * uniform(seed)));
    case SHAPE_PARETO:
        return 1e5 * pow(chance, -1 / 1.5);
    default:
        return (uniform(seed) < 0.01 ? 3e6 : 1e5) * (1 - 0.1 * log(chance));
    }
}

/* Calls of `from_ns` or more take twice as long. */
static void fill(struct histogram *durations, enum shape shape, uint32_t calls, double from_ns,
                 uint64_t *seed)
{
    histogram_clear(durations);
    while (calls--) {
        double ns = draw_ns(shape, seed);

        histogram_add(durations, (uint64_t)(ns >= from_ns ? 2 * ns : ns));
    }
}

static enum significance gate(const struct histogram *before, const struct histogram *after,
                              double quantile)
{
    struct sample low = {before, (double)histogram_percentile(before, quantile)};
    struct sample high = {after, (double)histogram_percentile(after, quantile)};

    return high.figure > low.figure * (1 + GATE)
               ? significance_of_quantile(low, high, quantile, GATE / 2)
               : SIGNIFICANCE_NONE;
}

static uint32_t pairs_wanted(uint32_t usual)
{
    const char *text = getenv("PAIRS");

    return text ? (uint32_t)strtoul(text, NULL, 10) : usual;
}

static void identical_runs_rarely_break_a_gate(void **state)
{
    (void)state;
    static const double quantiles[] = {0.5, 0.9, 0.99, 0.999, 1};
    static const uint32_t counts[] = {20, 200, 2000, 10000};
    AUTO(histogram_free) struct histogram before = {0};
    AUTO(histogram_free) struct histogram after = {0};
    uint32_t pairs = pairs_wanted(50), all_tripped = 0, gates = 0;
    uint64_t seed = 1;

    for (size_t run = 0; run < SHAPE_COUNT * ARRAY_LEN(counts); run++) {
        enum shape shape = (enum shape)(run / ARRAY_LEN(counts));
        uint32_t calls = counts[run % ARRAY_LEN(counts)];
        uint32_t found[ARRAY_LEN(quantiles)][SIGNIFICANCE_SURE + 1] = {{0}};

        for (uint32_t pair = 0; pair < pairs; pair++) {
            fill(&before, shape, calls, INFINITY, &seed);
            fill(&after, shape, calls, INFINITY, &seed);
            for (size_t i = 0; i < ARRAY_LEN(quantiles); i++)
                found[i][gate(&before, &after, quantiles[i])]++;
        }
        print_message("shape %d, %5u calls, real+unsure of %u:", shape, calls, pairs);
        for (size_t i = 0; i < ARRAY_LEN(quantiles); i++, gates += pairs) {
            print_message("  %g: %u+%u", quantiles[i], found[i][SIGNIFICANCE_SURE],
                          found[i][SIGNIFICANCE_UNSURE]);
            assert_true(found[i][SIGNIFICANCE_SURE] <= 1 + pairs / 100);
            if (significance_calls_needed(0, quantiles[i]) <= calls)
                assert_true(pairs - found[i][SIGNIFICANCE_NONE] <= 1 + pairs / 100);
            all_tripped += pairs - found[i][SIGNIFICANCE_NONE];
        }
        print_message("\n");
    }
    print_message("%u of %u gates tripped\n", all_tripped, gates);
    assert_true(all_tripped <= gates / 100);
}

static void a_doubled_p99_over_ten_thousand_calls_is_never_missed(void **state)
{
    (void)state;
    AUTO(histogram_free) struct histogram before = {0};
    AUTO(histogram_free) struct histogram after = {0};
    uint32_t pairs = pairs_wanted(20);
    uint64_t seed = 2;

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        uint32_t missed = 0, fell = 0;

        /* By turns, every call doubles, and only the slowest 2% do. */
        for (uint32_t pair = 0; pair < 2 * pairs; pair++) {
            fill(&before, shape, 10000, INFINITY, &seed);
            fill(&after, shape, 10000, pair % 2 ? (double)histogram_percentile(&before, 0.98) : 0,
                 &seed);
            if (histogram_percentile(&after, 0.99) < histogram_percentile(&before, 0.99))
                fell++;
            else
                missed += gate(&before, &after, 0.99) == SIGNIFICANCE_NONE;
        }
        print_message("shape %d, of %u: missed %u, p99 fell in %u\n", shape, 2 * pairs, missed,
                      fell);
        assert_int_equal(missed, 0);
        /* There, p99 is a stall or not as the run has 101 of them or 100. */
        assert_true(!fell || shape == SHAPE_STALLS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identical_runs_rarely_break_a_gate),
        cmocka_unit_test(a_doubled_p99_over_ten_thousand_calls_is_never_missed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
