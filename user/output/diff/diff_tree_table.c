#include "output/diff/diff_tree_table.h"

#include "output/table/grid.h"

#include <math.h>
#include <string.h>

/* Of the time in which threads were active, the least that is worth a line. */
#define LEAST_SHARE 0.02
/* A node passes its line on to an only child that has this much of its change. */
#define PASSED_ON 0.9
#define NAME_WIDTH 64
#define MOST_INDENTED 12

struct branches {
    struct grid grid;
    enum time_kind kind;
    double least_ns;
    bool all;
};

static double larger_ns(const struct change *change)
{
    return fmax(change->figures[DIFF_BEFORE].value, change->figures[DIFF_AFTER].value);
}

static double moved_ns(const struct change *change)
{
    return change->figures[DIFF_AFTER].value - change->figures[DIFF_BEFORE].value;
}

/* Time may move from one child to another, and leave their parent's as it was. */
static bool is_shown(const struct branches *branches, const struct diff_node *node)
{
    const struct change *change = &node->changes[branches->kind];

    if (larger_ns(change) <= branches->least_ns)
        return false;
    if (branches->all ||
        (change->verdict >= VERDICT_UNTESTED && fabs(moved_ns(change)) > branches->least_ns))
        return true;
    vec_each (child, &node->children)
        if (is_shown(branches, child))
            return true;
    return false;
}

static const struct diff_node *heir_of(const struct branches *branches,
                                       const struct diff_node *node)
{
    const struct change *change = &node->changes[branches->kind];
    const struct diff_node *heir = NULL;

    vec_each (child, &node->children) {
        if (!is_shown(branches, child))
            continue;
        if (heir)
            return NULL;
        heir = child;
    }
    if (!heir || (!branches->all && change->verdict < VERDICT_UNTESTED))
        return heir;
    double (*size)(const struct change *) = branches->all ? larger_ns : moved_ns;
    return size(&heir->changes[branches->kind]) / size(change) >= PASSED_ON ? heir : NULL;
}

/* The names of a chain, without the libraries' in the middle of it; and where it ends. */
static char *name_chain(const struct branches *branches, const struct diff_node **node, size_t room)
{
    VEC(const char *) outer = {0};

    for (const struct diff_node *heir; (heir = heir_of(branches, *node)); *node = heir)
        if ((*node)->own)
            vec_push(&outer, (*node)->name);

    char *text = mem_strdup((*node)->name);
    for (bool fits = true; fits && outer.count--;) {
        AUTO_FREE char *inner = text;

        fits = strlen(outer.items[outer.count]) + strlen(inner) + strlen("... >  > ") <= room;
        text = mem_printf("%s > %s", fits ? outer.items[outer.count] : "...", inner);
    }
    vec_free(&outer);
    return text;
}

static void add_line(struct branches *branches, const char *name, const struct change *change)
{
    grid_take(&branches->grid, grid_cut(branches->grid.view, name, NAME_WIDTH));
    for (int side = 0; side < DIFF_SIDES; side++)
        grid_add(&branches->grid, change->figures[side].value > 0
                                      ? text_duration(change->figures[side].value).text
                                      : "0");
    grid_add(&branches->grid,
             change->verdict > VERDICT_SAME ? diff_format_share(change->share).text : "");
    grid_add(&branches->grid,
             change->verdict > VERDICT_SAME ? diff_verdict_name(change->verdict) : "");
}

static int compare_moves(const void *left, const void *right, void *context)
{
    const struct diff_node *a = *(const struct diff_node *const *)left,
                           *b = *(const struct diff_node *const *)right;
    enum time_kind kind = ((const struct branches *)context)->kind;
    double a_ns = fabs(moved_ns(&a->changes[kind])), b_ns = fabs(moved_ns(&b->changes[kind]));

    return COMPARE(b_ns, a_ns) ?: strcmp(a->name, b->name);
}

static void add_children(struct branches *branches, const struct diff_node *parent, int level)
{
    int indent = 2 * (level < MOST_INDENTED ? level : MOST_INDENTED);
    VEC(const struct diff_node *) shown = {0};

    vec_each (child, &parent->children)
        if (is_shown(branches, child))
            vec_push(&shown, child);
    if (shown.count)
        qsort_r((void *)shown.items, shown.count, sizeof *shown.items, compare_moves, branches);
    vec_each (node, &shown) {
        AUTO_FREE char *name = name_chain(branches, node, (size_t)(NAME_WIDTH - indent));
        AUTO_FREE char *line = mem_printf("%*s%s", indent, "", name);

        add_line(branches, line, &(*node)->changes[branches->kind]);
        add_children(branches, *node, level + 1);
    }
    vec_free(&shown);
}

void diff_tree_write_table(FILE *out, const struct diff_tree *tree, bool all)
{
    static const char *const titles[TIME_KIND_COUNT] = {
        "Running (sampled)", "Waiting for a CPU (sampled)", "Blocked (sampled)", "Idle (sampled)"};
    static const struct view view = {.ascii = true};
    const struct change *totals = tree->root.changes;
    double active_ns = larger_ns(&totals[TIME_CPU]) + larger_ns(&totals[TIME_RUNQUEUE]) +
                       larger_ns(&totals[TIME_BLOCKED]);

    for (enum time_kind kind = 0; kind < (all ? TIME_KIND_COUNT : TIME_IDLE); kind++) {
        /* Threads that wait without end must not hide a change in what runs. */
        double whole_ns =
            kind == TIME_CPU || kind == TIME_IDLE ? larger_ns(&totals[kind]) : active_ns;
        struct branches branches = {
            {.view = &view, .names_wanted = NAME_WIDTH}, kind, LEAST_SHARE * whole_ns, all};

        if (larger_ns(&totals[kind]) <= branches.least_ns)
            continue;
        grid_add_column(&branches.grid, titles[kind], true, 0);
        grid_add_column(&branches.grid, "before", false, 0);
        grid_add_column(&branches.grid, "after", false, 0);
        grid_add_column(&branches.grid, "change", false, 0);
        grid_add_column(&branches.grid, "", true, 0);
        add_line(&branches, "all threads", &totals[kind]);
        /* Where a thread is when it has to wait for a CPU is no cause of that. */
        if (kind != TIME_RUNQUEUE || all)
            add_children(&branches, &tree->root, 1);
        grid_write(&branches.grid, out);
        grid_free(&branches.grid);
    }
}
