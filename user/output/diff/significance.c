#include "output/diff/significance.h"

#include <math.h>

/* Of each of a quantile's two tests. */
#define SURE_CHANCE 0.001
#define UNSURE_CHANCE 0.004

/* That so many calls of one side all beat the other's happens once in 1,024 times. */
#define TAIL_CALLS 10

#define LARGE_FACTOR 2

/* Two means differ when intervals of this many standard errors around them do not meet. By chance
 * alone that happens about once in a thousand times. */
#define STANDARD_ERRORS 2.33

/* Student's correction to it for few calls is close to 1 + this / (calls - 1). */
#define FEW_CALLS_CORRECTION 2.4

static double log_factorial(double n)
{
    int sign;

    return lgamma_r(n + 1, &sign);
}

static double log_choose(double n, double k)
{
    return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

struct slowest_calls {
    uint64_t count, of;
};

/* Fisher's exact test: the chance that `high` has so many of the slowest calls of both, or more. */
static double chance_of_split(struct slowest_calls low, struct slowest_calls high)
{
    double a = (double)high.count, m = (double)high.of, b = (double)low.count, n = (double)low.of;

    if (a * n <= b * m)
        return 1;
    double term = exp(log_choose(m, a) + log_choose(n, b) - log_choose(m + n, a + b)), sum = 0;
    while (term > sum * 1e-6) {
        sum += term;
        term *= (m - a) * b / ((a + 1) * (n - b + 1));
        a++;
        b--;
    }
    return sum;
}

static struct slowest_calls calls_over(const struct histogram *durations, double ns)
{
    uint64_t limit_ns = (uint64_t)fmin(ns, 0x1p63);

    return (struct slowest_calls){durations->count -
                                      (ns < 0 ? 0 : histogram_count_up_to(durations, limit_ns)),
                                  durations->count};
}

/* The call that is the quantile, and those ranked above it. */
static uint64_t calls_from(const struct histogram *durations, double quantile)
{
    return durations->count + 1 - max_u64(1, histogram_rank(durations, quantile));
}

/* Two precedence tests. The first sees many calls that are a little slower, the second a few that
 * are much slower. Ties count against the difference. */
static double chance_of_quantile(struct sample low, struct sample high, double quantile,
                                 double margin)
{
    struct slowest_calls past_low = {calls_from(low.durations, quantile) - 1, low.durations->count};
    struct slowest_calls from_high = {calls_from(high.durations, quantile), high.durations->count};

    return fmin(chance_of_split(past_low, calls_over(high.durations, low.figure * (1 + margin))),
                chance_of_split(calls_over(low.durations, ceil(high.figure / (1 + margin)) - 1),
                                from_high));
}

/* Whether `calls` that last `ns` or more are out of all proportion to those of `low`. The wider
 * those are spread, and the fewer these are, the further out they must be. */
static bool is_far_beyond(const struct histogram *low, double ns, uint64_t calls)
{
    double max_ns = fmax(1, (double)low->max_ns);
    double spread = max_ns / fmax(1, (double)histogram_percentile(low, 0.5));

    return ns >= max_ns * pow(LARGE_FACTOR * spread * spread, 1 / (double)calls);
}

static uint64_t enough_calls(double quantile)
{
    return quantile < 1 ? (uint64_t)llround(TAIL_CALLS / (1 - quantile)) : TAIL_CALLS;
}

uint64_t significance_calls_needed(uint64_t calls, double quantile)
{
    return calls < enough_calls(quantile) ? enough_calls(quantile) : 2 * calls;
}

enum significance significance_of_quantile(struct sample low, struct sample high, double quantile,
                                           double margin)
{
    double chance = chance_of_quantile(low, high, quantile, margin);
    bool few = min_u64(low.durations->count, high.durations->count) < enough_calls(quantile);

    if (chance <= SURE_CHANCE)
        return SIGNIFICANCE_SURE;
    if (high.figure < LARGE_FACTOR * low.figure)
        return SIGNIFICANCE_NONE;
    /* More calls do not make an extreme more certain. */
    if (chance <= UNSURE_CHANCE && quantile > 0 && quantile < 1)
        return SIGNIFICANCE_UNSURE;
    return few && is_far_beyond(low.durations, high.figure, calls_from(high.durations, quantile))
               ? SIGNIFICANCE_UNSURE
               : SIGNIFICANCE_NONE;
}

static double mean_ns(const struct histogram *durations)
{
    double sum = 0;

    for (uint32_t i = 0; i < durations->bucket_count; i++)
        sum += (double)durations->buckets[i] * (double)histogram_bucket_ns(durations, i);
    return sum / (double)durations->count;
}

/* How far the true mean may be from the one seen, as a share. */
static double mean_reach(const struct histogram *durations)
{
    double count = (double)durations->count, mean = mean_ns(durations), squares = 0;

    for (uint32_t i = 0; i < durations->bucket_count; i++)
        squares += (double)durations->buckets[i] *
                   pow((double)histogram_bucket_ns(durations, i) - mean, 2);
    double error = mean > 0 ? sqrt(squares / (count - 1) / count) / mean : 0;
    return error * STANDARD_ERRORS * (1 + FEW_CALLS_CORRECTION / (count - 1));
}

static struct sample median_of(struct sample sample)
{
    return (struct sample){sample.durations, (double)histogram_percentile(sample.durations, 0.5)};
}

enum significance significance_of_mean(struct sample low, struct sample high, double margin)
{
    if (low.figure * (1 + mean_reach(low.durations)) * (1 + margin) <
        high.figure * (1 - mean_reach(high.durations)))
        return SIGNIFICANCE_SURE;
    /* One slow outlier widens an interval enough to hide even a doubling of every call. The median
     * sees through it. */
    if (chance_of_quantile(median_of(low), median_of(high), 0.5, 2 * margin) <= SURE_CHANCE)
        return SIGNIFICANCE_SURE;
    return high.figure >= LARGE_FACTOR * low.figure &&
                   is_far_beyond(low.durations, mean_ns(high.durations), 1)
               ? SIGNIFICANCE_UNSURE
               : SIGNIFICANCE_NONE;
}
