/* Turns captures into the stream's samples, and joins each wait with its waker. */
#pragma once

#include "stacks/resolver.h"

/* What is remembered of a thread. Its ids are of `generation`. */
struct captured_thread {
    uint32_t generation, listing;
    uint64_t sampled_ns; /* the end of its last sample */
    uint32_t running_stack;

    uint64_t woken_out_ns; /* the start of the wait that the waker ended */
    struct short_text waker;
    uint32_t waker_stack;

    /* As it was last listed off the CPU. */
    uint64_t switches;
    uint32_t blocked_stack, runqueue_stack;
    struct short_text wait;
};

struct samples {
    struct resolver resolver;
    struct map threads;
    uint32_t listing; /* counts the lists of threads */
    uint64_t start_ns, stop_ns;
};

void samples_free(struct samples *samples);

struct captured_thread *samples_thread(struct samples *samples, uint32_t tid);
/* Forgets the threads that were in none of the last two lists, and have had no sample since. */
void samples_sweep(struct samples *samples);

/* `capture` is a record of the ring, of `size` bytes. */
void samples_take(struct samples *samples, const struct capture *capture, size_t size);
/* Posts the sample, which gets its thread and the waker of a blocked stretch from `capture`. */
void samples_post(struct samples *samples, const struct capture *capture,
                  struct thread_sample sample);
