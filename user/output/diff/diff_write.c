#include "output/diff/diff_write.h"

#include "output/diff/diff_tree_table.h"
#include "output/table/stacks_json.h"
#include "output/warnings_json.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#define NAME_WIDTH 22
#define FIGURE_WIDTH 13

enum status {
    STATUS_CHANGED,
    STATUS_NEW,
    STATUS_VANISHED,
    STATUS_UNCHANGED,
    STATUS_COUNT,
};

static const char *const status_names[STATUS_COUNT] = {"changed", "new", "vanished", "unchanged"};

static bool is_main(enum column_id id)
{
    return id == COLUMN_CALLS || id == COLUMN_TOTAL || id == COLUMN_MEAN || id == COLUMN_P50 ||
           id == COLUMN_P99;
}

/* Parts of the time have no spread to be tested by, and a small one swings widely by chance. They
 * are worth a line when they moved enough to show in the total, and never decide the status. */
static bool is_part(enum column_id id)
{
    return id == COLUMN_SELF || (id >= COLUMN_CPU && id <= COLUMN_PROBE_COST);
}

static bool is_news(const struct diff *diff, const struct diff_scope *scope, enum column_id id,
                    const struct change *change)
{
    if (change->verdict < VERDICT_UNTESTED || id == COLUMN_MIN)
        return false;
    return !is_part(id) ||
           fabs(change->figures[DIFF_AFTER].value - change->figures[DIFF_BEFORE].value) >=
               diff->noise * (double)scope->rows[DIFF_BEFORE]->total.wall_ns;
}

static enum status status_of(const struct diff *diff, const struct diff_scope *scope)
{
    if (!scope->rows[DIFF_BEFORE] || !scope->rows[DIFF_AFTER])
        return scope->rows[DIFF_AFTER] ? STATUS_NEW : STATUS_VANISHED;
    vec_each (column, &diff->columns) {
        struct change change = diff_change(diff, scope, column, diff->noise);
        enum column_id id = column->sides[DIFF_AFTER].id;

        if (!is_part(id) && is_news(diff, scope, id, &change))
            return STATUS_CHANGED;
    }
    return STATUS_UNCHANGED;
}

/* µ is two bytes wide and one column. */
static void write_figure(FILE *out, enum column_unit unit, struct figure figure)
{
    struct short_text text = column_format(unit, figure, false);

    fprintf(out, " %*s", FIGURE_WIDTH + (strstr(text.text, "µ") != NULL), text.text);
}

static void write_figures(FILE *out, const struct diff *diff, const struct diff_scope *scope,
                          bool all)
{
    fprintf(out, "\n%s\n", scope->title);
    vec_each (column, &diff->columns) {
        const struct column *own = &column->sides[DIFF_AFTER];
        struct change change = diff_change(diff, scope, column, diff->noise);

        if (!all && !is_main(own->id) && own->id < COLUMN_FIXED_COUNT &&
            !is_news(diff, scope, own->id, &change))
            continue;
        fprintf(out, "  %-*s", NAME_WIDTH, own->name);
        write_figure(out, own->unit, change.figures[DIFF_BEFORE]);
        write_figure(out, own->unit, change.figures[DIFF_AFTER]);
        if (change.verdict > VERDICT_SAME)
            fprintf(out, " %9s  %s", diff_format_share(change.share).text,
                    diff_verdict_name(change.verdict));
        if (change.verdict == VERDICT_UNSURE)
            fprintf(out, ": needs %s calls", text_count(change.calls_needed).text);
        fputc('\n', out);
    }
}

static void write_brief(FILE *out, const struct diff *diff, const struct diff_scope *scope)
{
    static const enum column_id shown[] = {COLUMN_CALLS, COLUMN_TOTAL, COLUMN_P50, COLUMN_P99};
    enum diff_side side = scope->rows[DIFF_AFTER] ? DIFF_AFTER : DIFF_BEFORE;

    for (size_t i = 0; i < ARRAY_LEN(shown); i++) {
        const struct diff_column *column = &diff->columns.items[shown[i]];

        write_figure(out, column->sides[side].unit,
                     diff_change(diff, scope, column, diff->noise).figures[side]);
    }
    fprintf(out, "  %s\n", scope->title);
}

static void write_section(FILE *out, const struct diff *diff, enum status status, bool all)
{
    static const char *const titles[STATUS_COUNT] = {"Changed", "New", "Vanished",
                                                     "No change beyond noise"};
    bool in_full = all || status == STATUS_CHANGED, first = true;

    vec_each (scope, &diff->scopes) {
        if (status_of(diff, scope) != status)
            continue;
        if (first && in_full)
            fprintf(out, "\n%-*s %*s %*s %9s\n", NAME_WIDTH + 2, titles[status], FIGURE_WIDTH,
                    "before", FIGURE_WIDTH, "after", "change");
        else if (first)
            fprintf(out, "\n%s\n %*s %*s %*s %*s  scope\n", titles[status], FIGURE_WIDTH, "calls",
                    FIGURE_WIDTH, "total", FIGURE_WIDTH, "p50", FIGURE_WIDTH, "p99");
        first = false;
        if (in_full)
            write_figures(out, diff, scope, all);
        else
            write_brief(out, diff, scope);
    }
}

