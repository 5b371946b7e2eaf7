#include "output/diff/diff.h"

#include <math.h>
#include <string.h>

/* With fewer calls on a side, their spread says too little. */
#define MIN_CALLS 5

/* Near an extreme, the interval takes in this many calls at least. That they all beat the other
 * side's slowest happens by chance once in 256 times. */
#define TAIL_CALLS 8

/* Two figures differ when intervals of this many standard errors around them do not meet. By
 * chance alone that happens about once in a thousand times. */
#define STANDARD_ERRORS 2.33

/* Student's correction to it for few calls is close to 1 + this / (calls - 1). */
#define FEW_CALLS_CORRECTION 2.4

struct interval {
    double low, high;
};

/* How many calls fall below a quantile is binomial, whatever the durations' distribution. */
static struct interval quantile_interval(const struct histogram *durations, double quantile)
{
    double count = (double)durations->count;
    double reach = STANDARD_ERRORS * sqrt(count * quantile * (1 - quantile));
    double low = floor(count * quantile - reach), high = ceil(count * quantile + reach) + 1;

    if (quantile > 0.5)
        low = fmin(low, count + 1 - TAIL_CALLS);
    if (quantile < 0.5)
        high = fmax(high, TAIL_CALLS);
    return (struct interval){(double)histogram_at_rank(durations, (uint64_t)fmax(1, low)),
                             (double)histogram_at_rank(durations, (uint64_t)high)};
}

/* Around `value`, which is the mean or a multiple of it. */
static struct interval mean_interval(const struct row *row, double value)
{
    const struct histogram *durations = &row->durations;
    double count = (double)row->calls, mean = (double)row->sum_ns / count, squares = 0;

    for (uint32_t i = 0; i < durations->bucket_count; i++)
        squares += (double)durations->buckets[i] *
                   pow((double)histogram_bucket_ns(durations, i) - mean, 2);
    double error = mean > 0 ? sqrt(squares / (count - 1) / count) / mean : 0;
    double reach = error * STANDARD_ERRORS * (1 + FEW_CALLS_CORRECTION / (count - 1));
    return (struct interval){value * (1 - reach), value * (1 + reach)};
}

static bool find_interval(const struct row *row, enum column_id id, double value,
                          struct interval *out)
{
    static const struct {
        enum column_id id;
        double quantile;
    } quantiles[] = {{COLUMN_MIN, 0},    {COLUMN_P50, 0.5},    {COLUMN_P90, 0.9},
                     {COLUMN_P99, 0.99}, {COLUMN_P999, 0.999}, {COLUMN_MAX, 1}};

    if (!row || row->calls < MIN_CALLS)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(quantiles); i++) {
        if (quantiles[i].id == id) {
            *out = quantile_interval(&row->durations, quantiles[i].quantile);
            return true;
        }
    }
    *out = mean_interval(row, value);
    return id == COLUMN_MEAN || id == COLUMN_TOTAL;
}

/* Counts of calls are exact, so any change in them is one. */
static bool is_tally(enum column_id id)
{
    return id <= COLUMN_UNTIMED;
}

static bool moved_alike(const struct diff *diff, const struct diff_scope *scope, enum column_id id,
                        double share, double noise)
{
    struct change other = diff_change(diff, scope, &diff->columns.items[id], noise);

    return other.verdict == VERDICT_REAL && (other.share > 0) == (share > 0);
}

static enum verdict judge(const struct diff *diff, const struct diff_scope *scope,
                          enum column_id id, const struct change *change, double noise)
{
    struct interval intervals[DIFF_SIDES];

    if (fabs(change->share) < noise)
        return VERDICT_NOISE;
    if (is_tally(id))
        return VERDICT_REAL;
    for (int side = 0; side < DIFF_SIDES; side++)
        if (!find_interval(scope->rows[side], id, change->figures[side].value, &intervals[side]))
            return VERDICT_UNTESTED;
    if (intervals[DIFF_BEFORE].high < intervals[DIFF_AFTER].low ||
        intervals[DIFF_AFTER].high < intervals[DIFF_BEFORE].low)
        return VERDICT_REAL;

