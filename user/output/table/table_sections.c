#include "output/table/table_sections.h"

#include "output/bins.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MOST_DETAILED 10 /* rows whose slowest calls and hot functions are shown */
#define MOST_HOT 5
#define MOST_OPEN 5
#define SLOWEST_WITH_ARGUMENTS 3
#define MOST_INDENTED 24 /* deeper levels of the tree are numbered instead */
#define SHARE_BAR 12
#define HISTOGRAM_BAR 40

char *sections_name(const char *name, const char *category, const char *group)
{
    bool categorised = category && *category;

    return mem_printf("%s%s%s%s%s%s", categorised ? category : "", categorised ? ":" : "", name,
                      group ? " [" : "", group ? group : "", group ? "]" : "");
}

char *sections_row_name(const struct table_sections *sections, const struct row *row)
{
    enum profile_split split = sections->view->split;
    AUTO_FREE char *name = sections_name(row->name, row->category, row->group);

    if (split == SPLIT_NONE)
        return mem_strdup(name);
    if (!row->pid && !row->tid)
        return mem_printf("%s (others)", name);
    return mem_printf("%s (%s%s%" PRIu32 ")", name, row->thread_name ? row->thread_name : "",
                      row->thread_name ? " " : "", split == SPLIT_THREAD ? row->tid : row->pid);
}

struct short_text sections_format(const struct table_sections *sections, enum column_unit unit,
                                  double value)
{
    return column_format(unit, (struct figure){FIGURE_EXACT, value}, sections->view->ascii);
}

static void add_figure(const struct table_sections *sections, struct grid *grid,
                       enum column_unit unit, double value)
{
    grid_add(grid, sections_format(sections, unit, value).text);
}

static void add_share(const struct table_sections *sections, struct grid *grid,
                      const struct node *node, uint64_t whole_ns)
{
    bool known = node->calls && whole_ns && node->row->kind != SCOPE_ASYNC;
    double share = known ? (double)node->total.wall_ns / (double)whole_ns : 0;

    grid_add(grid, known ? sections_format(sections, UNIT_SHARE, share).text : "-");
    grid_take(grid, grid_bar(sections->view, share, SHARE_BAR));
}

/* A call that never ended has no time, but those inside it have. An async one overlaps the others,
 * and is no part of their whole. */
static uint64_t time_below(const struct node *node)
{
    uint64_t below_ns = 0;

    vec_each (child, &node->children)
        below_ns += (*child)->row->kind == SCOPE_ASYNC ? 0 : time_below(*child);
    return MAX(below_ns, node->total.wall_ns);
}

static void add_branches(const struct table_sections *sections, struct grid *grid,
                         const struct node *parent, const char *stem, uint32_t depth,
                         uint64_t whole_ns)
{
    static const char *const strokes[2][4] = {{"├─ ", "└─ ", "│  ", "   "},
                                              {"|- ", "`- ", "|  ", "   "}};
    const char *const *stroke = strokes[sections->view->ascii];
    AUTO_FREE const struct node **children = column_sort_children(parent);

    for (size_t i = 0; children[i]; i++) {
        const struct node *node = children[i];
        bool last = !children[i + 1], indents = depth && depth < MOST_INDENTED;
        AUTO_FREE char *name = sections_row_name(sections, node->row);
        AUTO_FREE char *longer = mem_printf("%s%s", stem, indents ? stroke[2 + last] : "");

        if (depth < MOST_INDENTED)
            grid_take(grid, mem_printf("%s%s%s", stem, depth ? stroke[last] : "", name));
        else
            grid_take(grid, mem_printf("%s%" PRIu32 ": %s", stem, depth, name));
        grid_add(grid, text_count(node->calls).text);
        grid_add(grid, node->calls
                           ? sections_format(sections, UNIT_NS, (double)node->total.wall_ns).text
                           : "-");
        grid_add(grid, node->calls
                           ? sections_format(sections, UNIT_NS, (double)node->self.wall_ns).text
                           : "-");
        add_share(sections, grid, node, whole_ns);
        add_branches(sections, grid, node, longer, depth + 1, whole_ns);
    }
}

