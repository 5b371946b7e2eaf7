/* The page is the files of page/, with the profile among them as JSON. */
#include "output/tree/html.h"

#include "output/column.h"
#include "output/tree/html_parts.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/tree.h"

#include <inttypes.h>
#include <math.h>

#define BARS_PER_DOUBLING 4
#define HOT_SHOWN 20

static const unsigned char page_html[] = {
#include "page.html.inc"
    0};
static const unsigned char page_css[] = {
#include "page.css.inc"
    0};
static const unsigned char page_js[] = {
#include "page.js.inc"
    0};

struct columns {
    struct column *items; /* a VEC */
    size_t count, capacity;
};

/* As text, because the script's numbers do not hold 64 bits. */
static json_t *arg_text(const struct arg *arg)
{
    switch (arg->type) {
    case ARG_SIGNED:
        return json_sprintf("%" PRId64, arg->i);
    case ARG_UNSIGNED:
        return json_sprintf("%" PRIu64, arg->u);
    case ARG_POINTER:
        return json_sprintf("0x%" PRIx64, arg->u);
    case ARG_DOUBLE:
        return json_sprintf("%g", arg->d);
    case ARG_STRING:
        return json_string(arg->text);
    default:
        return json_string("-");
    }
}

static json_t *slowest_of(const struct profile *profile, const struct row *row)
{
    json_t *list = json_array();

    for (const struct slow_call *slow = row->slowest; slow < row->slowest + row->slowest_count;
         slow++) {
        json_t *args = json_array();

        for (uint32_t i = 0; i < slow->arg_count; i++)
            json_array_append_new(args,
                                  json_pack("[so]", slow->arg_names[i], arg_text(&slow->args[i])));
        char *why = profile_stacks(profile) ? findings_explain_call(profile, row, slow) : NULL;
        json_array_append_new(list,
                              json_pack("{sf sf sI sI so so}", "ns", (double)slow->duration_ns,
                                        "at", (double)slow->begin_ns - (double)profile->start_ns,
                                        "pid", (json_int_t)slow->pid, "tid", (json_int_t)slow->tid,
                                        "args", args, "why", page_string(why)));
    }
    return list;
}

static json_t *bars_of(const struct histogram *histogram)
{
    uint64_t counts[64 * BARS_PER_DOUBLING + 1] = {0};
    json_t *bars = json_array();

    for (uint32_t i = 0; i < histogram->bucket_count; i++) {
        double ns = fmax(1, (double)histogram_bucket_ns(histogram, i));

        counts[(size_t)(log2(ns) * BARS_PER_DOUBLING)] += histogram->buckets[i];
    }
    for (size_t i = 0; i < ARRAY_LEN(counts); i++)
        if (counts[i])
            json_array_append_new(bars, json_pack("[iI]", (int)i, (json_int_t)counts[i]));
    return bars;
}

static json_t *hot_of(const struct row *row)
{
    AUTO_FREE struct hot_function *hot = column_sort_hot(row->hot.items, row->hot.count);
    json_t *list = json_array();
    double all = 0;

    for (size_t i = 0; i < row->hot.count; i++)
        all += (double)hot[i].samples;
    for (size_t i = 0; i < row->hot.count && i < HOT_SHOWN; i++)
        json_array_append_new(list, json_pack("[sIf]", hot[i].name, (json_int_t)hot[i].samples,
                                              (double)hot[i].samples / all));
    return list;
}

static json_t *row_of(const struct page *page, const struct columns *columns, const struct row *row)
{
    json_t *values = json_array(), *texts = json_array();

    vec_each (column, columns) {
        struct figure figure = column_figure(column, page->profile, row);

        json_array_append_new(values, figure.certainty ? json_real(figure.value) : json_null());
        json_array_append_new(texts, json_string(column_format(column->unit, figure, false).text));
    }
    return json_pack(
        "{ss sf so so ss ss? ss? si ss? sb so so so so so}", "name", row->name, "coverage",
        row_coverage(page->profile, row), "title", page_string(profile_title(page->profile, row)),
        "owner", page_string(profile_owner(row)), "kind", scope_kind_name(row->kind), "category",
        row->category, "file", row->source_file, "line", (int)row->source_line, "note", row->note,
        "distorted", row_is_distorted(row), "values", values, "texts", texts, "bars",
        bars_of(&row->durations), "slowest", slowest_of(page->profile, row), "hot", hot_of(row));
}

