#include "output/column.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define FIXED(id, name, field, unit) [id] = {name, field, unit, id, 0}

const struct column fixed_columns[COLUMN_FIXED_COUNT] = {
    FIXED(COLUMN_CALLS, "calls", "calls", UNIT_COUNT),
    FIXED(COLUMN_UNWOUND, "unwound", "unwound", UNIT_COUNT),
    FIXED(COLUMN_OPEN, "open", "open", UNIT_COUNT),
    FIXED(COLUMN_UNMATCHED, "unmatched", "unmatched_ends", UNIT_COUNT),
    FIXED(COLUMN_UNTIMED, "untimed", "untimed", UNIT_COUNT),
    FIXED(COLUMN_TOTAL, "total", "total_ns", UNIT_NS),
    FIXED(COLUMN_SELF, "self", "self_ns", UNIT_NS),
    FIXED(COLUMN_MIN, "min", "min_ns", UNIT_NS),
    FIXED(COLUMN_MEAN, "mean", "mean_ns", UNIT_NS),
    FIXED(COLUMN_MAX, "max", "max_ns", UNIT_NS),
    FIXED(COLUMN_P50, "p50", "p50_ns", UNIT_NS),
    FIXED(COLUMN_P90, "p90", "p90_ns", UNIT_NS),
    FIXED(COLUMN_P99, "p99", "p99_ns", UNIT_NS),
    FIXED(COLUMN_P999, "p999", "p999_ns", UNIT_NS),
    FIXED(COLUMN_CPU, "cpu", "cpu_ns", UNIT_NS),
    FIXED(COLUMN_RUNQUEUE, "runqueue", "runqueue_ns", UNIT_NS),
    FIXED(COLUMN_BLOCKED, "blocked", "blocked_ns", UNIT_NS),
    FIXED(COLUMN_PROBE_COST, "probe_cost", "probe_cost_ns", UNIT_NS),
};

const struct column coverage_column = {"coverage", "coverage", UNIT_SHARE, COLUMN_COVERAGE, 0};

struct column column_counter(const struct profile *profile, uint32_t index, bool self)
{
    const char *name = profile->run.counters[index].name;

    return (struct column){name, name, UNIT_COUNT, self ? COLUMN_SELF_COUNTER : COLUMN_COUNTER,
                           index};
}

struct column column_metric(uint32_t metric)
{
    const char *name = profile_metric_name(metric);

    return (struct column){name, name, strstr(name, "_rate") ? UNIT_SHARE : UNIT_RATIO,
                           COLUMN_METRIC, metric};
}

bool column_find(const struct profile *profile, const char *name, struct column *out)
{
    uint32_t first_counter = COLUMN_FIXED_COUNT + PROFILE_METRIC_COUNT;

    for (uint32_t i = 0; i < first_counter + (profile ? profile->run.counter_count : 0); i++) {
        *out = i < COLUMN_FIXED_COUNT ? fixed_columns[i]
               : i < first_counter    ? column_metric(i - COLUMN_FIXED_COUNT)
                                      : column_counter(profile, i - first_counter, false);
        if (strcasecmp(out->name, name) == 0 || strcasecmp(out->field, name) == 0)
            return true;
    }
    *out = coverage_column;
    return strcasecmp(out->name, name) == 0;
}

double column_quantile(enum column_id id)
{
    static const double percentiles[] = {0.5, 0.9, 0.99, 0.999};

    return id == COLUMN_MIN ? 0 : id < COLUMN_P50 ? 1 : percentiles[id - COLUMN_P50];
}

static bool duration_figure(enum column_id id, const struct row *row, uint64_t *ns)
{
    if (!row->calls || !row->durations.count)
        return false;
    *ns = id == COLUMN_MIN    ? row->durations.min_ns
          : id == COLUMN_MAX  ? row->durations.max_ns
          : id == COLUMN_MEAN ? (row->sum_ns + row->calls / 2) / row->calls
                              : histogram_percentile(&row->durations, column_quantile(id));
    return true;
}

bool column_integer(enum column_id id, const struct profile *profile, const struct row *row,
                    uint64_t *out)
{
    const struct measures *total = &row->total;
    const uint64_t sums[COLUMN_FIXED_COUNT] = {
        [COLUMN_CALLS] = row->calls,
        [COLUMN_UNWOUND] = row->unwound,
        [COLUMN_OPEN] = row->open,
        [COLUMN_UNMATCHED] = row->unmatched_ends,
        [COLUMN_UNTIMED] = row->untimed,
        [COLUMN_TOTAL] = total->wall_ns,
        [COLUMN_SELF] = row->self.wall_ns,
        [COLUMN_CPU] = total->wall_ns - total->runqueue_ns - total->blocked_ns,
        [COLUMN_RUNQUEUE] = total->runqueue_ns,
        [COLUMN_BLOCKED] = total->blocked_ns,
        [COLUMN_PROBE_COST] = total->probe_ns,
    };

    *out = sums[id];
    if (id >= COLUMN_MIN && id <= COLUMN_P999)
        return duration_figure(id, row, out);
    if (id >= COLUMN_CPU && id <= COLUMN_BLOCKED)
        return row_cpu_ns(row).certainty != FIGURE_UNKNOWN;
    return id != COLUMN_PROBE_COST || profile->costs_known;
}

