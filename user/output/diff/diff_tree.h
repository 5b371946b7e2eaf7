/* The trees of two profiles' stacks as one, with each path's sampled time on both sides. */
#pragma once

#include "output/diff/diff.h"
#include "profile/stacks/tree.h"

struct diff_node {
    const char *name; /* NULL at the root */
    bool own;         /* a scope or the program's own function, as against a library's */
    struct change changes[TIME_KIND_COUNT]; /* of its total */
    VEC(struct diff_node) children;
};

/* All zeroes is empty. */
struct diff_tree {
    struct stack_tree *sides[DIFF_SIDES];
    struct diff_node root;
};

/* Returns false, and leaves it empty, unless both profiles have stacks. Paths that have next to no
 * time on either side are left out. */
bool diff_tree_build(struct diff_tree *tree, const struct diff *diff);
void diff_tree_free(struct diff_tree *tree);