    /* One slow outlier widens the interval of a tail or a mean enough to hide even a doubling of
     * every call. The median sees through it. */
    if (id != COLUMN_P50 &&
        moved_alike(diff, scope, COLUMN_P50, change->share, fmax(noise, diff->noise)))
        return VERDICT_REAL;
    return VERDICT_NOISE;
}

struct change diff_change(const struct diff *diff, const struct diff_scope *scope,
                          const struct diff_column *column, double noise)
{
    struct change change = {.share = NAN};

    for (int side = 0; side < DIFF_SIDES; side++)
        if (scope->rows[side])
            change.figures[side] =
                column_figure(&column->sides[side], diff->profiles[side], scope->rows[side]);

    struct figure before = change.figures[DIFF_BEFORE], after = change.figures[DIFF_AFTER];
    if (before.certainty == FIGURE_UNKNOWN || after.certainty == FIGURE_UNKNOWN)
        return change;
    if (before.value == after.value) {
        change.share = 0;
        change.verdict = VERDICT_SAME;
        return change;
    }
    change.share = before.value > 0 ? (after.value - before.value) / before.value : INFINITY;
    change.verdict = judge(diff, scope, column->sides[DIFF_AFTER].id, &change, noise);
    return change;
}

struct short_text diff_format_share(double share)
{
    struct short_text out;

    if (isinf(share))
        snprintf(out.text, sizeof out.text, "from 0");
    else if (share >= 9)
        snprintf(out.text, sizeof out.text, "%.*fx", share < 98.95, 1 + share);
    else
        snprintf(out.text, sizeof out.text, "%+.*f%%", fabs(share) < 0.9995, 100 * share);
    return out;
}

char *diff_describe(const struct diff_column *column, const struct change *change)
{
    const struct column *own = &column->sides[DIFF_AFTER];

    return mem_printf("%s %s -> %s (%s)", own->name,
                      column_format(own->unit, change->figures[DIFF_BEFORE], false).text,
                      column_format(own->unit, change->figures[DIFF_AFTER], false).text,
                      diff_format_share(change->share).text);
}

static int compare_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : (a != NULL) - (b != NULL);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;
    int order = strcmp(a->name, b->name);

    order = order ? order : compare_text(a->category, b->category);
    order = order ? order : compare_text(a->group, b->group);
    return order ? order : COMPARE(a->kind, b->kind);
}

static double total_moved(const struct diff_scope *scope)
{
    const struct row *before = scope->rows[DIFF_BEFORE], *after = scope->rows[DIFF_AFTER];

    return fabs((after ? (double)after->total.wall_ns : 0) -
                (before ? (double)before->total.wall_ns : 0));
}

static int compare_scopes(const void *left, const void *right)
{
    const struct diff_scope *a = left, *b = right;
    int order = COMPARE(total_moved(b), total_moved(a));

    return order ? order : strcmp(a->title, b->title);
}

static void match_scopes(struct diff *diff)
{
    VEC(const struct row *) hit[DIFF_SIDES] = {{0}};
    size_t at[DIFF_SIDES] = {0};

    for (int side = 0; side < DIFF_SIDES; side++) {
        vec_each (row, &diff->profiles[side]->rows)
            if ((*row)->calls || (*row)->unwound || (*row)->open || (*row)->untimed)
                vec_push(&hit[side], *row);
        vec_sort(&hit[side], compare_rows);
    }
    while (at[0] < hit[0].count || at[1] < hit[1].count) {
        int order = at[0] == hit[0].count ? 1
                    : at[1] == hit[1].count
                        ? -1
                        : compare_rows(&hit[0].items[at[0]], &hit[1].items[at[1]]);
        struct diff_scope scope = {
            {order <= 0 ? hit[0].items[at[0]++] : NULL, order >= 0 ? hit[1].items[at[1]++] : NULL},
            NULL};
        enum diff_side side = order >= 0 ? DIFF_AFTER : DIFF_BEFORE;

        scope.title = profile_title(diff->profiles[side], scope.rows[side]);
        vec_push(&diff->scopes, scope);
    }
    vec_sort(&diff->scopes, compare_scopes);
    vec_free(&hit[0]);
    vec_free(&hit[1]);
}

