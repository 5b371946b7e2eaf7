/* Every thread's state and stack at one moment, taken without stopping any. A thread that is off
 * the CPU has its stack read from its memory; one that is running shows its latest sample. */
#pragma once

#include "linux/bpf/sampler.h"
#include "stacks/samples.h"

struct listing {
    struct thread_captures threads;
    VEC(struct thread_report) reports; /* one for each of `threads` */
};

void listing_free(struct listing *listing);

/* Fills in the reports for `threads`. */
void listing_resolve(struct listing *listing, struct samples *samples,
                     const struct sampler *sampler);
/* Posts them, and the waits under way that have lasted `least_ns`. Captures up to the time of the
 * list must have been taken. */
void listing_post(const struct listing *listing, struct samples *samples, uint64_t least_ns,
                  uint64_t time_ns);
