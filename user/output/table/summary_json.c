/* docs/json.md describes every field. Fields are only ever added. */
#include "output/table/summary.h"

#include "base/macros.h"
#include "output/bins.h"
#include "output/column.h"
#include "output/table/stacks_json.h"
#include "output/warnings_json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SCHEMA 1

static void put_known(struct json_stream *json, const char *key, bool known, uint64_t count)
{
    if (known)
        json_stream_count(json, key, count);
    else
        json_stream_value(json, key, NULL);
}

static void open_named(struct json_stream *json, const char *name, const char *category,
                       const char *group)
{
    json_stream_open(json, NULL, '{');
    json_stream_text(json, "name", name);
    json_stream_text(json, "category", category);
    json_stream_text(json, "group", group);
}

/* What a JSON number cannot hold is a string. */
static json_t *make_argument(struct arg arg)
{
    switch (arg.type) {
    case ARG_SIGNED:
        return json_integer(arg.i);
    case ARG_UNSIGNED:
        return arg.u <= INT64_MAX ? json_integer(arg.i) : json_sprintf("%" PRIu64, arg.u);
    case ARG_POINTER:
        return json_sprintf("0x%" PRIx64, arg.u);
    case ARG_DOUBLE:
        return isfinite(arg.d) ? json_real(arg.d) : json_sprintf("%g", arg.d);
    case ARG_STRING:
        return json_string(arg.text);
    default:
        return NULL;
    }
}

static void put_thread(struct json_stream *json, const struct row *row, enum profile_split split)
{
    if (split == SPLIT_NONE)
        return;
    put_known(json, "pid", row->pid, row->pid);
    if (split == SPLIT_THREAD)
        put_known(json, "tid", row->tid, row->tid);
    json_stream_text(json, split == SPLIT_THREAD ? "thread" : "process", row->thread_name);
}

static void put_figure(struct json_stream *json, struct column column,
                       const struct profile *profile, const struct row *row)
{
    struct figure figure = column_figure(&column, profile, row);

    if (figure.certainty == FIGURE_UNKNOWN)
        json_stream_value(json, column.field, NULL);
    else if (column.unit == UNIT_COUNT)
        json_stream_count(json, column.field, column_round(figure.value));
    else
        json_stream_value(json, column.field, json_real(figure.value));
}

static void put_if_estimate(struct json_stream *json, struct column column,
                            const struct profile *profile, const struct row *row)
{
    if (column_figure(&column, profile, row).certainty == FIGURE_ESTIMATE)
        json_stream_text(json, NULL, column.field);
}

static void put_counters(struct json_stream *json, const struct profile *profile,
                         const struct row *row)
{
    for (int self = 0; self < 2; self++) {
        json_stream_open(json, self ? "self_counters" : "counters", '{');
        for (uint32_t i = 0; i < profile->run.counter_count; i++)
            put_figure(json, column_counter(profile, i, self), profile, row);
        json_stream_close(json, '}');
    }
    json_stream_open(json, "metrics", '{');
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        put_figure(json, column_metric(i), profile, row);
    json_stream_close(json, '}');

    json_stream_open(json, "estimated", '[');
    for (enum column_id id = COLUMN_MIN; id <= COLUMN_P999; id++)
        put_if_estimate(json, fixed_columns[id], profile, row);
    for (uint32_t i = 0; i < profile->run.counter_count; i++)
        put_if_estimate(json, column_counter(profile, i, false), profile, row);
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        put_if_estimate(json, column_metric(i), profile, row);
    json_stream_close(json, ']');
    put_figure(json, coverage_column, profile, row);
}

/* Of a marker's values with one key, the last counts. */
static void put_arguments(struct json_stream *json, const struct slow_call *call)
{
    json_stream_open(json, "args", '{');
    for (uint32_t i = 0; i < call->arg_count; i++) {
        bool repeated = false;

        for (uint32_t k = i + 1; k < call->arg_count; k++)
            repeated |= strcmp(call->arg_names[k], call->arg_names[i]) == 0;
        if (!repeated)
            json_stream_value(json, call->arg_names[i], make_argument(call->args[i]));
    }
    json_stream_close(json, '}');
}

