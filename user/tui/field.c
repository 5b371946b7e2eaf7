#include "tui/field.h"

#include "base/clock.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static void add(struct fields *fields, enum field_kind kind, const char *name, const char *heading,
                const char *meaning)
{
    struct field *field = &fields->items[fields->count++];

    *field = (struct field){.kind = kind, .name = name, .meaning = meaning};
    snprintf(field->heading, sizeof field->heading, "%s", heading ? heading : name);
    for (char *at = field->heading; !heading && *at; at++)
        *at = (char)toupper((unsigned char)*at);
}

static void add_column(struct fields *fields, enum field_kind kind, struct column column,
                       const char *heading, const char *meaning)
{
    add(fields, kind, column.name, heading, meaning);
    fields->items[fields->count - 1].column = column;
}

static void add_fixed(struct fields *fields, enum column_id id, const char *meaning)
{
    add_column(fields, FIELD_COLUMN, fixed_columns[id], NULL, meaning);
}

static void add_calls(struct fields *fields, bool rate)
{
    if (rate)
        add(fields, FIELD_RATE, "rate", "CALLS/s", "calls a second");
    else
        add_fixed(fields, COLUMN_CALLS, "calls that ended");
}

static void add_coverage(struct fields *fields)
{
    add(fields, FIELD_COVERAGE, "coverage", "COVER", "share of the time that it was probed");
}

void fields_list(struct fields *fields, const struct profile *profile, enum window window,
                 bool sliced)
{
    fields->count = 0;
    add(fields, FIELD_NAME, "name", "SCOPE", "the scope's name");
    add_calls(fields, window != WINDOW_ALL);
    if (sliced)
        add_coverage(fields);
    add(fields, FIELD_SHARE, "share", NULL, "share of all traced time");
    add_fixed(fields, COLUMN_TOTAL, "time, with its children");
    add_fixed(fields, COLUMN_SELF, "time, without its children");
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        if (profile_has_metric(profile, i))
            add_column(fields, FIELD_COLUMN, column_metric(i), NULL, "from the counters");
    for (uint32_t i = 0; i < profile->run.counter_count; i++)
        add_column(fields, FIELD_COLUMN, column_counter(profile, i, false), NULL, "a counter");
    add_fixed(fields, COLUMN_P50, "the median call");
    add_fixed(fields, COLUMN_P99, "1 call in 100 is slower");
    add_fixed(fields, COLUMN_MAX, "the slowest call");
    add_column(fields, FIELD_PART, fixed_columns[COLUMN_CPU], "CPU", "share spent running");
    add(fields, FIELD_TREND, "trend", NULL, "calls a second, over time");
    add_column(fields, FIELD_PART, fixed_columns[COLUMN_RUNQUEUE], "RUNQ",
               "share spent waiting for a CPU");
    add_column(fields, FIELD_PART, fixed_columns[COLUMN_BLOCKED], "BLOCK", "share spent asleep");
    add_column(fields, FIELD_OPEN, fixed_columns[COLUMN_OPEN], NULL, "calls under way now");
    add_calls(fields, window == WINDOW_ALL);
    if (!sliced)
        add_coverage(fields);
    add_fixed(fields, COLUMN_MEAN, "the mean call");
    add_fixed(fields, COLUMN_MIN, "the fastest call");
    add_fixed(fields, COLUMN_P90, "1 call in 10 is slower");
    add_fixed(fields, COLUMN_P999, "1 call in 1,000 is slower");
    add_fixed(fields, COLUMN_UNWOUND, "calls left without their end");
    add_fixed(fields, COLUMN_UNTIMED, "calls whose end was not seen");
    add_fixed(fields, COLUMN_UNMATCHED, "ends without a begin");
    add_column(fields, FIELD_PART, fixed_columns[COLUMN_PROBE_COST], "PROBE",
               "share that the probes added");
}

const struct field *fields_find(const struct fields *fields, const char *name)
{
    for (const struct field *field = fields->items; field < fields->items + fields->count; field++)
        if (strcasecmp(field->name, name) == 0 || strcasecmp(field->heading, name) == 0 ||
            (field->column.field && strcasecmp(field->column.field, name) == 0))
            return field;
    return NULL;
}

static struct figure ratio(double part, uint64_t whole)
{
    return whole ? (struct figure){FIGURE_EXACT, part / (double)whole} : (struct figure){0};
}

