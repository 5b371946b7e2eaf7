#include "tui/views/chain.h"

#include "profile/stacks/describe.h"

#include <string.h>

enum interest {
    INTEREST_BRACKETS,
    INTEREST_LIBRARY,
    INTEREST_UNNAMED,
    INTEREST_OWN,
};

void chain_rules_free(struct chain_rules *rules)
{
    map_free(&rules->pinned);
    map_free(&rules->ways);
}

static enum interest interest_of(const struct tree_node *node)
{
    if (!node->frame)
        return node->scope ? INTEREST_OWN : INTEREST_BRACKETS;
    if (!frame_is_own(node->frame))
        return INTEREST_LIBRARY;
    return frame_is_named(node->frame) ? INTEREST_OWN : INTEREST_UNNAMED;
}

static bool is_probe_cost(const struct tree_node *node)
{
    return strcmp(node->name, STACK_PROBE_COST) == 0;
}

bool chain_is_plumbing(const struct tree_node *node)
{
    vec_each (child, &node->children)
        if (!chain_is_plumbing(*child))
            return false;
    return interest_of(node) <= INTEREST_LIBRARY && !node->scope && !is_probe_cost(node);
}

/* A library is known by the function that the program called, not by its innermost. */
static bool outranks(const struct tree_node *inner, const struct tree_node *outer)
{
    return interest_of(inner) > interest_of(outer) ||
           (interest_of(inner) == interest_of(outer) && !chain_is_plumbing(outer));
}

/* NULL if the chain would hide the way to a pinned node. */
static const struct tree_node *heaviest_child(const struct chain_rules *rules,
                                              const struct tree_node *node)
{
    const struct tree_node *best = node->children.count ? node->children.items[0] : NULL;

    vec_each (child, &node->children)
        if (chain_time(rules, *child) > chain_time(rules, best))
            best = *child;
    vec_each (child, &node->children)
        if (*child != best && map_get(&rules->ways, (*child)->id, 0))
            return NULL;
    return best;
}

struct chain chain_from(const struct chain_rules *rules, const struct tree_node *first)
{
    struct chain chain = {first, first, first};

    for (const struct tree_node *next; (next = heaviest_child(rules, chain.last));
         chain.last = next) {
        bool pinned = map_get(&rules->pinned, next->id, 0);
        bool anchored = map_get(&rules->pinned, chain.anchor->id, 0);
        bool takes_over = pinned || (!rules->upward && outranks(next, chain.anchor));
        bool inside = rules->passed_on < 1 && !rules->upward && !pinned &&
                      chain_is_plumbing(next) && (!next->frame || chain_is_plumbing(chain.last));
        double least_ns = inside ? (double)chain_time(rules, chain.last) / 2
                                 : rules->passed_on * (double)chain_time(rules, first);

        /* The probes' cost must not read as the work of the function that was probed. */
        if (!chain_time(rules, next) || (double)chain_time(rules, next) < least_ns ||
            is_probe_cost(next) || (rules->upward ? anchored || pinned : anchored && takes_over))
            break;
        if (takes_over)
            chain.anchor = next;
    }
    return chain;
}

static int compare_nodes(const void *left, const void *right, void *rules)
{
    const struct tree_node *a = *(const struct tree_node *const *)left,
                           *b = *(const struct tree_node *const *)right;
    int order = COMPARE(chain_time(rules, b), chain_time(rules, a));

    return order ? order : strcmp(a->name, b->name);
}

const struct tree_node **chain_children(const struct chain_rules *rules,
                                        const struct tree_node *node)
{
    const struct tree_node **children = mem_alloc(node->children.count + 1, sizeof *children);

    for (size_t i = 0; i < node->children.count; i++)
        children[i] = node->children.items[i];
    qsort_r(children, node->children.count, sizeof *children, compare_nodes, (void *)rules);
    return children;
}

struct line chain_line(const struct model *model, const struct chain_rules *rules,
                       struct chain chain, uint64_t whole_ns)
{
    const struct tree_node *anchor = chain.anchor;
    struct line line = {.id = anchor->id, .name = anchor->name, .chain = chain};
    double scale = whole_ns ? 1 / (double)whole_ns : 0;

    line.entry = model_entry_of_node(model, anchor);
    line.function = anchor->frame ? anchor->name : NULL;
    line.inlined = anchor->frame && anchor->frame->inlined;
    for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
        line.times.ns[kind] = rules->times & 1U << kind ? anchor->total.ns[kind] : 0;
    line.share = scale * (double)chain_time(rules, anchor);
    for (const struct tree_node *node = chain.last; node != anchor->parent; node = node->parent)
        line.self += scale * (double)sampled_ns(&node->self, rules->times);
    return line;
}