void diff_write_table(FILE *out, const struct diff *diff, bool all)
{
    for (int side = 0; side < DIFF_SIDES; side++) {
        const struct profile *profile = diff->profiles[side];
        bool sampled_only = profile_stacks(profile) && !profile->events;

        fprintf(out, "%-7s %s: %s, %s, %s%s\n", side == DIFF_BEFORE ? "before" : "after",
                diff->files[side], profile->run.target ? profile->run.target : "-",
                text_duration((double)profile->duration_ns).text,
                sampled_only ? "stacks" : text_count(profile->events).text,
                sampled_only ? "" : " events");
    }
    for (int status = 0; status < STATUS_COUNT; status++)
        write_section(out, diff, status, all);

    AUTO(diff_tree_free) struct diff_tree tree = {0};
    if (diff_tree_build(&tree, diff))
        diff_tree_write_table(out, &tree, all);
    else if (!diff->scopes.count)
        fputs("\nNeither recording holds a call.\n", out);
}

static json_t *json_figure(enum column_unit unit, struct figure figure)
{
    if (figure.certainty == FIGURE_UNKNOWN)
        return json_null();
    if ((unit == UNIT_COUNT || unit == UNIT_NS) && figure.value < 0x1p63)
        return json_integer(llround(figure.value));
    return json_real(figure.value);
}

static json_t *json_names(const struct diff_scope *scope)
{
    const struct row *row = scope->rows[scope->rows[DIFF_AFTER] ? DIFF_AFTER : DIFF_BEFORE];

    return json_pack("{ss ss? ss? ss}", "name", row->name, "category", row->category, "group",
                     row->group, "kind", scope_kind_name(row->kind));
}

static json_t *json_change(enum column_unit unit, struct change change)
{
    struct figure before = change.figures[DIFF_BEFORE], after = change.figures[DIFF_AFTER];
    json_t *figure = json_pack("{so so so ss}", "before", json_figure(unit, before), "after",
                               json_figure(unit, after), "change",
                               isfinite(change.share) ? json_real(change.share) : json_null(),
                               "verdict", diff_verdict_name(change.verdict));

    if (before.certainty == FIGURE_ESTIMATE || after.certainty == FIGURE_ESTIMATE)
        json_object_set_new(figure, "estimated", json_true());
    if (change.calls_needed)
        json_object_set_new(figure, "calls_needed", json_integer((json_int_t)change.calls_needed));
    return figure;
}

static json_t *json_node(const struct diff_node *node, int depth)
{
    static const char *const fields[TIME_KIND_COUNT] = {"cpu_ns", "runqueue_ns", "blocked_ns",
                                                        "idle_ns"};
    json_t *object = json_pack("{ss?}", "name", node->name), *children = json_array();

    for (int kind = 0; kind < TIME_KIND_COUNT; kind++)
        json_object_set_new(object, fields[kind], json_change(UNIT_NS, node->changes[kind]));
    for (size_t i = 0; i < node->children.count && depth < STACKS_JSON_MOST_DEPTH; i++)
        json_array_append_new(children, json_node(&node->children.items[i], depth + 1));
    json_object_set_new(object, "children", children);
    return object;
}

static json_t *json_scope(const struct diff *diff, const struct diff_scope *scope)
{
    json_t *object = json_names(scope), *counters = json_object(), *metrics = json_object();

    json_object_set_new(object, "status", json_string(status_names[status_of(diff, scope)]));
    vec_each (column, &diff->columns) {
        const struct column *own = &column->sides[DIFF_AFTER];
        struct change change = diff_change(diff, scope, column, diff->noise);

        json_object_set_new(own->id == COLUMN_COUNTER  ? counters
                            : own->id == COLUMN_METRIC ? metrics
                                                       : object,
                            own->field, json_change(own->unit, change));
    }
    json_object_set_new(object, "counters", counters);
    json_object_set_new(object, "metrics", metrics);
    return object;
}

static json_t *json_side(const struct diff *diff, enum diff_side side)
{
    const struct profile *profile = diff->profiles[side];

    return json_pack("{ss ss? sI sI}", "file", diff->files[side], "host", profile->run.host,
                     "duration_ns", (json_int_t)profile->duration_ns, "lost_events",
                     (json_int_t)profile->lost_events);
}

void diff_write_json(FILE *out, const struct diff *diff)
{
    json_t *scopes = json_array(), *failures = json_array(), *warnings = json_array();

    vec_each (scope, &diff->scopes)
        json_array_append_new(scopes, json_scope(diff, scope));
    vec_each (failure, &diff->failures) {
        json_t *object = json_names(failure->scope);
        AUTO_FREE char *rule = text_clean(failure->rule);

        json_object_set_new(object, "rule", json_string(rule));
        json_object_set_new(object, "reason", json_string(failure->reason));
        json_array_append_new(failures, object);
    }
    vec_each (warning, &diff->warnings)
        json_array_append_new(warnings, json_string(warning->text));

    json_auto_t *report = json_pack(
        "{si so so so so so}", "schema", 1, "before", json_side(diff, DIFF_BEFORE), "after",
        json_side(diff, DIFF_AFTER), "scopes", scopes, "failures", failures, "warnings", warnings);
    AUTO(diff_tree_free) struct diff_tree tree = {0};
    json_object_set_new(report, "diagnostics", warnings_json_array(&diff->warnings));
    json_object_set_new(report, "stack_tree",
                        diff_tree_build(&tree, diff) ? json_node(&tree.root, 0) : json_null());
    json_dumpf(report, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
}
