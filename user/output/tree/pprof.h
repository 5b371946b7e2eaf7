/* The call tree as a gzipped profile.proto, which `go tool pprof` reads. Its sample types are
 * calls, wall time and, where they were measured, CPU time, waiting and each counter. The caller
 * checks the stream for write errors. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

void pprof_write(const struct profile *profile, FILE *out);
