#include "output/table/stack_tree_section.h"

#include "base/macros.h"
#include "profile/stacks/describe.h"
#include "profile/stacks/tree.h"

#include <string.h>

#define LINES_WANTED 18
#define LEAST_SHARE 0.02
#define LEAST_SHARE_IN_FULL 0.005
/* A node passes its time on if one child has this much of it. */
#define PASSED_ON 0.95
#define MOST_INDENTED 14
#define NAME_WIDTH 72
#define FIGURES_WIDTH 28
#define MEASURED_WIDTH 22
#define SHARE_BAR 10

struct drawing {
    const struct table_sections *sections;
    struct grid grid;
    enum time_set set;
    uint64_t whole_ns, least_ns;
    uint32_t name_width;
    bool full, measured, shared;
};

static bool has_calls(const struct tree_node *node)
{
    return node->scope && node->scope->calls;
}

/* "[read]" under "read". */
static bool repeats_parent(const struct tree_node *node)
{
    size_t length = strlen(node->name);

    return node->wait && !node->frame && node->parent->name &&
           strlen(node->parent->name) + 2 == length &&
           strncmp(node->name + 1, node->parent->name, length - 2) == 0;
}

static bool is_shown(const struct drawing *drawing, const struct tree_node *node)
{
    if (!drawing->full && repeats_parent(node))
        return false;
    if (sampled_ns(&node->total, drawing->set) >= drawing->least_ns)
        return true;
    if (!drawing->full)
        return false;
    vec_each (child, &node->children)
        if (is_shown(drawing, *child))
            return true;
    return has_calls(node);
}

/* The child that shares the node's line, or NULL. */
static const struct tree_node *heir_of(const struct drawing *drawing, const struct tree_node *node)
{
    const struct tree_node *heir = NULL;

    if (drawing->full || node->scope || (node->depth == 1 && drawing->sections->view->split))
        return NULL;
    vec_each (child, &node->children) {
        if (is_shown(drawing, *child) && heir)
            return NULL;
        heir = is_shown(drawing, *child) ? *child : heir;
    }
    return heir && (double)sampled_ns(&heir->total, drawing->set) >=
                       PASSED_ON * (double)sampled_ns(&node->total, drawing->set)
               ? heir
               : NULL;
}

static const struct tree_node *end_of_chain(const struct drawing *drawing,
                                            const struct tree_node *node)
{
    for (const struct tree_node *heir; (heir = heir_of(drawing, node));)
        node = heir;
    return node;
}

static size_t count_lines(const struct drawing *drawing, const struct tree_node *parent)
{
    size_t count = 0;

    vec_each (child, &parent->children)
        if (is_shown(drawing, *child))
            count += 1 + count_lines(drawing, end_of_chain(drawing, *child));
    return count;
}

/* The chain's last name, after as many of the program's own functions as fit. */
static char *name_chain(const struct drawing *drawing, const struct tree_node *first,
                        const struct tree_node *last, size_t room)
{
    const char *dots = drawing->sections->view->ascii ? "..." : "…";
    char *text = mem_strdup(last->name);

    for (const struct tree_node *node = last; node != first;) {
        node = node->parent;
        if (node->frame && !frame_is_own(node->frame))
            continue;
        bool fits = strlen(node->name) + strlen(text) + strlen(" > ") +
                        (node == first ? 0 : strlen("... > ")) <=
                    room;
        AUTO_FREE char *inner = text;

        text = mem_printf("%s > %s", fits ? node->name : dots, inner);
        if (!fits)
            break;
    }
    return text;
}

static void add_time(struct drawing *drawing, uint64_t ns)
{
    grid_add(&drawing->grid,
             ns ? sections_format(drawing->sections, UNIT_NS, (double)ns).text : "");
}

static void add_figures(struct drawing *drawing, const struct tree_node *sampled,
                        const struct tree_node *last)
{
    uint64_t ns = sampled_ns(&sampled->total, drawing->set);
    double share = (double)ns / (double)drawing->whole_ns;

    grid_add(&drawing->grid, ns ? sections_format(drawing->sections, UNIT_SHARE, share).text : "-");
    grid_take(&drawing->grid, grid_bar(drawing->sections->view, share, SHARE_BAR));
    if (drawing->set & TIMES_RUNNING)
        add_time(drawing, sampled->total.ns[TIME_CPU]);
    if (drawing->set & TIMES_WAITING)
        add_time(drawing, sampled_ns(&sampled->total, drawing->set & ~TIMES_RUNNING));
    if (!drawing->measured)
        return;
    bool shared = has_calls(last) && last->scope_shared;
    drawing->shared |= shared;
    grid_take(&drawing->grid, has_calls(last) ? mem_printf("%s%s", shared ? "+" : "",
                                                           text_count(last->scope->calls).text)
                                              : mem_strdup(""));
    add_time(drawing, has_calls(last) ? last->scope->total.wall_ns : 0);
}

