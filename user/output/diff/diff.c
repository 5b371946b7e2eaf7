#include "output/diff/diff.h"

#include "profile/stacks/tree.h"

#include "output/diff/significance.h"

#include <math.h>
#include <string.h>

/* A count that slices sampled is off by about its square root. */
#define COUNT_ERRORS 3.3

static bool is_tally(enum column_id id)
{
    return id <= COLUMN_UNTIMED;
}

static bool is_of_one_call(enum column_id id)
{
    return id >= COLUMN_MIN && id <= COLUMN_P999;
}

/* Calls that were cut by a slice's edge, or are open, do not grow with the time that was probed. */
static bool grows_with_coverage(enum column_id id)
{
    return !is_of_one_call(id) && id != COLUMN_METRIC &&
           (id <= COLUMN_UNWOUND || id > COLUMN_UNTIMED);
}

/* Over the whole run, so that sides which were probed for different shares of it compare. */
static struct figure whole_figure(const struct column *column, const struct profile *profile,
                                  const struct row *row)
{
    struct figure figure = column_figure(column, profile, row);
    double coverage = row_coverage(profile, row);

    if (coverage == 1 || figure.certainty == FIGURE_UNKNOWN || !grows_with_coverage(column->id))
        return figure;
    return coverage > 0 ? (struct figure){FIGURE_ESTIMATE, figure.value / coverage}
                        : (struct figure){FIGURE_UNKNOWN, 0};
}

static bool is_partly_probed(const struct diff *diff, const struct diff_scope *scope)
{
    return row_coverage(diff->profiles[DIFF_BEFORE], scope->rows[DIFF_BEFORE]) < 1 ||
           row_coverage(diff->profiles[DIFF_AFTER], scope->rows[DIFF_AFTER]) < 1;
}

/* How far slices may have put the ratio of the two sides' counts off, as a share. */
static double sampling_reach(const struct diff *diff, const struct diff_scope *scope)
{
    double variance = 0;

    for (int side = 0; side < DIFF_SIDES; side++)
        variance += (1 - row_coverage(diff->profiles[side], scope->rows[side])) /
                    fmax(1, (double)scope->rows[side]->calls);
    return COUNT_ERRORS * sqrt(variance);
}

/* Of a figure that the calls' durations can test. */
static enum verdict judge_durations(const struct diff_scope *scope, enum column_id id,
                                    double margin, struct change *change)
{
    static const enum verdict verdicts[] = {[SIGNIFICANCE_NONE] = VERDICT_NOISE,
                                            [SIGNIFICANCE_UNSURE] = VERDICT_UNSURE,
                                            [SIGNIFICANCE_SURE] = VERDICT_REAL};
    enum diff_side higher = change->share > 0 ? DIFF_AFTER : DIFF_BEFORE;
    struct sample low = {&scope->rows[!higher]->durations, change->figures[!higher].value};
    struct sample high = {&scope->rows[higher]->durations, change->figures[higher].value};
    uint64_t calls = min_u64(low.durations->count, high.durations->count);
    double quantile = id == COLUMN_TOTAL ? 1 : column_quantile(id);
    enum verdict verdict = VERDICT_UNTESTED;

    if (calls >= SIGNIFICANCE_MIN_CALLS)
        verdict = verdicts[id == COLUMN_TOTAL || id == COLUMN_MEAN
                               ? significance_of_mean(low, high, margin)
                               : significance_of_quantile(low, high, quantile, margin)];
    if (verdict == VERDICT_UNTESTED || verdict == VERDICT_UNSURE)
        change->calls_needed = significance_calls_needed(calls, quantile);
    return verdict;
}

static enum verdict judge(const struct diff *diff, const struct diff_scope *scope,
                          enum column_id id, double least, struct change *change)
{
    bool estimated = change->figures[DIFF_BEFORE].certainty == FIGURE_ESTIMATE ||
                     change->figures[DIFF_AFTER].certainty == FIGURE_ESTIMATE;
    enum verdict verdict = VERDICT_UNTESTED;

    if (fabs(change->share) < least)
        return VERDICT_NOISE;
    if (grows_with_coverage(id) && fabs(log1p(change->share)) < sampling_reach(diff, scope))
        return VERDICT_NOISE;
    /* Two runs never match exactly, and with many calls a test sees any drift. So it asks whether
     * the figure surely moved by half of what matters. */
    if (id == COLUMN_TOTAL || is_of_one_call(id))
        verdict = judge_durations(scope, id, least / 2, change);
    else if (is_tally(id) && !is_partly_probed(diff, scope))
        verdict = VERDICT_REAL;
    return estimated && verdict == VERDICT_REAL ? VERDICT_UNTESTED : verdict;
}