void sections_write_tree(const struct table_sections *sections)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};

    grid_add_column(&grid, "CALL TREE", true, 0);
    grid_add_column(&grid, "CALLS", false, 0);
    grid_add_column(&grid, "TOTAL", false, 0);
    grid_add_column(&grid, "SELF", false, 1);
    grid_add_column(&grid, "SHARE", false, 2);
    grid_add_column(&grid, "", true, 3);
    add_branches(sections, &grid, sections->profile->root, "", 0,
                 time_below(sections->profile->root));
    grid_write(&grid, sections->out);
}

static void write_histogram(const struct table_sections *sections, const struct row *row)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    AUTO_FREE char *name = sections_row_name(sections, row);
    struct bins bins = bins_of(&row->durations);
    uint32_t width = sections->view->width;
    uint32_t bar_width = width ? MIN(HISTOGRAM_BAR, width / 3) : HISTOGRAM_BAR;
    uint64_t most = 1;

    grid_add_column(&grid, name, true, 0);
    grid_add_column(&grid, "CALLS", false, 0);
    grid_add_column(&grid, "SHARE", false, 1);
    grid_add_column(&grid, "", true, 0);
    vec_each (bin, &bins)
        most = MAX(most, bin->calls);
    vec_each (bin, &bins) {
        struct short_text edge = sections_format(sections, UNIT_NS, (double)bin->to_ns);
        int unit_at = (int)strcspn(edge.text, " ");

        grid_take(&grid, mem_printf("  up to %4.*s%s", unit_at, edge.text, edge.text + unit_at));
        grid_add(&grid, text_count(bin->calls).text);
        add_figure(sections, &grid, UNIT_SHARE, (double)bin->calls / (double)row->durations.count);
        grid_take(&grid, grid_bar(sections->view, (double)bin->calls / (double)most, bar_width));
    }
    vec_free(&bins);
    grid_write(&grid, sections->out);
}

void sections_write_histograms(const struct table_sections *sections)
{
    for (size_t i = 0; i < sections->row_count; i++)
        write_histogram(sections, sections->rows[i]);
}

char *sections_argument(struct arg arg)
{
    switch (arg.type) {
    case ARG_SIGNED:
        return mem_printf("%" PRId64, arg.i);
    case ARG_UNSIGNED:
        return mem_printf("%" PRIu64, arg.u);
    case ARG_POINTER:
        return mem_printf("0x%" PRIx64, arg.u);
    case ARG_DOUBLE:
        return mem_printf("%g", arg.d);
    case ARG_STRING:
        return mem_printf("\"%s\"", arg.text);
    default:
        return mem_strdup("-");
    }
}

char *sections_arguments(const struct slow_call *call)
{
    char *list = mem_strdup("");

    for (uint32_t i = 0; i < call->arg_count; i++) {
        AUTO_FREE char *before = list, *value = sections_argument(call->args[i]);

        list = mem_printf("%s%s%s=%s", before, i ? " " : "", call->arg_names[i], value);
    }
    return list;
}

/* Without arguments they add little to the column of maximums, unless the spread was asked for. */
void sections_write_slowest(const struct table_sections *sections)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    size_t shown = 0;

    grid_add_column(&grid, "SLOWEST CALLS", true, 0);
    grid_add_column(&grid, "TOOK", false, 0);
    grid_add_column(&grid, "AT", false, 2);
    grid_add_column(&grid, "THREAD", false, 1);
    grid_add_column(&grid, "ARGUMENTS", true, 0);
    for (size_t r = 0; r < sections->row_count; r++) {
        const struct row *row = sections->rows[r];

        if (!row->slowest_count || !(row->slowest[0].arg_count || sections->view->histogram) ||
            ++shown > MOST_DETAILED)
            continue;
        for (uint32_t i = 0; i < MIN(row->slowest_count, SLOWEST_WITH_ARGUMENTS); i++) {
            const struct slow_call *call = &row->slowest[i];

            grid_take(&grid, i ? mem_strdup("") : sections_row_name(sections, row));
            add_figure(sections, &grid, UNIT_NS, (double)call->duration_ns);
            add_figure(sections, &grid, UNIT_NS,
                       (double)(int64_t)(call->begin_ns - sections->profile->start_ns));
            grid_take(&grid, mem_printf("%" PRIu32, call->tid));
            grid_take(&grid, sections_arguments(call));
        }
    }
    grid_write(&grid, sections->out);
}

