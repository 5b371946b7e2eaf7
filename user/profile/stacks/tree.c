#include "profile/stacks/tree.h"

#include "base/map.h"
#include "profile/stacks/describe.h"

#include <string.h>

/* Past it, a new path ends at the last node that it shares with an earlier one, in "(other)". */
#define MAX_NODES 262144

struct stack_tree {
    struct tree_shape shape;
    struct tree_node root;
    VEC(struct tree_node *) nodes;  /* each after its parent */
    struct map by_id;               /* the same */
    VEC(struct tree_node *) leaves; /* of each sum so far, or NULL */
    struct map sampled_scopes;      /* by node: its scope, as a sample has shown */
    struct stack_path path;
    const struct stack_profile *stacks;
    uint64_t generation;
};

static struct tree_node *child_of(struct stack_tree *tree, struct tree_node *parent,
                                  const char *name)
{
    uint64_t id = map_hash_piece(parent->id, name);
    struct tree_node *node = map_get(&tree->by_id, id, 0);

    if (node)
        return node;
    if (tree->nodes.count >= MAX_NODES && strcmp(name, PAIR_OTHER) != 0) {
        bool is_excess = parent->name && strcmp(parent->name, PAIR_OTHER) == 0;

        return is_excess ? parent : child_of(tree, parent, PAIR_OTHER);
    }
    node = mem_alloc(1, sizeof *node);
    *node = (struct tree_node){
        .name = mem_strdup(name), .id = id, .parent = parent, .depth = parent->depth + 1};
    vec_push(&parent->children, node);
    vec_push(&tree->nodes, node);
    map_put(&tree->by_id, id, 0, node);
    return node;
}

static struct tree_node *step_into(struct stack_tree *tree, const struct profile *profile,
                                   struct tree_node *parent, const struct path_step *step)
{
    AUTO_FREE char *title = step->scope ? path_step_title(profile, step) : NULL;
    struct tree_node *node = child_of(tree, parent, title ? title : step->name);

    if (!node->frame)
        node->frame = step->frame;
    if (step->scope && !tree->shape.callers_of)
        map_put(&tree->sampled_scopes, (uintptr_t)node, (uintptr_t)step->scope,
                (void *)step->scope);
    return node;
}

static bool is_named(const struct profile *profile, const struct path_step *step, const char *name)
{
    AUTO_FREE char *title = step->scope ? path_step_title(profile, step) : NULL;

    return strcmp(step->name, name) == 0 || (title && strcmp(title, name) == 0);
}

static void drop_bare_scopes(struct stack_path *path)
{
    size_t kept = 0;

    vec_each (step, path) {
        if (step->scope && !step->frame)
            continue;
        /* A group would split its function's frame in the same way. */
        if (step->scope && step->scope->row->group)
            step->scope = NULL;
        path->items[kept++] = *step;
    }
    path->count = kept;
}

static struct tree_node *place_sum(struct stack_tree *tree, const struct profile *profile,
                                   const struct stack_sum *sum)
{
    struct stack_path *path = &tree->path;
    struct tree_node *node = &tree->root;

    stack_path_of(profile, sum, tree->shape.kernel, path);
    if (tree->shape.frames_only)
        drop_bare_scopes(path);
    if (tree->shape.callers_of) {
        size_t count = path->count;

        while (count && !is_named(profile, &path->items[count - 1], tree->shape.callers_of))
            count--;
        if (!count)
            return NULL;
        node = child_of(tree, node, tree->shape.callers_of);
        node->frame = path->items[--count].frame;
        while (count--)
            node = step_into(tree, profile, node, &path->items[count]);
        return node;
    }
    if (tree->shape.by_thread) {
        AUTO_FREE char *owner = describe_owner(sum);

        node = child_of(tree, node, owner);
    }
    vec_each (step, path)
        node = step_into(tree, profile, node, step);
    return node;
}

static void clear(struct stack_tree *tree)
{
    vec_each (node, &tree->nodes) {
        vec_free(&(*node)->children);
        free((*node)->name);
        free(*node);
    }
    tree->nodes.count = tree->leaves.count = tree->root.children.count = 0;
    map_free(&tree->by_id);
    map_free(&tree->sampled_scopes);
}

static void zero(struct tree_node *node)
{
    node->total = node->self = (struct sampled_times){0};
    memset(node->samples, 0, sizeof node->samples);
    node->wait = NULL;
    node->scope = NULL;
    node->scope_shared = false;
}

static void add_sums(struct stack_tree *tree, const struct profile *profile)
{
    for (size_t i = 0; profile->stacks && i < profile->stacks->sums.count; i++) {
        const struct stack_sum *sum = profile->stacks->sums.items[i];

        if (i == tree->leaves.count) {
            struct tree_node *placed = place_sum(tree, profile, sum);

            vec_push(&tree->leaves, placed);
        }
        struct tree_node *leaf = tree->leaves.items[i];
        if (!leaf || !sum->time_ns)
            continue;
        enum time_kind kind = stack_sum_kind(sum);
        leaf->self.ns[kind] += sum->time_ns;
        leaf->total.ns[kind] += sum->time_ns;
        leaf->samples[kind] += sum->samples;
        if (sum->state == THREAD_BLOCKED && (!leaf->wait || leaf->wait->time_ns < sum->time_ns))
            leaf->wait = sum;
    }
    for (size_t i = tree->nodes.count; i--;) {
        const struct tree_node *node = tree->nodes.items[i];

        for (int kind = 0; kind < TIME_KIND_COUNT; kind++) {
            node->parent->total.ns[kind] += node->total.ns[kind];
            node->parent->samples[kind] += node->samples[kind];
        }
    }
}