static void write_children(const struct page *page, const struct node *parent)
{
    fputc('[', page->out);
    for (size_t i = 0; i < parent->children.count; i++) {
        const struct node *node = parent->children.items[i];
        const struct measures *self = &node->self;
        bool cpu_known = row_cpu_ns(node->row).certainty != FIGURE_UNKNOWN;

        fprintf(page->out, "%s[%ld,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", i ? "," : "",
                page_row_index(page, node->row), node->calls, node->total.wall_ns, self->wall_ns,
                cpu_known ? self->wall_ns - self->runqueue_ns - self->blocked_ns : 0);
        write_children(page, node);
        fputc(']', page->out);
    }
    fputc(']', page->out);
}

static json_t *point_of(const struct point_row *point)
{
    return json_pack("{ss ss? ss? sI so so so}", "name", point->name, "category", point->category,
                     "group", point->group, "count", (json_int_t)point->count, "min",
                     arg_text(&point->min), "max", arg_text(&point->max), "last",
                     arg_text(&point->last));
}

static json_t *heading_of(const struct page *page, const struct columns *columns)
{
    const struct profile *profile = page->profile;
    json_t *names = json_array(), *warnings = json_array(), *skipped = json_array();
    json_t *instants = json_array(), *values = json_array();

    vec_each (column, columns)
        json_array_append_new(names, json_string(column->name));
    vec_each (warning, &profile->warnings)
        json_array_append_new(warnings, json_string(*warning));
    vec_each (skip, &profile->skipped)
        json_array_append_new(skipped, json_pack("[s?s?]", skip->name, skip->reason));
    vec_each (point, &profile->instants)
        json_array_append_new(instants, point_of(*point));
    vec_each (point, &profile->values)
        json_array_append_new(values, point_of(*point));
    return json_pack("{ss? ss? ss? ss? sf sf sf sf si so so so so so}", "target",
                     profile->run.target, "host", profile->run.host, "kernel", profile->run.kernel,
                     "command", profile->run.command_line, "epochNs", (double)profile->run.epoch_ns,
                     "durationNs", (double)profile->duration_ns, "events", (double)profile->events,
                     "lost", (double)profile->lost_events, "barsPerDoubling", BARS_PER_DOUBLING,
                     "columns", names, "warnings", warnings, "skipped", skipped, "instants",
                     instants, "values", values);
}

void html_write(FILE *out, const struct profile *profile, const struct view *view)
{
    struct page page = {.profile = profile, .view = view, .out = out};
    struct columns columns = {0};

    for (size_t i = 0; i < COLUMN_FIXED_COUNT; i++)
        vec_push(&columns, fixed_columns[i]);
    for (uint32_t i = 0; i < profile->run.counter_count; i++)
        vec_push(&columns, column_counter(profile, i, false));
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        if (profile_has_metric(profile, i))
            vec_push(&columns, column_metric(i));

    fprintf(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n%s</style>\n%s",
        (const char *)page_css, (const char *)page_html);
    page_write_json(&page, "<script type=\"application/json\" id=\"data\">{\"run\":",
                    heading_of(&page, &columns));
    fputs(",\"rows\":[", out);
    for (size_t i = 0; i < profile->rows.count; i++) {
        page_write_json(&page, i ? ",\n" : "\n", row_of(&page, &columns, profile->rows.items[i]));
        map_put(&page.row_numbers, (uintptr_t)profile->rows.items[i], 0, (void *)(i + 1));
    }
    fputs("],\n\"tree\":", out);
    write_children(&page, profile->root);
    fputs(",\n\"stacks\":", out);
    page_write_stacks(&page);
    fprintf(out, "}</script>\n<script>\n%s</script>\n</html>\n", (const char *)page_js);
    vec_free(&columns);
    map_free(&page.row_numbers);
}
