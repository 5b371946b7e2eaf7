/* The BPF programs that take stacks (bpf/sample.bpf.h).
 *
 * Whether stacks are wanted may be known only once the target's files have been read. So they are
 * loaded apart from the other programs, as a second copy of the object that shares its maps. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "bpf/sample.h"

#include <stdbool.h>

struct tracer_bpf;

/* All zeroes if no stacks are taken. */
struct sampler {
    struct tracer_bpf *skeleton;
    volatile struct sampler_switches *switches;
    int timer_program_fd, ring_fd;
    size_t ring_bytes;
    bool sees_waits; /* else only the waits that are under way in a list of threads */
};

struct thread_captures {
    struct thread_capture *items; /* a VEC */
    size_t count, capacity;
};

/* Leaves them out of a skeleton that is yet to be loaded. */
void sampler_leave_out(struct tracer_bpf *skeleton);
/* Loads and attaches them, beside the loaded `tracer`. */
int sampler_load(struct sampler *sampler, const struct tracer_bpf *tracer, enum stack_mode mode,
                 bool has_resume_tracepoint, struct error *err);
/* Safe on all zeroes. */
void sampler_free(struct sampler *sampler);

/* Replaces `threads` by those of the target, up to `most`. */
void sampler_list_threads(const struct sampler *sampler, size_t most,
                          struct thread_captures *threads);