/* Past the last counter, where every figure is unknown, if there is none of that name. */
static uint32_t counter_index(const struct run_info *run, const char *name)
{
    uint32_t index = 0;

    while (index < run->counter_count && strcmp(run->counters[index].name, name) != 0)
        index++;
    return index;
}

static void add_column(struct diff *diff, struct column column)
{
    vec_push(&diff->columns, (struct diff_column){{column, column}});
}

static void list_columns(struct diff *diff)
{
    const struct profile *before = diff->profiles[DIFF_BEFORE], *after = diff->profiles[DIFF_AFTER];

    for (size_t i = 0; i < COLUMN_FIXED_COUNT; i++)
        add_column(diff, fixed_columns[i]);
    for (int side = 0; side < DIFF_SIDES; side++) {
        const struct run_info *run = &diff->profiles[side]->run,
                              *other = &diff->profiles[!side]->run;

        for (uint32_t i = 0; i < run->counter_count; i++) {
            uint32_t index = counter_index(other, run->counters[i].name);

            if (side == DIFF_AFTER && index < other->counter_count)
                continue;
            add_column(diff, column_counter(diff->profiles[side], i, false));
            vec_last(&diff->columns)->sides[!side].index = index;
        }
    }
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        if (profile_has_metric(before, i) || profile_has_metric(after, i))
            add_column(diff, column_metric(i));
}

/* A busy machine slows all of a run's calls together, which their spread cannot show. */
static void check_contention(struct diff *diff, enum diff_side side)
{
    double wall_ns = 0, runqueue_ns = 0;

    vec_each (row, &diff->profiles[side]->rows) {
        wall_ns += (double)(*row)->self.wall_ns;
        runqueue_ns += (double)(*row)->self.runqueue_ns;
    }
    if (runqueue_ns > wall_ns / 10)
        vec_push(&diff->warnings,
                 mem_printf("%s: %.0f%% of the scopes' time went on waiting for a CPU, so other "
                            "work on the machine may explain a change",
                            diff->files[side], 100 * runqueue_ns / wall_ns));
}

static void list_warnings(struct diff *diff)
{
    const struct run_info *before = &diff->profiles[DIFF_BEFORE]->run,
                          *after = &diff->profiles[DIFF_AFTER]->run;

    for (int side = 0; side < DIFF_SIDES; side++)
        vec_each (warning, &diff->profiles[side]->warnings)
            vec_push(&diff->warnings, mem_printf("%s: %s", diff->files[side], *warning));
    for (int side = 0; side < DIFF_SIDES; side++)
        check_contention(diff, side);
    if (before->host && after->host && strcmp(before->host, after->host) != 0)
        vec_push(
            &diff->warnings,
            mem_printf(
                "the recordings come from different hosts, %s and %s, which may explain a change",
                before->host, after->host));
}

void diff_build(struct diff *diff)
{
    list_columns(diff);
    match_scopes(diff);
    list_warnings(diff);
}

void diff_free(struct diff *diff)
{
    vec_each (scope, &diff->scopes)
        free(scope->title);
    vec_each (failure, &diff->failures)
        free(failure->reason);
    vec_each (warning, &diff->warnings)
        free(*warning);
    vec_free(&diff->columns);
    vec_free(&diff->scopes);
    vec_free(&diff->failures);
    vec_free(&diff->warnings);
}