static int compare_shown(const void *left, const void *right, void *context)
{
    const struct tree_node *a = *(const struct tree_node *const *)left,
                           *b = *(const struct tree_node *const *)right;
    enum time_set set = ((const struct drawing *)context)->set;

    return COMPARE(sampled_ns(&b->total, set), sampled_ns(&a->total, set))
               ?: strcmp(a->name, b->name);
}

static void add_branches(struct drawing *drawing, const struct tree_node *parent, const char *stem,
                         uint32_t level)
{
    static const char *const strokes[2][4] = {{"├ ", "└ ", "│ ", "  "}, {"+ ", "` ", "| ", "  "}};
    const char *const *stroke = strokes[drawing->sections->view->ascii];
    VEC(const struct tree_node *) shown = {0};

    vec_each (child, &parent->children)
        if (is_shown(drawing, *child))
            vec_push(&shown, *child);
    if (shown.count)
        qsort_r((void *)shown.items, shown.count, sizeof *shown.items, compare_shown, drawing);
    for (size_t i = 0; i < shown.count; i++) {
        const struct tree_node *first = shown.items[i], *last = end_of_chain(drawing, first);
        bool final = i + 1 == shown.count, indents = level && level < MOST_INDENTED;
        uint32_t room = drawing->name_width -
                        (uint32_t)min_u64(2 * min_u64(level, MOST_INDENTED), drawing->name_width);
        AUTO_FREE char *name = name_chain(drawing, first, last, room);
        AUTO_FREE char *longer = mem_printf("%s%s", stem, indents ? stroke[2 + final] : "");
        AUTO_FREE char *line = level < MOST_INDENTED
                                   ? mem_printf("%s%s%s", stem, level ? stroke[final] : "", name)
                                   : mem_printf("%s%u: %s", stem, level, name);

        grid_take(&drawing->grid, grid_cut(drawing->sections->view, line, drawing->name_width));
        add_figures(drawing, first, last);
        add_branches(drawing, last, longer, level + 1);
    }
    vec_free(&shown);
}

static void add_columns(struct drawing *drawing)
{
    const char *title = drawing->set == TIMES_RUNNING  ? "WHERE IT RUNS"
                        : drawing->set & TIMES_RUNNING ? "WHERE THE TIME GOES"
                                                       : "WHERE IT WAITS";

    grid_add_column(&drawing->grid, title, true, 0);
    grid_add_column(&drawing->grid, "~SHARE", false, 0);
    grid_add_column(&drawing->grid, "", true, 4);
    if (drawing->set & TIMES_RUNNING)
        grid_add_column(&drawing->grid, "~RUNNING", false, 1);
    if (drawing->set & TIMES_WAITING)
        grid_add_column(&drawing->grid, "~WAITING", false, 1);
    if (drawing->measured) {
        grid_add_column(&drawing->grid, "CALLS", false, 2);
        grid_add_column(&drawing->grid, "TOTAL", false, 3);
    }
}

/* Names matter most, so what they cannot have is taken from the bar first. */
static uint32_t room_for_names(const struct drawing *drawing)
{
    uint32_t width = drawing->sections->view->width;
    uint32_t figures = FIGURES_WIDTH + (drawing->measured ? MEASURED_WIDTH : 0);

    return width
               ? (uint32_t)min_u64(NAME_WIDTH, max_u64(width - min_u64(width, figures), width / 2))
               : NAME_WIDTH;
}

void stack_tree_section_write(const struct table_sections *sections, enum time_set set)
{
    const struct view *view = sections->view;
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){.by_thread = view->split});
    const struct tree_node *root = stack_tree_update(tree, sections->profile);
    struct drawing drawing = {.sections = sections,
                              .grid.view = view,
                              .set = set,
                              .whole_ns = max_u64(sampled_ns(&root->total, set), 1),
                              .full = view->tree,
                              .measured = view->tree && sections->row_count};

    drawing.least_ns =
        1 + (uint64_t)((double)drawing.whole_ns * (view->tree ? LEAST_SHARE_IN_FULL : LEAST_SHARE));
    while (!view->tree && drawing.least_ns < INT64_MAX &&
           count_lines(&drawing, root) > LINES_WANTED)
        drawing.least_ns += drawing.least_ns / 8 + 1;
    drawing.name_width = room_for_names(&drawing);
    drawing.grid.names_wanted = drawing.name_width;
    add_columns(&drawing);
    add_branches(&drawing, root, "", 0);
    grid_write(&drawing.grid, sections->out);
    if (drawing.shared)
        grid_write_note(view, sections->out,
                        "  +: the calls and their total may include those from other callers.");
    grid_free(&drawing.grid);
    stack_tree_free(tree);
}
