#include "output/prometheus/series.h"

#include <string.h>

_Static_assert(FIGURE_COUNT <= 64, "series.unknown has a bit for each figure");

/* A profile's row, and what it has added to its series so far. Several rows share a series when
 * their labels are equal once cut, or when they are the excess. */
struct source {
    struct series *series;
    uint64_t added[FIGURE_COUNT];
};

uint64_t series_bucket_ns(size_t bucket)
{
    static const uint64_t steps[] = {100, 250, 500};
    uint64_t ns = steps[bucket % ARRAY_LEN(steps)];

    for (size_t decade = 0; decade < bucket / ARRAY_LEN(steps); decade++)
        ns *= 10;
    return ns;
}

/* Appends to `labels`, which it takes over. Clean text has no newline to escape. */
static char *add_label(char *labels, const char *name, const char *value)
{
    char escaped[2 * METRICS_LABEL_BYTES + 1], *at = escaped;
    size_t size = value ? strnlen(value, METRICS_LABEL_BYTES) : 0;

    if (!size)
        return labels;
    while ((value[size] & 0xc0) == 0x80)
        size--;
    for (size_t i = 0; i < size; i++) {
        if (value[i] == '"' || value[i] == '\\')
            *at++ = '\\';
        *at++ = value[i];
    }
    *at = '\0';

    AUTO_FREE char *before = labels;
    return mem_printf("%s%s%s=\"%s\"", before ? before : "", before ? "," : "", name, escaped);
}

static char *make_labels(const char *name, const char *category, const char *group)
{
    char *labels = add_label(NULL, "scope", *name ? name : "(empty)");

    return add_label(add_label(labels, "category", category), "group", group);
}

/* Takes `labels` over. */
static struct series *find_series(struct series_set *set, char *labels, bool always)
{
    uint64_t hash = map_hash_text(labels);
    struct series *series = map_get(&set->by_labels, hash, strlen(labels));

    if (series || (!always && set->all.count >= METRICS_MOST_SERIES)) {
        free(labels);
        return series;
    }
    series = mem_alloc(1, sizeof *series);
    series->labels = labels;
    map_put(&set->by_labels, hash, strlen(labels), series);
    vec_push(&set->all, series);
    return series;
}

static struct source *add_source(struct series_set *set, const void *row, char *labels)
{
    struct source *source = mem_alloc(1, sizeof *source);

    source->series = find_series(set, labels, false);
    if (!source->series) {
        source->series = set->other = find_series(set, make_labels("(other)", NULL, NULL), true);
        set->folded++;
    }
    map_put(&set->sources, (uintptr_t)row, 0, source);
    return source;
}

/* A figure can fall, as when an estimate is scaled afresh. Prometheus would read that as a restart,
 * so the series holds its highest. */
static void raise_figure(struct source *source, size_t figure, bool known, uint64_t value)
{
    if (!known) {
        source->series->unknown |= UINT64_C(1) << figure;
    } else if (value > source->added[figure]) {
        source->series->figures[figure] += value - source->added[figure];
        source->added[figure] = value;
    }
}

static void update_scope(struct metrics *metrics, struct source *source,
                         const struct profile *profile, const struct row *row)
{
    /* Walking the histogram is the dear part. */
    if (row->calls != source->added[COLUMN_CALLS]) {
        for (size_t i = 0; i < SERIES_BUCKETS; i++)
            raise_figure(source, FIGURE_FIRST_BUCKET + i, true,
                         histogram_count_up_to(&row->durations, series_bucket_ns(i)));
    }
    raise_figure(source, FIGURE_SUM, true, row->sum_ns);
    raise_figure(source, FIGURE_PROBED, true,
                 profile->duration_ns -
                     min_u64(row_unprobed_ns(profile, row), profile->duration_ns));
    raise_figure(source, FIGURE_REVIVED, true, row->unwound_revived + row->untimed_revived);
    for (enum column_id id = 0; id < COLUMN_FIXED_COUNT; id++) {
        uint64_t value;

        if (id >= COLUMN_MIN && id <= COLUMN_P999)
            continue;
        bool known = column_integer(id, profile, row, &value);
        value += id == COLUMN_UNWOUND   ? row->unwound_revived
                 : id == COLUMN_UNTIMED ? row->untimed_revived
                                        : 0;
        raise_figure(source, id, known, value);
    }
    for (uint32_t i = 0; i < profile->run.counter_count; i++) {
        struct figure figure = row_counter(profile, row, i, false);
        bool known = figure.certainty != FIGURE_UNKNOWN;

        raise_figure(source, FIGURE_FIRST_COUNTER + i, known,
                     known ? column_round(figure.value) : 0);
        metrics->estimated[i] |= figure.certainty == FIGURE_ESTIMATE;
    }
}

