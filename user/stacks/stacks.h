/* Where the target's threads run and wait: the events of stream/stacks.h.
 *
 * A thread of its own reads what BPF has captured, unwinds it and names it. It shares nothing with
 * the rest of the session: it has its own view of the processes, and its own handles of their
 * files. All calls come from one thread. */
#pragma once

#include "linux/bpf/sampler.h"
#include "stream/event.h"
#include "stream/hot_functions.h"

#define STACKS_DEFAULT_HZ 311 /* not a round number, which could beat with the target's timers */

struct stacks_options {
    enum stack_mode mode;
    uint32_t timer_hz;
    bool keep_rate;          /* else fewer ticks are samples when the target keeps many CPUs busy */
    bool count_functions;    /* for stacks_hot_functions() */
    int64_t clock_offset_ns; /* see proc_clock_offset_ns() */
};

struct stacks;

/* Starts to read the kernel's symbols and those of process `pid`, if that is not 0. It takes long
 * enough to be worth doing while the BPF programs load. */
struct stacks *stacks_new(pid_t pid);
/* `sampler` must outlive it. */
int stacks_open(struct stacks *stacks, const struct sampler *sampler,
                const struct stacks_options *options, struct error *err);
/* Safe on NULL. The calls below do nothing unless it is open. */
void stacks_free(struct stacks *stacks);

/* Just before arming, once the target's processes are entered: starts to follow their threads. */
void stacks_prepare(struct stacks *stacks);
/* Right after EVENT_START. */
int stacks_start(struct stacks *stacks, uint64_t start_ns, const struct event_sink *sink,
                 struct error *err);
/* Delivers what is ready. `ticked_ns` is the time of the stream's last EVENT_TICK. */
void stacks_deliver(struct stacks *stacks, uint64_t ticked_ns, const struct event_sink *sink);
/* Ends the run, without waiting. */
void stacks_stop(struct stacks *stacks, uint64_t stop_ns);
/* After the last probe hit: waits for the rest, and delivers it. */
void stacks_finish(struct stacks *stacks, const struct event_sink *sink);

/* From the start of the run. Any thread may call it. */
void stacks_hot_functions(struct stacks *stacks, struct hot_functions *hot);
