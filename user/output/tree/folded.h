/* The tree as folded stacks, which flamegraph.pl and speedscope read: one line for each path,
 * "outer;inner SELF_NS". The time is sampled if the view shows stacks, and else measured. The
 * caller checks the stream for write errors. */
#pragma once

#include "output/table/summary.h"

void folded_write(FILE *out, const struct profile *profile, const struct view *view);
