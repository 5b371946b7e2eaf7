/* Sending a thread's records, in order, with an account of those that did not fit. */
#pragma once

#include "bpf/state.bpf.h"

static __always_inline void *ring_of(__u32 tid)
{
    __u32 index = tid & (settings.ring_count - 1);

    if (index & 4)
        return index & 2   ? index & 1 ? (void *)&ring7 : &ring6
               : index & 1 ? (void *)&ring5
                           : &ring4;
    return index & 2 ? index & 1 ? (void *)&ring3 : &ring2 : index & 1 ? (void *)&ring1 : &ring0;
}

#define CHECK_BYTES 2048

/* A wake-up costs the target more than an event does, and even asking for the fill level shows. */
static __always_inline __u64 wake_flag(struct thread *thread, void *ring, __u32 size)
{
    __u8 *wake_sent =
        &switches.wake_sent[thread->tid & (settings.ring_count - 1) & (MAX_RINGS - 1)];

    thread->unchecked_bytes += size;
    if (thread->unchecked_bytes < CHECK_BYTES)
        return BPF_RB_NO_WAKEUP;
    thread->unchecked_bytes = 0;
    if (*wake_sent || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < settings.wake_bytes)
        return BPF_RB_NO_WAKEUP;
    *wake_sent = true;
    return BPF_RB_FORCE_WAKEUP;
}

static __noinline bool send(struct thread *thread, void *record, __u64 size)
{
    void *ring = ring_of(thread->tid);

    return !bpf_ringbuf_output(ring, record, size, wake_flag(thread, ring, size));
}

/* The map is for a thread that never gets to send again. Its key and value go by the stack, as
 * Linux 6.1 takes neither from memory that was passed to a global function. */
static __always_inline bool publish_gap(const struct thread *thread)
{
    struct gap gap = thread->gap;
    __u32 tid = thread->tid;

    return !bpf_map_update_elem(&gaps, &tid, &gap, BPF_ANY);
}

static __always_inline void lose(struct thread *thread, __u64 count)
{
    thread->gap.lost += count;
    thread->gap.pid = thread->pid;
    thread->gap.open = true;
    if (!publish_gap(thread)) {
        __sync_fetch_and_add(&switches.homeless_losses, count);
        thread->gap.lost -= count;
    }
}

static __always_inline bool send_off_cpu(struct thread *thread, const struct off_cpu *upto)
{
    struct off_cpu now = *upto;
    struct off_cpu_record record = {{RECORD_OFF_CPU, 0, thread->tid, now.time_ns},
                                    now.blocked_ns - thread->sent.blocked_ns,
                                    now.runqueue_ns - thread->sent.runqueue_ns};

    if (now.time_ns <= thread->sent.time_ns || (__s64)(record.blocked_ns | record.runqueue_ns) < 0)
        return true;
    if (!send(thread, &record, sizeof record))
        return false;
    thread->sent = now;
    return true;
}

static __always_inline bool announce(struct thread *thread, struct task_struct *task)
{
    struct thread_record record = {.head = {RECORD_THREAD, 0, thread->tid, 0},
                                   .pid = thread->pid,
                                   .signal_stack = task->sas_ss_sp,
                                   .signal_stack_size = task->sas_ss_size};

    BPF_CORE_READ_STR_INTO(&record.name, task, comm);
    BPF_CORE_READ_STR_INTO(&record.process_name, task, group_leader, comm);
    if (!send(thread, &record, sizeof record))
        return false;
    __u32 pid = thread->pid;
    struct target *target = bpf_map_lookup_elem(&targets, &pid);
    if (target)
        target->heard = true;
    thread->announced = thread->known = true;
    thread->signal_stack = record.signal_stack;
    return true;
}

static __always_inline bool send_stack_taken(struct thread *thread, bool before_batch)
{
    struct record_head record = {RECORD_STACK_TAKEN, 0, thread->tid, thread->stack_ns};
    bool too_early = before_batch && thread->stack_unsettled;

    thread->stack_unsettled = false;
    if (!record.time_ns || too_early)
        return true;
    if (!send(thread, &record, sizeof record))
        return false;
    thread->stack_ns = 0;
    return true;
}

/* Sends what must precede the current thread's next record. Global, to be verified only once. */
__noinline int send_preamble(struct thread *thread, int before_batch)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (!thread)
        return false;
    /* SS_AUTODISARM hides the signal stack just while it is in use. */
    if (!thread->announced || (task->sas_ss_sp && task->sas_ss_sp != thread->signal_stack))
        if (!announce(thread, task))
            return false;
    if (thread->gap.open) {
        struct loss_record record = {{RECORD_LOSS, 0, thread->tid, 0}, thread->gap.lost};

        if (!send(thread, &record, sizeof record))
            return false;
        thread->gap = (struct gap){0};
        bpf_map_delete_elem(&gaps, &record.head.tid);
    }
    return send_off_cpu(thread, before_batch ? &thread->settled : &thread->off) &&
           send_stack_taken(thread, before_batch);
}

static __always_inline bool catch_up(struct thread *thread, bool before_batch)
{
    __u64 signal_stack = bpf_get_current_task_btf()->sas_ss_sp;

    return (thread->announced && !thread->gap.open && thread->off.time_ns == thread->sent.time_ns &&
            signal_stack == thread->signal_stack && !(settings.stacks && thread->stack_ns)) ||
           send_preamble(thread, before_batch);
}

/* After catch_up(). */
static __always_inline bool put_hit(struct thread *thread, const struct hit_record *hit,
                                    const __u64 *words, const __u32 word_count)
{
    const __u32 size = sizeof *hit + word_count * sizeof *words;
    void *ring = ring_of(thread->tid);
    struct hit_record *record = bpf_ringbuf_reserve(ring, size, 0);

    if (!record)
        return false;
    *record = *hit;
    for (__u32 i = 0; i < word_count; i++)
        ((__u64 *)(record + 1))[i] = words[i];
    bpf_ringbuf_submit(record, wake_flag(thread, ring, size));
    return true;
}

/* The usual hit, with as few calls as can be: where returns are mitigated, each one shows. */
static __always_inline bool send_hit(struct thread *thread, const struct hit_record *hit)
{
    return catch_up(thread, false) && put_hit(thread, hit, NULL, 0);
}

/* The current thread is exiting, or has become another program. The last one speaks for its
 * process, if that has been `heard` from. */
static __always_inline void send_thread_end(struct thread *thread, bool last, bool heard)
{
    struct record_head record = {RECORD_THREAD_END, last ? RECORD_LAST : 0, thread->tid,
                                 bpf_ktime_get_ns()};

    thread->ended = true;
    if (!thread->known && !thread->gap.open && !(last && heard))
        return;
    if (catch_up(thread, false) && send(thread, &record, sizeof record))
        return;
    thread->gap.pid = thread->pid;
    thread->gap.ended = true;
    thread->gap.process_ended = last;
    publish_gap(thread);
    __sync_fetch_and_add(&switches.gaps_ended, 1);
}