static struct figure column_of(const struct field *field, const struct model *model,
                               const struct entry *entry, enum window window)
{
    const struct sums *sums = &entry->sums[window], *whole = &entry->scope->sums[window];
    enum column_id id = field->column.id;
    struct row row;

    if (entry != entry->scope && id >= COLUMN_UNWOUND && id <= COLUMN_UNTIMED)
        return (struct figure){0};
    sums_as_row(sums, entry->scope->row, &row);
    /* A path keeps no histogram, but its scope's is right if every call came this way. */
    if (entry->node && sums->calls == whole->calls)
        row.durations = whole->durations;
    if (id == COLUMN_MEAN)
        return ratio((double)sums->sum_ns, sums->calls);
    return column_figure(&field->column, model->profile, &row);
}

static struct figure counted_figure(const struct field *field, const struct model *model,
                                    const struct entry *entry, enum window window)
{
    const struct sums *sums = &entry->sums[window];
    struct figure figure = {0};

    /* Without its probes, a scope's calls were not counted, which is not to say that it had none.
     */
    if (entry_is_detached(entry) && (!sums_any(sums) || field->kind == FIELD_RATE))
        return figure;
    switch (field->kind) {
    case FIELD_NAME:
    case FIELD_COVERAGE:
        break;
    case FIELD_RATE:
    case FIELD_TREND:
        return ratio((double)sums->calls * NS_PER_S, model_watched_ns(model, entry, window));
    case FIELD_SHARE:
        /* Async calls overlap, so they are a share of nothing. */
        if (entry->scope->row->kind != SCOPE_ASYNC)
            figure = ratio((double)sums->total.wall_ns, model->traced_ns[window]);
        break;
    case FIELD_OPEN:
        return entry == entry->scope ? ratio((double)entry->open_count, 1) : figure;
    case FIELD_PART:
        figure = column_of(field, model, entry, window);
        return figure.certainty ? ratio(figure.value, sums->total.wall_ns) : figure;
    case FIELD_COLUMN:
        return column_of(field, model, entry, window);
    }
    return figure;
}

/* Whether twice the time would give twice the figure. */
static bool grows_with_time(const struct field *field)
{
    enum column_id id = field->column.id;

    if (field->kind == FIELD_COLUMN)
        return id == COLUMN_CALLS || id == COLUMN_TOTAL || id == COLUMN_SELF ||
               id == COLUMN_COUNTER;
    return field->kind == FIELD_RATE || field->kind == FIELD_TREND || field->kind == FIELD_SHARE;
}

struct figure field_figure(const struct field *field, const struct model *model,
                           const struct entry *entry, enum window window)
{
    struct figure figure = counted_figure(field, model, entry, window);
    double coverage = model_coverage(model, entry, window);

    if (field->kind == FIELD_COVERAGE && !entry_is_detached(entry))
        return (struct figure){FIGURE_EXACT, coverage};
    if (coverage == 1 || !figure.certainty || !grows_with_time(field))
        return figure;
    return coverage > 0 ? (struct figure){FIGURE_ESTIMATE, figure.value / coverage}
                        : (struct figure){0};
}

struct short_text field_brief(double value)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    struct short_text out;
    size_t prefix = 0;

    for (; value >= 999.5 && prefix + 1 < ARRAY_LEN(prefixes); prefix++)
        value /= 1000;
    int decimals = value == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, prefixes[prefix]);
    return out;
}

struct short_text field_percent(double share)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%.*f%%", share >= 0.9995 ? 0 : 1, 100 * share);
    return out;
}

static struct short_text marked(struct figure figure, struct short_text plain)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%s%.30s", figure.certainty == FIGURE_ESTIMATE ? "~" : "",
             plain.text);
    return out;
}

struct short_text field_format(const struct field *field, struct figure figure, bool tight)
{
    struct short_text out;

    if (figure.certainty == FIGURE_UNKNOWN)
        return (struct short_text){"-"};
    if (field->kind == FIELD_RATE || field->kind == FIELD_TREND)
        return marked(figure, field_brief(figure.value));
    if (field->kind == FIELD_COVERAGE ||
        (field->kind == FIELD_SHARE && (figure.certainty == FIGURE_EXACT || figure.value < 0.0995)))
        return marked(figure, field_percent(figure.value));
    if (field->kind == FIELD_SHARE) {
        snprintf(out.text, sizeof out.text, "~%.0f%%", 100 * figure.value);
        return out;
    }
    if (field->kind == FIELD_PART) {
        snprintf(out.text, sizeof out.text, "%.0f%%", 100 * figure.value);
        return out;
    }
    if (field->column.unit == UNIT_COUNT &&
        figure.value >= (figure.certainty == FIGURE_ESTIMATE ? 1e5
                         : tight                             ? 1e6
                                                             : 1e7))
        return marked(figure, field_brief(figure.value));

    out = column_format(field->column.unit, figure, false);
    char *space = tight ? strchr(out.text, ' ') : NULL;
    if (space)
        memmove(space, space + 1, strlen(space));
    return out;
}

struct short_text field_id(uint32_t id)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%u", id);
    return out;
}
