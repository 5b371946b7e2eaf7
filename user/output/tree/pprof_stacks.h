/* Sampled stacks as the samples of a pprof file.
 *
 * Running time alone has the types "samples" and "cpu", as the CPU profile of a Go program has.
 * With waiting there is a type for each kind of time, and "wall" for their sum. */
#pragma once

#include "output/tree/pprof_file.h"
#include "profile/stacks/tree.h"

void pprof_stacks_begin(struct pprof_file *file, const struct profile *profile, enum time_set set);
/* May be called again after the profile's stacks were reset; readers add equal samples up. */
void pprof_stacks_add(struct pprof_file *file, const struct profile *profile, enum time_set set);