struct change diff_change(const struct diff *diff, const struct diff_scope *scope,
                          const struct diff_column *column, double least)
{
    struct change change = {.share = NAN};

    for (int side = 0; side < DIFF_SIDES; side++)
        if (scope->rows[side])
            change.figures[side] =
                whole_figure(&column->sides[side], diff->profiles[side], scope->rows[side]);

    struct figure before = change.figures[DIFF_BEFORE], after = change.figures[DIFF_AFTER];
    if (before.certainty == FIGURE_UNKNOWN || after.certainty == FIGURE_UNKNOWN)
        return change;
    if (before.value == after.value) {
        change.share = 0;
        change.verdict = VERDICT_SAME;
        return change;
    }
    change.share = before.value > 0 ? (after.value - before.value) / before.value : INFINITY;
    change.verdict = judge(diff, scope, column->sides[DIFF_AFTER].id, least, &change);
    return change;
}

const char *diff_verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"unknown", "same", "noise", "untested", "unsure", "real"};

    return names[verdict];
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
    AUTO_FREE char *advice =
        change->calls_needed
            ? mem_printf(", with too few calls to be sure; record at least %s on each side",
                         text_count(change->calls_needed).text)
            : mem_strdup("");

    return mem_printf("%s %s -> %s (%s)%s", own->name,
                      column_format(own->unit, change->figures[DIFF_BEFORE], false).text,
                      column_format(own->unit, change->figures[DIFF_AFTER], false).text,
                      diff_format_share(change->share).text, advice);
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

static double total_moved(const struct diff *diff, const struct diff_scope *scope)
{
    double totals[DIFF_SIDES] = {0};

    for (int side = 0; side < DIFF_SIDES; side++)
        if (scope->rows[side])
            totals[side] =
                whole_figure(&fixed_columns[COLUMN_TOTAL], diff->profiles[side], scope->rows[side])
                    .value;
    return fabs(totals[DIFF_AFTER] - totals[DIFF_BEFORE]);
}

static int compare_scopes(const void *left, const void *right)
{
    const struct diff_scope *a = left, *b = right;
    int order = COMPARE(b->moved_ns, a->moved_ns);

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
        struct diff_scope scope = {.rows = {order <= 0 ? hit[0].items[at[0]++] : NULL,
                                            order >= 0 ? hit[1].items[at[1]++] : NULL}};
        enum diff_side side = order >= 0 ? DIFF_AFTER : DIFF_BEFORE;

        scope.title = profile_title(diff->profiles[side], scope.rows[side]);
        scope.moved_ns = total_moved(diff, &scope);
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
        warning_list_add(&diff->warnings, DIAG_CPU_CONTENDED,
                         "%s: %.0f%% of the scopes' time went on waiting for a CPU, so other "
                         "work on the machine may explain a change",
                         diff->files[side], 100 * runqueue_ns / wall_ns);
}

static void list_warnings(struct diff *diff)
{
    const struct run_info *before = &diff->profiles[DIFF_BEFORE]->run,
                          *after = &diff->profiles[DIFF_AFTER]->run;

    for (int side = 0; side < DIFF_SIDES; side++) {
        const struct profile *profile = diff->profiles[side];

        for (size_t i = 0; i < profile->warnings.count; i++)
            warning_list_add(&diff->warnings, profile->warning_codes.items[i], "%s: %s",
                             diff->files[side], profile->warnings.items[i]);
    }
    for (int side = 0; side < DIFF_SIDES; side++)
        check_contention(diff, side);
    for (int side = 0; side < DIFF_SIDES; side++)
        if (profile_stacks(diff->profiles[!side]) && !profile_stacks(diff->profiles[side]))
            warning_list_add(&diff->warnings, DIAG_STACKS_NOT_COMPARED,
                             "%s has no stacks, so none are compared; record both with --stacks",
                             diff->files[side]);
    if (before->host && after->host && strcmp(before->host, after->host) != 0)
        warning_list_add(
            &diff->warnings, DIAG_DIFFERENT_HOSTS,
            "the recordings come from different hosts, %s and %s, which may explain a change",
            before->host, after->host);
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
    vec_free(&diff->columns);
    vec_free(&diff->scopes);
    vec_free(&diff->failures);
    warning_list_free(&diff->warnings);
}
