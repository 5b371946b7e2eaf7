#include "output/diff/diff_tree.h"

#include "base/macros.h"
#include "base/map.h"
#include "profile/stacks/describe.h"

#include <math.h>

/* Of the time of some kind on one side, the least that a path must have. */
#define LEAST_SHARE 0.001
/* Standard errors. A tree has many paths, so the bar is higher than one comparison would need. */
#define REAL_ERRORS 3.3
/* With fewer waits than this on a side, their number says nothing of how their sum varies. */
#define FEW_WAITS 30

typedef const struct tree_node *node_pair[DIFF_SIDES];

struct merging {
    double noise;
    node_pair roots;
};

/* Samples fall by chance, so a count of n has an error of its square root. */
static struct change judge(const struct merging *merging, const node_pair nodes,
                           enum time_kind kind)
{
    struct change change = {0};
    double variance = 0;
    uint64_t fewest = UINT64_MAX;

    for (int side = 0; side < DIFF_SIDES; side++) {
        double ns = nodes[side] ? (double)nodes[side]->total.ns[kind] : 0;
        uint64_t samples = nodes[side] ? nodes[side]->samples[kind] : 0;

        change.figures[side] = (struct figure){FIGURE_ESTIMATE, ns};
        if (samples) {
            variance += ns * ns / (double)samples;
            fewest = min_u64(fewest, samples);
        }
    }
    double before = change.figures[DIFF_BEFORE].value,
           moved = change.figures[DIFF_AFTER].value - before;
    change.share = moved == 0 ? 0 : before > 0 ? moved / before : INFINITY;
    if (moved == 0)
        change.verdict = VERDICT_SAME;
    else if (fabs(change.share) < merging->noise)
        change.verdict = VERDICT_NOISE;
    else if (fabs(moved) >= REAL_ERRORS * sqrt(variance))
        change.verdict = VERDICT_REAL;
    else
        change.verdict = kind != TIME_CPU && fewest < FEW_WAITS ? VERDICT_UNTESTED : VERDICT_NOISE;
    return change;
}

static bool has_time(const struct merging *merging, const node_pair nodes)
{
    for (int side = 0; side < DIFF_SIDES; side++)
        for (int kind = 0; nodes[side] && kind < TIME_KIND_COUNT; kind++)
            if ((double)nodes[side]->total.ns[kind] >
                LEAST_SHARE * (double)merging->roots[side]->total.ns[kind])
                return true;
    return false;
}

static struct diff_node merge(const struct merging *merging, const node_pair nodes)
{
    const struct tree_node *any = nodes[DIFF_AFTER] ?: nodes[DIFF_BEFORE];
    struct diff_node merged = {.name = any->name,
                               .own = any->scope || !any->frame || frame_is_own(any->frame)};
    struct map by_id[DIFF_SIDES] = {0};

    for (int kind = 0; kind < TIME_KIND_COUNT; kind++)
        merged.changes[kind] = judge(merging, nodes, kind);
    for (int side = 0; side < DIFF_SIDES; side++)
        for (size_t i = 0; nodes[side] && i < nodes[side]->children.count; i++)
            map_put(&by_id[side], nodes[side]->children.items[i]->id, 0,
                    nodes[side]->children.items[i]);
    for (int side = DIFF_SIDES; side--;) {
        for (size_t i = 0; nodes[side] && i < nodes[side]->children.count; i++) {
            uint64_t id = nodes[side]->children.items[i]->id;
            const node_pair pair = {map_get(&by_id[DIFF_BEFORE], id, 0),
                                    map_get(&by_id[DIFF_AFTER], id, 0)};

            if ((side == DIFF_AFTER || !pair[DIFF_AFTER]) && has_time(merging, pair))
                vec_push(&merged.children, merge(merging, pair));
        }
    }
    for (int side = 0; side < DIFF_SIDES; side++)
        map_free(&by_id[side]);
    return merged;
}

bool diff_tree_build(struct diff_tree *tree, const struct diff *diff)
{
    struct merging merging = {.noise = diff->noise};

    if (!profile_stacks(diff->profiles[DIFF_BEFORE]) || !profile_stacks(diff->profiles[DIFF_AFTER]))
        return false;
    for (int side = 0; side < DIFF_SIDES; side++) {
        tree->sides[side] = stack_tree_new(&(struct tree_shape){0});
        merging.roots[side] = stack_tree_update(tree->sides[side], diff->profiles[side]);
    }
    tree->root = merge(&merging, merging.roots);
    return true;
}

static void free_children(struct diff_node *node)
{
    vec_each (child, &node->children)
        free_children(child);
    vec_free(&node->children);
}

void diff_tree_free(struct diff_tree *tree)
{
    free_children(&tree->root);
    for (int side = 0; side < DIFF_SIDES; side++)
        stack_tree_free(tree->sides[side]);
}