struct figure column_figure(const struct column *column, const struct profile *profile,
                            const struct row *row)
{
    uint64_t value;

    if (column->id == COLUMN_COVERAGE)
        return (struct figure){FIGURE_EXACT, row_coverage(profile, row)};
    if (column->id == COLUMN_METRIC)
        return row_metric(profile, row, column->index);
    if (column->id >= COLUMN_COUNTER)
        return row_counter(profile, row, column->index, column->id == COLUMN_SELF_COUNTER);
    if (!column_integer(column->id, profile, row, &value))
        return (struct figure){FIGURE_UNKNOWN, 0};
    bool biased = column->id > COLUMN_MIN && column->id <= COLUMN_P999 &&
                  row_slices_bias(profile, row, column_quantile(column->id));
    return (struct figure){biased ? FIGURE_ESTIMATE : FIGURE_EXACT, (double)value};
}

uint64_t column_round(double value)
{
    return value >= 0x1p63 ? INT64_MAX : value > 0 ? (uint64_t)llround(value) : 0;
}

struct short_text column_format(enum column_unit unit, struct figure figure, bool ascii)
{
    struct short_text plain, out;

    if (figure.certainty == FIGURE_UNKNOWN)
        return (struct short_text){"-"};
    if (unit == UNIT_COUNT)
        plain = text_count(column_round(figure.value));
    else if (unit == UNIT_NS)
        plain = text_duration(figure.value);
    else if (unit == UNIT_RATIO)
        snprintf(plain.text, sizeof plain.text, "%.2f", figure.value);
    else
        snprintf(plain.text, sizeof plain.text, "%.1f%%", 100 * figure.value);

    char *micro = ascii ? strstr(plain.text, "µs") : NULL;
    if (micro)
        memcpy(micro, "us", sizeof "us");
    snprintf(out.text, sizeof out.text, "%s%.30s", figure.certainty == FIGURE_ESTIMATE ? "~" : "",
             plain.text);
    return out;
}

struct ranked {
    const struct row *row;
    double value;
};

static int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

static int compare_names(const struct row *a, const struct row *b)
{
    int order = compare_texts(a->name, b->name);

    order = order ? order : compare_texts(a->category, b->category);
    order = order ? order : compare_texts(a->group, b->group);
    order = order ? order : COMPARE(a->pid, b->pid);
    order = order ? order : COMPARE(a->tid, b->tid);
    return order ? order : COMPARE(a->label_id, b->label_id);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    return a->value != b->value ? COMPARE(b->value, a->value) : compare_names(a->row, b->row);
}

const struct row **column_sort_rows(const struct profile *profile, const char *sort)
{
    size_t count = profile->rows.count;
    AUTO_FREE struct ranked *ranked = mem_alloc(count + 1, sizeof *ranked);
    const struct row **rows = mem_alloc(count + 1, sizeof *rows);
    bool by_name = sort && strcasecmp(sort, "name") == 0;
    struct column column;

    if (!sort || !column_find(profile, sort, &column))
        column = fixed_columns[COLUMN_TOTAL];
    for (size_t i = 0; i < count; i++) {
        struct figure figure = column_figure(&column, profile, profile->rows.items[i]);

        ranked[i].row = profile->rows.items[i];
        if (!by_name)
            ranked[i].value = figure.certainty == FIGURE_UNKNOWN ? -1 : figure.value;
    }
    qsort(ranked, count, sizeof *ranked, compare_ranked);
    for (size_t i = 0; i < count; i++)
        rows[i] = ranked[i].row;
    return rows;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int order = COMPARE(b->total.wall_ns, a->total.wall_ns);

    return order ? order : compare_names(a->row, b->row);
}

const struct node **column_sort_children(const struct node *parent)
{
    size_t count = parent->children.count;
    const struct node **children = mem_alloc(count + 1, sizeof *children);

    for (size_t i = 0; i < count; i++)
        children[i] = parent->children.items[i];
    qsort(children, count, sizeof *children, compare_nodes);
    return children;
}

static int compare_hot(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;

    return a->samples != b->samples ? COMPARE(b->samples, a->samples) : strcmp(a->name, b->name);
}

struct hot_function *column_sort_hot(const struct hot_function *hot, size_t count)
{
    struct hot_function *sorted = mem_alloc(count + 1, sizeof *sorted);

    for (size_t i = 0; i < count; i++)
        sorted[i] = hot[i];
    qsort(sorted, count, sizeof *sorted, compare_hot);
    return sorted;
}

bool column_row_was_hit(const struct row *row)
{
    return row->calls || row->unwound || row->open || row->unmatched_ends || row->untimed;
}
