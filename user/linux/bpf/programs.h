/* The loaded BPF programs and their maps. Loading attaches the tracepoints, but no probe. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "bpf/events.h"
#include "bpf/probe.h"
#include "linux/bpf/sampler.h"
#include "linux/counters/counters.h"
#include "linux/proc.h"

struct program_options {
    struct settings settings; /* the counters and the namespace are filled in here */
    size_t ring_bytes;        /* each; a power of two */
    const struct counters *counters;
};

struct programs {
    struct tracer_bpf *skeleton;
    volatile struct switches *switches;
    const volatile uint32_t *site_hits; /* see HIT_COUNTER() */
    int multi_fd; /* the probe program for uprobe_multi links, or -1 on a kernel without them */
    struct tracer_bpf *later_skeleton; /* see programs_perf_fd() */
    bool sleepable;
    int ring_fds[MAX_RINGS], notices_fd;
    size_t notices_bytes;
    bool drains_at_exit; /* else batched markers would be lost there */
    struct sampler sampler;
    VEC(struct bpf_link *) links;
    const struct bpf_link *link_lister; /* one of them, or NULL without uprobe_multi */
    VEC(int) timer_fds;
};

int programs_load(struct programs *programs, const struct program_options *options,
                  struct error *err);
/* Before the timer is first set. `settings.stacks` must have allowed it. */
int programs_load_sampler(struct programs *programs, enum stack_mode mode, struct error *err);
/* The probe program for perf links, or a negative errno. Where there are uprobe_multi links, only a
 * process without a main thread needs it, so it is loaded on first use. */
int programs_perf_fd(struct programs *programs);
/* Safe on all zeroes. */
void programs_free(struct programs *programs);

/* Runs the timer program on every CPU at this rate; 0 stops it. */
int programs_set_timer(struct programs *programs, uint32_t hz, struct error *err);

int programs_set_spec(struct programs *programs, uint32_t index, const struct probe_spec *spec);

/* Leaves a process that is there already as it is. */
int programs_add_target(struct programs *programs, pid_t pid);
void programs_set_anchor(struct programs *programs, pid_t pid, pid_t tid);
void programs_remove_target(struct programs *programs, pid_t pid);
bool programs_has_target(struct programs *programs, pid_t pid);
void programs_list_targets(struct programs *programs, struct pids *pids);

/* After this, NOTICE_HAZARD can come for the process again. */
void programs_unwatch(struct programs *programs, pid_t pid);
/* The kernel's own name for the file that we have mapped at `address`, or 0 if it cannot tell. It
 * is the same through every mount, and stays unique while the file is open. */
uint64_t programs_find_inode(struct programs *programs, const void *address);
/* Asks for NOTICE_CODE_MOVED about such a file; index 0 ends that. */
void programs_guard_file(struct programs *programs, uint64_t inode, uint32_t index);

struct thread_gap {
    uint32_t tid;
    struct gap gap;
};

struct thread_gaps {
    struct thread_gap *items; /* a VEC */
    size_t count, capacity;
};

/* Moves out the gaps of threads that have ended, or all of them. */
void programs_take_gaps(struct programs *programs, bool all, struct thread_gaps *gaps);
