/* The branches of a struct diff_tree whose time moved, as a table for each kind of time. */
#pragma once

#include "output/diff/diff_tree.h"

#include <stdio.h>

/* With `all`, also the large branches that did not move, and idle time. */
void diff_tree_write_table(FILE *out, const struct diff_tree *tree, bool all);
