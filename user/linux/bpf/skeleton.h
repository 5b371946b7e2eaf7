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
