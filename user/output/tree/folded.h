/* The call tree as folded stacks, which flamegraph.pl and speedscope read: one line for each path,
 * "outer;inner SELF_NS". The caller checks the stream for write errors. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

void folded_write(const struct profile *profile, FILE *out);
