/* Chooses what of a tree to show: the hot path, then the largest branches that fit, and whatever
 * the user has opened, selected or searched for. */
#include "tui/top_state.h"
#include "tui/views/chain.h"
#include "tui/views/views.h"

#include <string.h>
#include <sys/param.h>

#define LEAST_SHOWN 0.005 /* of all the time */
#define LEAST_ON_HOT_PATH 0.03
#define MOST_LEFT_OUT 0.03

struct pruning {
    struct top *top;
    struct chain_rules rules;
    uint64_t whole_ns;
    struct map chosen; /* by id: the first nodes of the chains that show */
    struct map places; /* by entry id: in how many places its scope has time */
};

static void pruning_free(struct pruning *pruning)
{
    chain_rules_free(&pruning->rules);
    map_free(&pruning->chosen);
    map_free(&pruning->places);
}

static bool reaches(const struct pruning *pruning, const struct tree_node *node, double share)
{
    uint64_t ns = chain_time(&pruning->rules, node);

    return ns && (double)ns >= share * (double)pruning->whole_ns;
}

static bool matches(const struct top *top, const struct tree_node *node)
{
    return top->filter[0] && strcasestr(node->name, top->filter);
}

/* Returns whether the user has a stake in `node` or in something below it. */
static bool mark_ways(struct pruning *pruning, const struct tree_node *node)
{
    struct top *top = pruning->top;
    const struct entry *entry = model_entry_of_node(top->model, node);
    bool wanted = top->filter[0] ? matches(top, node)
                                 : node->id == top->cursors[top->tab].id ||
                                       top_fold_of(top, node->id) == FOLD_OPEN;

    if (!chain_time(&pruning->rules, node))
        return false;
    if (entry)
        map_put(&pruning->places, entry->id, 0,
                (void *)((uintptr_t)map_get(&pruning->places, entry->id, 0) + 1));
    if (wanted || top_fold_of(top, node->id) ||
        (top->tab == TAB_CALLERS ? node->depth == 1 : entry && entry->sums[top->window].calls))
        map_put(&pruning->rules.pinned, node->id, 0, top);
    vec_each (child, &node->children)
        wanted |= mark_ways(pruning, *child);
    if (wanted)
        map_put(&pruning->rules.ways, node->id, 0, top);
    return wanted;
}

/* How a library or the kernel does its work is shown only when asked for. */
static bool deserves_line(const struct pruning *pruning, const struct tree_node *node, double share)
{
    return reaches(pruning, node, share) &&
           (pruning->rules.upward || !node->parent->parent || !chain_is_plumbing(node) ||
            (node->frame && !chain_is_plumbing(node->parent)));
}

static const struct tree_node *next_on_hot_path(const struct pruning *pruning,
                                                const struct tree_node *node)
{
    AUTO_FREE const struct tree_node **children = chain_children(&pruning->rules, node);

    return children[0] && deserves_line(pruning, children[0], LEAST_ON_HOT_PATH) ? children[0]
                                                                                 : NULL;
}

static int choose_hot_path(struct pruning *pruning, const struct tree_node *root)
{
    int lines = 0;

    map_free(&pruning->chosen);
    for (const struct tree_node *node = root; (node = next_on_hot_path(pruning, node)); lines++) {
        map_put(&pruning->chosen, node->id, 0, pruning);
        node = chain_from(&pruning->rules, node).last;
    }
    return lines;
}

/* A parent has at least its child's time, so taking the largest in turn keeps the tree whole.
 * Returns whether a large branch found no room. */
static bool choose_largest(struct pruning *pruning, const struct tree_node *root, int room)
{
    VEC(const struct tree_node *) edge = {0};
    bool left_out = false;

    for (const struct tree_node *opened = root;;) {
        const struct tree_node **best = NULL;

        vec_each (child, &opened->children)
            if (deserves_line(pruning, *child, LEAST_SHOWN))
                vec_push(&edge, *child);
        vec_each (node, &edge)
            if (!best || chain_time(&pruning->rules, *node) > chain_time(&pruning->rules, *best))
                best = node;
        if (!best)
            break;
        if (!map_get(&pruning->chosen, (*best)->id, 0) && room-- <= 0) {
            left_out = reaches(pruning, *best, MOST_LEFT_OUT);
            break;
        }
        map_put(&pruning->chosen, (*best)->id, 0, pruning);
        opened = chain_from(&pruning->rules, *best).last;
        *best = edge.items[--edge.count];
    }
    vec_free(&edge);
    return left_out;
}