void sections_write_open(const struct table_sections *sections)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};

    grid_add_column(&grid, "OPEN LONGEST", true, 0);
    grid_add_column(&grid, "AGE", false, 0);
    grid_add_column(&grid, "THREAD", false, 1);
    for (uint32_t i = 0; i < MIN(sections->profile->open_call_count, MOST_OPEN); i++) {
        const struct open_call *call = &sections->profile->open_calls[i];

        grid_take(&grid, sections_name(call->row->name, call->row->category, call->row->group));
        add_figure(sections, &grid, UNIT_NS, (double)call->age_ns);
        grid_take(&grid, mem_printf("%" PRIu32, call->tid));
    }
    grid_write(&grid, sections->out);
}

static void add_hot(const struct table_sections *sections, struct grid *grid, const char *name,
                    const struct hot_function *hot, size_t count)
{
    AUTO_FREE struct hot_function *sorted = column_sort_hot(hot, count);
    uint64_t samples = 0;

    for (size_t i = 0; i < count; i++)
        samples += sorted[i].samples;
    for (size_t i = 0; i < MIN(count, MOST_HOT); i++) {
        grid_add(grid, i ? "" : name);
        grid_add(grid, text_count(sorted[i].samples).text);
        add_figure(sections, grid, UNIT_SHARE, (double)sorted[i].samples / (double)MAX(samples, 1));
        grid_add(grid, sorted[i].name);
    }
}

void sections_write_hot(const struct table_sections *sections)
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};
    size_t shown = 0;

    grid_add_column(&grid, "HOT INSIDE", true, 0);
    grid_add_column(&grid, "SAMPLES", false, 1);
    grid_add_column(&grid, "SHARE", false, 0);
    grid_add_column(&grid, "FUNCTION", true, 0);
    for (size_t i = 0; i < sections->row_count; i++) {
        const struct row *row = sections->rows[i];

        if (!row->hot.count || ++shown > MOST_DETAILED)
            continue;
        AUTO_FREE char *name = sections_row_name(sections, row);
        add_hot(sections, &grid, name, row->hot.items, row->hot.count);
    }
    add_hot(sections, &grid, "(no scope)", sections->profile->hot.items,
            sections->profile->hot.count);
    grid_write(&grid, sections->out);
}

static void write_points(const struct table_sections *sections, struct point_row *const *points,
                         size_t count, bool values)
{
    static const char *const headings[] = {"COUNT", "MIN", "MAX", "LAST"};
    AUTO(grid_free) struct grid grid = {.view = sections->view};

    grid_add_column(&grid, values ? "VALUE" : "INSTANT", true, 0);
    for (size_t i = 0; i < (values ? ARRAY_LEN(headings) : 1); i++)
        grid_add_column(&grid, headings[i], false, 0);
    for (size_t i = 0; i < count; i++) {
        const struct point_row *point = points[i];

        if (!point->count)
            continue;
        grid_take(&grid, sections_name(point->name, point->category, point->group));
        grid_add(&grid, text_count(point->count).text);
        if (values) {
            grid_take(&grid, sections_argument(point->min));
            grid_take(&grid, sections_argument(point->max));
            grid_take(&grid, sections_argument(point->last));
        }
    }
    grid_write(&grid, sections->out);
}

void sections_write_points(const struct table_sections *sections)
{
    write_points(sections, sections->profile->instants.items, sections->profile->instants.count,
                 false);
    write_points(sections, sections->profile->values.items, sections->profile->values.count, true);
}
