/* The maps, and what BPF remembers of each thread of the target. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/events.h"
#include "bpf/markers.h"
#include "bpf/probe.h"
#include "vmlinux/types.h"

/* How far a marker buffer has been read. */
struct cursor {
    __u64 address; /* 0 if the slot is free */
    __u64 birth, state, flushed_ns;
};

/* Running totals, and when they last grew. */
struct off_cpu {
    __u64 blocked_ns, runqueue_ns, time_ns;
};

/* A thread's last wait, and the choice of those whose stacks are taken (bpf/sample.bpf.h). */
struct wait {
    __u64 out_ns, ready_ns, in_ns;
    __u64 blocked_ns, runqueue_ns;  /* what each part stands for; 0 if there is nothing to take */
    __u64 chosen_for_ns, chosen_ns; /* the waker's choice, for the wait that began then */
    __u32 blocked_phase, runqueue_phase;
};

struct thread {
    __u32 pid, tid, target_epoch;
    /* A uprobe program can be preempted or interrupted; the programs that then run keep out. */
    bool busy;
    bool announced, ended, sleeping;
    bool known; /* it has been announced, if under an earlier name */
    bool own;   /* the tracer's, measuring the cost of a hit */

    /* A child that is cloned without a thread pointer of its own finds its parent's buffers. */
    bool lent;           /* its cursors are with a vfork child */
    bool muted;          /* such a child outside the target */
    bool shares;         /* such a child that runs beside its parent, which goes on reading */
    __u32 borrowed_from; /* the kernel's id of a vfork child's parent */

    __u16 last_generation, last_file;
    __u64 last_address;
    __u64 signal_stack;
    struct gap gap;

    __u64 out_ns, woken_ns;
    struct off_cpu off;
    struct off_cpu settled; /* the part of `off` that precedes all undrained marker records */
    struct off_cpu sent;

    __u64 stack_ns;       /* when its stack was last taken, if it has yet to say so */
    bool stack_unsettled; /* its marker buffers were not drained then */
    struct wait wait;

    __u32 unchecked_bytes; /* sent since it last looked at how full its ring is */
    __u32 cursor_count;
    __u32 switch_count;
    struct cursor cursors[MAX_POOLS];
    struct reading totals[MAX_COUNTERS], at_switch_in[MAX_COUNTERS];
};

/* The cursors that a vfork child leaves for its parent. */
struct loan {
    struct cursor cursors[MAX_POOLS];
};

#define SCRATCH_BYTES 3072

/* Where a record too large for the stack is put together. Per thread, because of preemption. */
struct scratch {
    __u8 bytes[SCRATCH_BYTES];
};

struct buffer_key {
    __u64 address, birth;
};

const volatile struct settings settings;
struct switches switches;
__u32 site_hits[HIT_COUNTERS];

#define HASH(name, kind, key_type, value_type, entries)                                            \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

#define TASK_STORAGE(name, value_type)                                                             \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                                   \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                      \
        __type(key, int);                                                                          \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

#define RING(name, bytes)                                                                          \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                        \
        __uint(max_entries, bytes);                                                                \
    } name SEC(".maps")

HASH(specs, BPF_MAP_TYPE_ARRAY, __u32, struct probe_spec, MAX_SPECS);
HASH(targets, BPF_MAP_TYPE_HASH, __u32, struct target, MAX_PROCESSES);
HASH(gaps, BPF_MAP_TYPE_HASH, __u32, struct gap, 8192);
HASH(retired, BPF_MAP_TYPE_LRU_HASH, struct buffer_key, struct scopetop_buffer_, 128);
HASH(loans, BPF_MAP_TYPE_LRU_HASH, __u32, struct loan, 1024);
HASH(counters, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32, 1);
TASK_STORAGE(threads, struct thread);
TASK_STORAGE(scratches, struct scratch);
RING(notices, 1 << 18);

/* Not a map of maps: filling one waits for an RCU grace period for each entry. */
RING(ring0, 1 << 16);
RING(ring1, 1 << 16);
RING(ring2, 1 << 16);
RING(ring3, 1 << 16);
RING(ring4, 1 << 16);
RING(ring5, 1 << 16);
RING(ring6, 1 << 16);
RING(ring7, 1 << 16);

/* The id that the tracer's own pid namespace has for a task, or 0. The kernel's helper for this
 * fails for a task in a namespace below ours. */
static __noinline __u32 id_in_our_namespace(struct task_struct *task)
{
    if (!settings.pid_namespace)
        return BPF_CORE_READ(task, pid);

    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);

    for (__u32 level = 0; level <= deepest && level <= 32; level++) {
        struct upid *number = numbers + level * bpf_core_type_size(struct upid);

        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return id_in_our_namespace(BPF_CORE_READ(task, group_leader));
}

static __always_inline void notify_of(struct notice *notice)
{
    if (bpf_ringbuf_output(&notices, notice, sizeof *notice, BPF_RB_FORCE_WAKEUP))
        __sync_fetch_and_add(&switches.notices_lost, 1);
}

static __always_inline void notify(enum notice_type type, __u32 pid, __u32 file)
{
    notify_of(&(struct notice){type, pid, file, 0, 0});
}

static __always_inline struct thread *thread_find(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

/* Leaves one that exists as it is. */
static __always_inline struct thread *thread_create(struct task_struct *task, __u32 pid)
{
    struct thread *thread =
        bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (thread && !thread->pid) {
        thread->pid = pid;
        thread->tid = id_in_our_namespace(task);
        thread->target_epoch = switches.target_epoch;
    }
    return thread;
}

static __always_inline void *scratch_get(void)
{
    return bpf_task_storage_get(&scratches, bpf_get_current_task_btf(), NULL,
                                BPF_LOCAL_STORAGE_GET_F_CREATE);
}
