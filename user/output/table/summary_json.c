/* docs/json.md describes every field. Fields are only ever added. */
#include "output/table/summary.h"

#include "output/bins.h"
#include "output/column.h"
#include "output/table/stacks_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#define SCHEMA 1

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value ? value : json_null());
}

static void put_text(json_t *object, const char *key, const char *text)
{
    put(object, key, json_string(text));
}

static void put_count(json_t *object, const char *key, uint64_t count)
{
    put(object, key, json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count));
}

static json_t *put_array(json_t *object, const char *key)
{
    json_t *array = json_array();

    put(object, key, array);
    return array;
}

static json_t *put_object(json_t *object, const char *key)
{
    json_t *inner = json_object();

    put(object, key, inner);
    return inner;
}

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();

    json_array_append_new(array, object);
    return object;
}

static json_t *append_named(json_t *array, const char *name, const char *category,
                            const char *group)
{
    json_t *object = append_object(array);

    put_text(object, "name", name);
    put_text(object, "category", category);
    put_text(object, "group", group);
    return object;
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

static void put_thread(json_t *object, const struct row *row, enum profile_split split)
{
    if (split == SPLIT_NONE)
        return;
    put(object, "pid", row->pid ? json_integer(row->pid) : NULL);
    if (split == SPLIT_THREAD)
        put(object, "tid", row->tid ? json_integer(row->tid) : NULL);
    put_text(object, split == SPLIT_THREAD ? "thread" : "process", row->thread_name);
}

static void put_figure(json_t *object, struct column column, const struct profile *profile,
                       const struct row *row, json_t *estimated)
{
    struct figure figure = column_figure(&column, profile, row);

    if (figure.certainty == FIGURE_UNKNOWN)
        put(object, column.field, NULL);
    else if (column.unit == UNIT_COUNT)
        put_count(object, column.field, column_round(figure.value));
    else
        put(object, column.field, json_real(figure.value));
    if (figure.certainty == FIGURE_ESTIMATE && estimated)
        json_array_append_new(estimated, json_string(column.field));
}

static void put_counters(json_t *scope, const struct profile *profile, const struct row *row)
{
    json_t *total = put_object(scope, "counters"), *self = put_object(scope, "self_counters");
    json_t *metrics = put_object(scope, "metrics"), *estimated = put_array(scope, "estimated");

    for (enum column_id id = COLUMN_MIN; id <= COLUMN_P999; id++)
        if (column_figure(&fixed_columns[id], profile, row).certainty == FIGURE_ESTIMATE)
            json_array_append_new(estimated, json_string(fixed_columns[id].field));
    put_figure(scope, coverage_column, profile, row, NULL);
    for (uint32_t i = 0; i < profile->run.counter_count; i++) {
        put_figure(total, column_counter(profile, i, false), profile, row, estimated);
        put_figure(self, column_counter(profile, i, true), profile, row, NULL);
    }
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        put_figure(metrics, column_metric(i), profile, row, estimated);
}

static void put_slowest(json_t *scope, const struct profile *profile, const struct row *row)
{
    json_t *array = put_array(scope, "slowest");

    for (const struct slow_call *call = row->slowest; call < row->slowest + row->slowest_count;
         call++) {
        json_t *object = append_object(array);

        put_count(object, "duration_ns", call->duration_ns);
        put(object, "begin_ns", json_integer((json_int_t)(call->begin_ns - profile->start_ns)));
        put_count(object, "pid", call->pid);
        put_count(object, "tid", call->tid);

        stacks_json_add_call(object, profile, row, call);

        json_t *args = put_object(object, "args");
        for (uint32_t i = 0; i < call->arg_count; i++)
            put(args, call->arg_names[i], make_argument(call->args[i]));
    }
}

static void put_hot(json_t *parent, const struct hot_function *hot, size_t count)
{
    AUTO_FREE struct hot_function *sorted = column_sort_hot(hot, count);
    json_t *array = put_array(parent, "hot");

    for (size_t i = 0; i < count; i++) {
        json_t *object = append_object(array);

        put_text(object, "function", sorted[i].name);
        put_count(object, "samples", sorted[i].samples);
    }
}

static void put_histogram(json_t *scope, const struct row *row)
{
    struct bins bins = bins_of(&row->durations);
    json_t *array = put_array(scope, "histogram");

    vec_each (bin, &bins) {
        json_t *object = append_object(array);

        put_count(object, "from_ns", bin->from_ns);
        put_count(object, "to_ns", bin->to_ns);
        put_count(object, "calls", bin->calls);
    }
    vec_free(&bins);
}

static void append_scope(json_t *array, const struct profile *profile, const struct row *row,
                         const struct view *view)
{
    json_t *scope = append_named(array, row->name, row->category, row->group);

    put_text(scope, "kind", scope_kind_name(row->kind));
    put_thread(scope, row, view->split);
    for (enum column_id id = 0; id < COLUMN_FIXED_COUNT; id++) {
        uint64_t value;

        if (column_integer(id, profile, row, &value))
            put_count(scope, fixed_columns[id].field, value);
        else
            put(scope, fixed_columns[id].field, NULL);
    }
    put(scope, "distorted", profile->costs_known ? json_boolean(row_is_distorted(row)) : NULL);
    put_counters(scope, profile, row);
    put_slowest(scope, profile, row);
    put_hot(scope, row->hot.items, row->hot.count);
    if (view->histogram)
        put_histogram(scope, row);
    put_text(scope, "file", row->source_file);
    put(scope, "line", row->source_line ? json_integer(row->source_line) : NULL);
    put_text(scope, "note", row->note);
}

static void append_nodes(json_t *array, const struct node *parent, const struct view *view)
{
    AUTO_FREE const struct node **children = column_sort_children(parent);

    for (size_t i = 0; children[i]; i++) {
        const struct node *node = children[i];
        json_t *object =
            append_named(array, node->row->name, node->row->category, node->row->group);

        put_thread(object, node->row, view->split);
        put_count(object, "calls", node->calls);
        put_count(object, "total_ns", node->total.wall_ns);
        put_count(object, "self_ns", node->self.wall_ns);
        append_nodes(put_array(object, "children"), node, view);
    }
}

static void append_points(json_t *array, struct point_row *const *points, size_t count, bool values)
{
    for (size_t i = 0; i < count; i++) {
        const struct point_row *point = points[i];
        json_t *object = append_named(array, point->name, point->category, point->group);

        put_count(object, "count", point->count);
        if (values) {
            put(object, "min", make_argument(point->min));
            put(object, "max", make_argument(point->max));
            put(object, "last", make_argument(point->last));
        }
    }
}

static void put_open_calls(json_t *root, const struct profile *profile)
{
    json_t *array = put_array(root, "open_calls");

    for (uint32_t i = 0; i < profile->open_call_count; i++) {
        const struct open_call *call = &profile->open_calls[i];
        json_t *object =
            append_named(array, call->row->name, call->row->category, call->row->group);

        put_count(object, "age_ns", call->age_ns);
        put_count(object, "pid", call->pid);
        put_count(object, "tid", call->tid);
    }
}

static void put_diagnostics(json_t *root, const struct profile *profile)
{
    json_t *array = put_array(root, "diagnostics");

    for (size_t i = 0; i < profile->warnings.count; i++) {
        json_t *object = append_object(array);

        put_text(object, "code", diagnostic_name(profile->warning_codes.items[i]));
        put_text(object, "text", profile->warnings.items[i]);
    }
}

void summary_write_json(FILE *out, const struct profile *profile, const struct view *view)
{
    AUTO_FREE const struct row **rows = column_sort_rows(profile, view->sort);
    json_auto_t *root = json_object();

    put_count(root, "schema", SCHEMA);
    put_text(root, "target", profile->run.target);
    put_count(root, "duration_ns", profile->duration_ns);
    put_count(root, "events", profile->events);
    put_count(root, "lost_events", profile->lost_events);

    json_t *scopes = put_array(root, "scopes");
    for (size_t i = 0; i < profile->rows.count; i++)
        append_scope(scopes, profile, rows[i], view);
    append_nodes(put_array(root, "tree"), profile->root, view);
    append_points(put_array(root, "instants"), profile->instants.items, profile->instants.count,
                  false);
    append_points(put_array(root, "values"), profile->values.items, profile->values.count, true);
    put_open_calls(root, profile);
    put_hot(root, profile->hot.items, profile->hot.count);

    json_t *skipped = put_array(root, "skipped"), *warnings = put_array(root, "warnings");
    vec_each (skip, &profile->skipped) {
        json_t *object = append_object(skipped);

        put_text(object, "name", skip->name);
        put_text(object, "reason", skip->reason);
        put_text(object, "code", diagnostic_name(skip->code));
    }
    vec_each (warning, &profile->warnings)
        json_array_append_new(warnings, json_string(*warning));
    put_diagnostics(root, profile);

    stacks_json_write(root, profile, view, out);
}