static void put_slowest(struct json_stream *json, const struct profile *profile,
                        const struct row *row)
{
    json_stream_open(json, "slowest", '[');
    for (const struct slow_call *call = row->slowest; call < row->slowest + row->slowest_count;
         call++) {
        json_stream_open(json, NULL, '{');
        json_stream_count(json, "duration_ns", call->duration_ns);
        json_stream_value(json, "begin_ns",
                          json_integer((json_int_t)(call->begin_ns - profile->start_ns)));
        json_stream_count(json, "pid", call->pid);
        json_stream_count(json, "tid", call->tid);
        stacks_json_put_call(json, profile, row, call);
        put_arguments(json, call);
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
}

static void put_hot(struct json_stream *json, const struct hot_function *hot, size_t count)
{
    AUTO_FREE struct hot_function *sorted = column_sort_hot(hot, count);

    json_stream_open(json, "hot", '[');
    for (size_t i = 0; i < count; i++)
        json_stream_value(json, NULL,
                          json_pack("{ss sI}", "function", sorted[i].name, "samples",
                                    (json_int_t)min_u64(sorted[i].samples, INT64_MAX)));
    json_stream_close(json, ']');
}

static void put_histogram(struct json_stream *json, const struct row *row)
{
    struct bins bins = bins_of(&row->durations);

    json_stream_open(json, "histogram", '[');
    vec_each (bin, &bins) {
        json_stream_open(json, NULL, '{');
        json_stream_count(json, "from_ns", bin->from_ns);
        json_stream_count(json, "to_ns", bin->to_ns);
        json_stream_count(json, "calls", bin->calls);
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
    vec_free(&bins);
}

static void put_scope(struct json_stream *json, const struct profile *profile,
                      const struct row *row, const struct view *view)
{
    open_named(json, row->name, row->category, row->group);
    json_stream_text(json, "kind", scope_kind_name(row->kind));
    json_stream_text(json, "probe", row_probe_name(profile, row));
    put_thread(json, row, view->split);
    for (enum column_id id = 0; id < COLUMN_FIXED_COUNT; id++) {
        uint64_t value = 0;
        bool known = column_integer(id, profile, row, &value);

        put_known(json, fixed_columns[id].field, known, value);
    }
    json_stream_value(json, "distorted",
                      profile->costs_known ? json_boolean(row_is_distorted(row)) : NULL);
    json_stream_value(json, "mostly_probes",
                      profile->costs_known ? json_boolean(row_is_mostly_probes(row)) : NULL);
    put_counters(json, profile, row);
    put_slowest(json, profile, row);
    put_hot(json, row->hot.items, row->hot.count);
    if (view->histogram)
        put_histogram(json, row);
    json_stream_text(json, "file", row->source_file);
    put_known(json, "line", row->source_line, row->source_line);
    json_stream_text(json, "note", row->note);
    json_stream_close(json, '}');
}

static void put_nodes(struct json_stream *json, const char *key, const struct node *parent,
                      const struct view *view)
{
    AUTO_FREE const struct node **children = column_sort_children(parent);

    json_stream_open(json, key, '[');
    for (size_t i = 0; children[i]; i++) {
        const struct node *node = children[i];

        open_named(json, node->row->name, node->row->category, node->row->group);
        put_thread(json, node->row, view->split);
        json_stream_count(json, "calls", node->calls);
        json_stream_count(json, "total_ns", node->total.wall_ns);
        json_stream_count(json, "self_ns", node->self.wall_ns);
        put_nodes(json, "children", node, view);
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
}

static void put_points(struct json_stream *json, struct point_row *const *points, size_t count,
                       bool values)
{
    json_stream_open(json, values ? "values" : "instants", '[');
    for (size_t i = 0; i < count; i++) {
        const struct point_row *point = points[i];

        open_named(json, point->name, point->category, point->group);
        json_stream_count(json, "count", point->count);
        if (values) {
            json_stream_value(json, "min", make_argument(point->min));
            json_stream_value(json, "max", make_argument(point->max));
            json_stream_value(json, "last", make_argument(point->last));
        }
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
}

static void put_open_calls(struct json_stream *json, const struct profile *profile)
{
    json_stream_open(json, "open_calls", '[');
    for (uint32_t i = 0; i < profile->open_call_count; i++) {
        const struct open_call *call = &profile->open_calls[i];

        open_named(json, call->row->name, call->row->category, call->row->group);
        json_stream_count(json, "age_ns", call->age_ns);
        json_stream_count(json, "pid", call->pid);
        json_stream_count(json, "tid", call->tid);
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
}

static void put_messages(struct json_stream *json, const struct profile *profile)
{
    json_stream_open(json, "skipped", '[');
    vec_each (skip, &profile->skipped)
        json_stream_value(json, NULL,
                          json_pack("{ss? ss? ss?}", "name", skip->name, "reason", skip->reason,
                                    "code", diagnostic_name(skip->code)));
    json_stream_close(json, ']');

    json_stream_open(json, "warnings", '[');
    vec_each (warning, &profile->warnings)
        json_stream_text(json, NULL, *warning);
    json_stream_close(json, ']');

    json_stream_open(json, "diagnostics", '[');
    for (size_t i = 0; i < profile->warnings.count; i++)
        json_stream_value(
            json, NULL,
            warnings_json_entry(profile->warning_codes.items[i], profile->warnings.items[i]));
    json_stream_close(json, ']');
}

void summary_write_json(FILE *out, const struct profile *profile, const struct view *view)
{
    AUTO_FREE const struct row **rows = column_sort_rows(profile, view->sort);
    struct json_stream *json = &(struct json_stream){.out = out};

    json_stream_open(json, NULL, '{');
    json_stream_count(json, "schema", SCHEMA);
    json_stream_text(json, "target", profile->run.target);
    json_stream_count(json, "duration_ns", profile->duration_ns);
    json_stream_count(json, "events", profile->events);
    json_stream_count(json, "lost_events", profile->lost_events);

    json_stream_open(json, "scopes", '[');
    for (size_t i = 0; i < profile->rows.count; i++)
        put_scope(json, profile, rows[i], view);
    json_stream_close(json, ']');
    put_nodes(json, "tree", profile->root, view);
    put_points(json, profile->instants.items, profile->instants.count, false);
    put_points(json, profile->values.items, profile->values.count, true);
    put_open_calls(json, profile);
    put_hot(json, profile->hot.items, profile->hot.count);
    put_messages(json, profile);
    stacks_json_put(json, profile, view);
    json_stream_close(json, '}');
}