static void update_scopes(struct metrics *metrics, const struct profile *profile)
{
    struct series_set *set = &metrics->scopes;

    vec_each (series, &set->all)
        (*series)->unknown = 0;
    vec_each (item, &profile->rows) {
        const struct row *row = *item;
        struct source *source = map_get(&set->sources, (uintptr_t)row, 0);

        /* rate() misses the first calls of a series that was not there at 0. But scopes that may
         * never run must leave room for those that do. */
        if (!source && (column_row_was_hit(row) || profile->rows.count <= METRICS_MOST_SERIES / 2))
            source = add_source(set, row, make_labels(row->name, row->category, row->group));
        if (source)
            update_scope(metrics, source, profile, row);
    }
}

static void update_points(struct series_set *set, struct point_row *const *points, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct point_row *point = points[i];
        struct source *source = map_get(&set->sources, (uintptr_t)point, 0);
        struct arg last = point->last;

        if (!source)
            source =
                add_source(set, point, make_labels(point->name, point->category, point->group));
        raise_figure(source, COLUMN_CALLS, true, point->count);
        /* The last of many different values would mean nothing. */
        if (source->series == set->other || last.type == ARG_MISSING || last.type == ARG_STRING)
            continue;
        source->series->has_value = true;
        source->series->value = last.type == ARG_DOUBLE   ? last.d
                                : last.type == ARG_SIGNED ? (double)last.i
                                                          : (double)last.u;
    }
}

static void name_counters(struct metrics *metrics, const struct run_info *run)
{
    for (uint32_t i = 0; i < run->counter_count; i++) {
        bool wanted = !metrics->counter_labels[i] && !run->counters[i].missing;

        for (uint32_t j = 0; j < i; j++)
            wanted = wanted && strcmp(run->counters[i].name, run->counters[j].name) != 0;
        if (wanted)
            metrics->counter_labels[i] = add_label(NULL, "event", run->counters[i].name);
    }
}

void metrics_update(struct metrics *metrics, const struct profile *profile, size_t processes)
{
    name_counters(metrics, &profile->run);
    update_scopes(metrics, profile);
    update_points(&metrics->instants, profile->instants.items, profile->instants.count);
    update_points(&metrics->values, profile->values.items, profile->values.count);
    metrics->events = profile->events;
    metrics->lost_events = profile->lost_events;
    metrics->overhead = profile->overhead;
    metrics->processes = processes;
    metrics->skipped = profile->skipped.count;
    metrics->warnings = profile->warnings.count;
}

struct metrics *metrics_new(void)
{
    struct metrics *metrics = mem_alloc(1, sizeof *metrics);

    metrics->overhead = -1;
    return metrics;
}

static void free_set(struct series_set *set)
{
    vec_each (series, &set->all)
        free((*series)->labels);
    vec_free(&set->all);
    map_free_values(&set->by_labels);
    map_free_values(&set->sources);
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    free_set(&metrics->scopes);
    free_set(&metrics->instants);
    free_set(&metrics->values);
    for (size_t i = 0; i < EVENT_MAX_COUNTERS; i++)
        free(metrics->counter_labels[i]);
    free(metrics);
}
