/* The flame graph, from the root down. Each box is a line. */
#include "tui/top_state.h"
#include "tui/views/chain.h"
#include "tui/views/views.h"

#include <math.h>
#include <sys/param.h>

#define PASSED_ON 0.97

struct flame {
    struct top *top;
    struct chain_rules rules;
    uint64_t whole_ns;
    double columns_per_ns;
    uint32_t deepest;
};

static const struct tree_node *find_node(const struct tree_node *node, uint64_t id)
{
    const struct tree_node *found = node->id == id ? node : NULL;

    for (size_t i = 0; !found && i < node->children.count; i++)
        found = find_node(node->children.items[i], id);
    return found;
}

static void place_children(struct flame *flame, const struct tree_node *node, uint32_t depth,
                           double x);

static void place(struct flame *flame, const struct tree_node *node, uint32_t depth, double x)
{
    struct chain chain = chain_from(&flame->rules, node);
    struct line line = chain_line(flame->top->model, &flame->rules, chain, flame->whole_ns);
    double width = flame->columns_per_ns * (double)chain_time(&flame->rules, node);

    line.depth = depth;
    line.x = (int)lround(x);
    line.width = (int)lround(x + width) - line.x;
    if (width < 1)
        return;
    vec_push(&flame->top->page.lines, line);
    flame->deepest = MAX(flame->deepest, depth);
    place_children(flame, chain.last, depth + 1, x);
}

static void place_children(struct flame *flame, const struct tree_node *node, uint32_t depth,
                           double x)
{
    AUTO_FREE const struct tree_node **children = chain_children(&flame->rules, node);

    for (const struct tree_node **child = children; *child; child++) {
        place(flame, *child, depth, x);
        x += flame->columns_per_ns * (double)chain_time(&flame->rules, *child);
    }
}

static void place_all(struct flame *flame, const struct tree_node *root, double passed_on)
{
    flame->top->page.lines.count = 0;
    flame->rules.passed_on = passed_on;
    (root->parent ? place : place_children)(flame, root, 0, 0);
}

void flame_list(struct top *top, int height)
{
    const struct tree_node *whole = top->insight.root;
    struct flame flame = {.top = top, .rules.times = insight_times(&top->insight)};

    if (!whole || !chain_time(&flame.rules, whole))
        return;
    const struct tree_node *root = top->zoomed ? find_node(whole, top->zoomed) : NULL;
    if (!root || !chain_time(&flame.rules, root))
        root = whole;
    flame.whole_ns = chain_time(&flame.rules, whole);
    flame.columns_per_ns = top->width / (double)chain_time(&flame.rules, root);
    place_all(&flame, root, CHAIN_UNFOLDED);
    if ((int)flame.deepest >= height)
        place_all(&flame, root, PASSED_ON);
    for (size_t i = 0; i < top->page.lines.count; i++)
        if (top->page.lines.items[i].self > top->page.lines.items[top->page.resting].self)
            top->page.resting = i;
    /* A name in brackets leads nowhere, so the cursor rests on the function above it. */
    while (top->page.resting && !top->page.lines.items[top->page.resting].function &&
           top->page.lines.items[top->page.resting - 1].depth <
               top->page.lines.items[top->page.resting].depth)
        top->page.resting--;
}

/* The lines are in depth-first order, and each box's widest child comes first. */
size_t flame_step(const struct top *top, int key)
{
    const struct line *lines = top->page.lines.items;
    size_t at = top->cursors[TAB_FLAME].index;
    uint32_t depth = lines[at].depth;

    if (key == PRESS_DOWN)
        return at + 1 < top->page.lines.count && lines[at + 1].depth > depth ? at + 1 : at;
    for (size_t i = at + 1; key == PRESS_RIGHT && i < top->page.lines.count; i++)
        if (lines[i].depth == depth)
            return i;
    for (size_t i = at; key != PRESS_RIGHT && i--;)
        if (lines[i].depth + (key == PRESS_UP) == depth)
            return i;
    return at;
}