static bool is_larger(const struct tree_node *node, const struct tree_node *than)
{
    return !than || sampled_ns(&node->total, TIMES_WALL) > sampled_ns(&than->total, TIMES_WALL);
}

/* Where each scope's path is in the tree. */
struct homes {
    struct map by_scope;    /* the largest of its nodes */
    struct map by_function; /* by the hash of a frame's name: the largest node of that name */
};

static void place_sampled_scopes(struct stack_tree *tree, struct homes *homes)
{
    map_each (entry, &tree->sampled_scopes) {
        struct tree_node *node = (struct tree_node *)entry->a;
        struct tree_node *home = map_get(&homes->by_scope, entry->b, 0);
        const struct node *scope = entry->value;

        /* Which scopes are around a function depends on which were probed at the time. */
        if (!node->scope || scope->calls > node->scope->calls)
            node->scope = scope;
        if (home)
            home->scope_shared = node->scope_shared = true;
        if (is_larger(node, home))
            map_put(&homes->by_scope, entry->b, 0, node);
    }
    vec_each (at, &tree->nodes) {
        const char *name = (*at)->name;
        uint64_t hash = (*at)->frame ? map_hash_text(name) : 0;

        if (hash && is_larger(*at, map_get(&homes->by_function, hash, 0)))
            map_put(&homes->by_function, hash, 0, *at);
    }
}

static bool is_below(const struct tree_node *node, const struct tree_node *above)
{
    while (node && node->parent != above)
        node = node->parent;
    return node != NULL;
}

/* A scope that no sample fell in joins its function's frame, if there is one. */
static void place_other_scopes(struct stack_tree *tree, const struct profile *profile,
                               const struct homes *homes, const struct node *parent,
                               struct tree_node *above)
{
    vec_each (child, &parent->children) {
        const struct node *scope = *child;
        struct tree_node *home = map_get(&homes->by_scope, (uintptr_t)scope, 0);

        if (!home) {
            AUTO_FREE char *title = profile_title(profile, scope->row);

            if (scope->row->kind == SCOPE_FUNCTION)
                home = map_get(&homes->by_function, map_hash_text(title), 0);
            if (home && is_below(home, above))
                home->scope_shared = true;
            else
                home = child_of(tree, above, title);
            if (!home->scope || scope->calls > home->scope->calls)
                home->scope = scope;
        }
        place_other_scopes(tree, profile, homes, scope, home);
    }
}

static int compare_nodes(const void *left, const void *right)
{
    const struct tree_node *a = *(struct tree_node *const *)left,
                           *b = *(struct tree_node *const *)right;

    return COMPARE(sampled_ns(&b->total, TIMES_ACTIVE), sampled_ns(&a->total, TIMES_ACTIVE))
               ?: COMPARE(b->total.ns[TIME_IDLE], a->total.ns[TIME_IDLE])
               ?: COMPARE(b->scope ? b->scope->total.wall_ns : 0, a->scope ? a->scope->total.wall_ns : 0)
               ?: strcmp(a->name, b->name);
}

const struct tree_node *stack_tree_update(struct stack_tree *tree, const struct profile *profile)
{
    uint64_t generation = profile->stacks ? profile->stacks->generation : 0;
    struct homes homes = {0};

    if (tree->stacks != profile->stacks || tree->generation != generation)
        clear(tree);
    tree->stacks = profile->stacks;
    tree->generation = generation;
    zero(&tree->root);
    vec_each (node, &tree->nodes)
        zero(*node);
    add_sums(tree, profile);
    if (!tree->shape.callers_of) {
        place_sampled_scopes(tree, &homes);
        place_other_scopes(tree, profile, &homes, profile->root, &tree->root);
    }
    map_free(&homes.by_scope);
    map_free(&homes.by_function);
    vec_sort(&tree->root.children, compare_nodes);
    vec_each (node, &tree->nodes)
        vec_sort(&(*node)->children, compare_nodes);
    return &tree->root;
}

struct stack_tree *stack_tree_new(const struct tree_shape *shape)
{
    struct stack_tree *tree = mem_alloc(1, sizeof *tree);

    tree->shape = *shape;
    tree->shape.callers_of = mem_strdup(shape->callers_of);
    tree->root.id = MAP_HASH_START;
    return tree;
}

void stack_tree_free(struct stack_tree *tree)
{
    if (!tree)
        return;
    clear(tree);
    vec_free(&tree->root.children);
    vec_free(&tree->nodes);
    vec_free(&tree->leaves);
    vec_free(&tree->path);
    free((void *)tree->shape.callers_of);
    free(tree);
}
