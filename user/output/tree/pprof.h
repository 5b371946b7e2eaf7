/* The tree as a gzipped profile.proto, which `go tool pprof` reads. If the view shows stacks, it
 * holds those alone. Otherwise its sample types are calls, wall time and, where they were measured,
 * CPU time, waiting and each counter. The caller checks the stream for write errors. */
#pragma once

#include "output/table/summary.h"

void pprof_write(FILE *out, const struct profile *profile, const struct view *view);