/* In a short window, chains take in more, so that the end of the hot path is in sight, and then the
 * other large branches. */
static void choose(struct pruning *pruning, const struct tree_node *root, int height)
{
    static const double passed_on[] = {CHAIN_UNFOLDED, 0.95, 0.85, 0.7, 0.55};

    /* Callers are what that view is for, so each has a line if they fit. */
    for (size_t i = !pruning->rules.upward; i < ARRAY_LEN(passed_on); i++) {
        pruning->rules.passed_on = passed_on[i];

        int lines = choose_hot_path(pruning, root);
        bool left_out = choose_largest(pruning, root, height - lines);
        if (3 * lines <= 2 * height && (!left_out || i + 2 >= ARRAY_LEN(passed_on)))
            break;
    }
}

static bool shows(const struct pruning *pruning, struct chain parent, const struct tree_node *node)
{
    const struct top *top = pruning->top;
    enum fold fold = parent.anchor->parent ? top_fold_of(top, parent.anchor->id) : FOLD_AUTO;

    if (fold == FOLD_CLOSED || !chain_time(&pruning->rules, node))
        return false;
    if (map_get(&pruning->rules.ways, node->id, 0))
        return true;
    if (top->filter[0])
        return parent.anchor->parent && matches(top, parent.anchor) &&
               reaches(pruning, node, LEAST_SHOWN);
    /* The root has no line on which it could be opened. */
    return fold == FOLD_OPEN || map_get(&pruning->chosen, node->id, 0) ||
           (!parent.anchor->parent && reaches(pruning, node, LEAST_SHOWN));
}

/* Returns whether a child was left out. */
static bool list_below(struct pruning *pruning, struct chain parent, uint32_t depth)
{
    AUTO_FREE const struct tree_node **children = chain_children(&pruning->rules, parent.last);
    struct top *top = pruning->top;
    bool hidden = false;

    for (const struct tree_node **child = children; *child; child++) {
        if (!shows(pruning, parent, *child)) {
            hidden |= chain_time(&pruning->rules, *child) > 0;
            continue;
        }
        struct chain chain = chain_from(&pruning->rules, *child);
        struct line line = chain_line(top->model, &pruning->rules, chain, pruning->whole_ns);
        size_t at = top->page.lines.count;

        line.depth = depth;
        line.elsewhere =
            line.entry && (chain.anchor->scope_shared ||
                           (uintptr_t)map_get(&pruning->places, line.entry->id, 0) > 1);
        vec_push(&top->page.lines, line);

        bool folded = list_below(pruning, chain, depth + 1);
        top->page.lines.items[at].folded = folded;
    }
    return hidden;
}

/* On the function that has the most time to itself, with what is hidden below it. */
static void rest_cursor(struct top *top)
{
    double most = 0;

    for (size_t i = 0; i < top->page.lines.count && top->tab == TAB_TREE; i++) {
        const struct line *line = &top->page.lines.items[i];
        double own = line->share;

        for (const struct line *below = line + 1;
             below < top->page.lines.items + top->page.lines.count && below->depth > line->depth;
             below++)
            own -= below->depth == line->depth + 1 && (below->function || below->entry)
                       ? below->share
                       : 0;
        if (line->function && own > most) {
            most = own;
            top->page.resting = i;
        }
    }
}

void branches_list(struct top *top, int height)
{
    const struct insight *insight = &top->insight;
    const struct tree_node *root = top->tab == TAB_TREE ? insight->root : insight->callers_root;
    AUTO(pruning_free)
    struct pruning pruning = {
        .top = top,
        .rules = {.times = insight_times(&top->insight), .upward = top->tab == TAB_CALLERS}};

    if (top->tab == TAB_CALLERS && top->insight.subject)
        top->page.caption = page_keep(&top->page, mem_printf("Who calls %s", top->insight.subject));
    if (!root)
        return;
    vec_each (child, &root->children)
        mark_ways(&pruning, *child);

    /* Callers are chosen by their part of the function's time, but shown as a share of all. */
    pruning.whole_ns = chain_time(&pruning.rules, root);
    choose(&pruning, root, height);
    pruning.whole_ns = chain_time(&pruning.rules, insight->root);
    list_below(&pruning, (struct chain){root, root, root}, 0);
    rest_cursor(top);
}
