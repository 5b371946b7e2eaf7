/* One tree of scopes and sampled frames, drawn from a profile that has stacks.
 *
 * A function's scope is the frame of that name. A marker goes under the frame that holds its line,
 * and any other scope right under the scope around it. Names in brackets stand for no function:
 * "[futex]" or "[kernel]" for time in the kernel, "[incomplete]" for the missing outer part of a
 * stack, and "[probes]" for the cost of the probes. */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/stacks.h"

/* The profile's stacks, or NULL if it has none to show. */
static inline const struct stack_profile *profile_stacks(const struct profile *profile)
{
    return profile->stacks && profile->stacks->whole ? profile->stacks : NULL;
}

/* A frame, a scope, both, or neither for a name in brackets. */
struct path_step {
    const char *name; /* of a scope that is no frame, without its group */
    const struct frame_info *frame;
    const struct node *scope;
};

struct stack_path {
    struct path_step *items; /* outermost first */
    size_t count, capacity;
    char wait[40]; /* room for the last one's name */
};

/* Refills `path`. Without `kernel`, the kernel's frames are one step. A scope that is no frame is
 * left out if it was probed in slices, since it would get only the samples of those. `profile` may
 * be NULL if the sum has no scope. */
void stack_path_of(const struct profile *profile, const struct stack_sum *sum, bool kernel,
                   struct stack_path *path);

/* With a scope's category and group. The caller frees it. */
char *path_step_title(const struct profile *profile, const struct path_step *step);

/* All zeroes is the usual tree. */
struct tree_shape {
    bool kernel;      /* with the kernel's frames */
    bool frames_only; /* a scope that is no frame takes no time, as suits one probed in slices */
    bool by_thread;   /* the first level is describe_owner() */
    const char
        *callers_of; /* if not NULL, the root's one child is this, and children are callers */
};

struct tree_node {
    char *name;                     /* NULL at the root */
    const struct frame_info *frame; /* one of that function's, or NULL */
    uint64_t id;                    /* of its path: the same in any tree of the same shape */
    struct tree_node *parent;
    VEC(struct tree_node *) children; /* most active time first, then most idle time */
    uint32_t depth;                   /* 0 at the root */

    /* Sampled. */
    struct sampled_times total, self;
    uint64_t samples[TIME_KIND_COUNT]; /* behind the total */
    const struct stack_sum *wait;      /* the longest of the blocked sums that end here, or NULL */

    /* Measured: the scope's calls along this path of scopes, or NULL. Probes do not see the frames
     * between scopes, so with `scope_shared` the figures also cover its other places in the tree.
     */
    const struct node *scope;
    bool scope_shared;
};

struct stack_tree;

/* Copies `shape`. */
struct stack_tree *stack_tree_new(const struct tree_shape *shape);
void stack_tree_free(struct stack_tree *tree);

/* Brings it up to date, at little cost for what it has seen before, and returns the root. Nodes
 * hold until the next update; some may have neither time nor a scope. Without stacks it is the tree
 * of scopes. */
const struct tree_node *stack_tree_update(struct stack_tree *tree, const struct profile *profile);
