/* The generated skeleton, with the types that it names. */
#pragma once

#include "bpf/events.h"
#include "bpf/sample.h"

#ifdef __clang_analyzer__
/* It takes a system header's functions to free nothing, and so sees a leak in the skeleton. */
#include <bpf/libbpf.h>
void destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton destroy_skeleton
#endif
#include <tracer.skel.h>

/* The verifier takes most of a start, so a program that is not needed at once is loaded later, from
 * a second copy of the skeleton. That has the first one's settings, and no program chosen. */
struct tracer_bpf *skeleton_open_beside(const struct tracer_bpf *first);
/* It uses the first one's maps, but for `own`, which may be NULL. */
int skeleton_load_beside(struct tracer_bpf *skeleton, const struct tracer_bpf *first,
                         const struct bpf_map *own);
