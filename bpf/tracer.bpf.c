/* The BPF programs. They filter by process, stamp events and send them; all pairing and arithmetic
 * is left to user space. */
#include "bpf/guard.bpf.h"
#include "bpf/hit.bpf.h"
#include "bpf/sample.bpf.h"

/* BPF_PROG() adds a parameter. */
#pragma clang diagnostic ignored "-Wunused-parameter"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* ---- Probes. A program is loaded for one kind of link, so each comes twice. ---- */

SEC("uprobe")
int hit_multi(void *registers)
{
    return handle_hit(registers, false);
}

SEC("uprobe")
int hit_perf(void *registers)
{
    return handle_hit(registers, false);
}

SEC("uprobe.s")
int hit_multi_sleepable(void *registers)
{
    return handle_hit(registers, true);
}

SEC("uprobe.s")
int hit_perf_sleepable(void *registers)
{
    return handle_hit(registers, true);
}

/* ---- The scheduler. ---- */

static __always_inline void switch_out(struct thread *thread, bool sleeping)
{
    if (!thread->busy)
        drain(thread, false);
    if (settings.counter_count)
        counters_switch_out(thread);
    thread->sleeping = sleeping;
    thread->woken_ns = 0;
}

static __always_inline void switch_in(struct thread *thread, __u64 now_ns)
{
    if (settings.counter_count)
        counters_switch_in(thread);
    if (!thread->out_ns)
        return;

    __u64 ready_ns = !thread->sleeping                   ? thread->out_ns
                     : thread->woken_ns > thread->out_ns ? thread->woken_ns
                                                         : now_ns;
    if (ready_ns > now_ns)
        ready_ns = now_ns;
    end_wait(thread, ready_ns, now_ns);
    thread->off.blocked_ns += ready_ns - thread->out_ns;
    thread->off.runqueue_ns += now_ns - ready_ns;
    thread->off.time_ns = now_ns;
    thread->out_ns = 0;
    if (thread->busy)
        return;
    thread->settled = thread->off;
    /* Otherwise it waits for the thread's next record, and an idle thread sends nothing. */
    if (settings.thread_states && thread->announced && !thread->ended && !thread->gap.open &&
        switches.phase == PHASE_ARMED)
        send_off_cpu(thread, &thread->settled);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
    struct thread *leaving = thread_find(previous), *coming = thread_find(next);

    watch_for_hazards(previous);
    /* Two tests: clang would make one of `leaving | coming`, which older verifiers refuse. */
    if (!leaving) {
        barrier_var(coming);
        if (!coming)
            return 0;
    }
    if (leaving)
        switch_out(leaving, !preempted && previous->__state);
    __u64 now_ns = bpf_ktime_get_ns();
    if (leaving)
        leaving->out_ns = now_ns;
    if (coming)
        switch_in(coming, now_ns);
    return 0;
}

/* Some kernels pass over on_switch now and then for the thread that comes in, whose wait would
 * count as CPU time. This runs in that thread, before on_resume. */
SEC("tp_btf/sched_exit_tp")
int after_switch(void *context __attribute__((unused)))
{
    struct thread *thread = thread_find(bpf_get_current_task_btf());

    if (thread && thread->out_ns)
        switch_in(thread, bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    struct thread *thread = thread_find(task);

    if (thread && !thread->woken_ns)
        thread->woken_ns = bpf_ktime_get_ns();
    return 0;
}

/* Unlike sched_wakeup, it always fires in the waker. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    sample_waker(arguments, (struct task_struct *)arguments[0]);
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *context)
{
    sample_wait(context);
    return 0;
}

/* For kernels without that tracepoint. */
SEC("kprobe")
int on_resume_probe(void *context)
{
    sample_wait(context);
    return 0;
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (task)
        list_thread(context->meta->seq, task);
    return 0;
}

/* ---- Other tracers ---- */

SEC("iter/bpf_link")
int list_links(struct bpf_iter__bpf_link *context)
{
    struct bpf_link *link = context->link;

    if (!link || link->type != LINK_TYPE_UPROBE_MULTI)
        return 0;
    struct bpf_uprobe_multi_link *multi =
        (void *)(as_number(link) - bpf_core_field_offset(struct bpf_uprobe_multi_link, link));
    struct listed_link listed = {link->id, BPF_CORE_READ(link, prog, aux, id),
                                 BPF_CORE_READ(multi, path.dentry, d_inode, i_ino)};

    bpf_seq_write(context->meta->seq, &listed, sizeof listed);
    return 0;
}

/* ---- The timer: drains a thread that neither flushes nor is switched out, and takes samples. ----
 */

static __always_inline int handle_timer(void *context, bool sampling)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool outsider;

    if (task->flags & PF_EXITING)
        return 0;
    struct thread *thread = sampling ? current_thread(false, &outsider, true) : thread_find(task);
    if (!thread || thread->own)
        return 0;
    if (!thread->busy)
        drain(thread, false);
    if (sampling)
        sample_running(context, thread);
    return 0;
}

SEC("perf_event")
int on_timer(void *context)
{
    return handle_timer(context, false);
}

SEC("perf_event")
int on_sampling_timer(void *context)
{
    return handle_timer(context, true);
}

/* ---- Processes. ---- */

/* A child without a thread pointer of its own writes into its parent's buffers. */
static __always_inline void share_buffers(struct task_struct *parent, struct task_struct *child,
                                          __u32 pid, __u64 flags, const struct target *target,
                                          bool followed)
{
    struct thread *thread = thread_create(child, pid);

    if (!thread)
        return;
    thread->muted = !followed;
    thread->target_epoch -= !followed;
    thread->shares = !(flags & CLONE_VFORK);
    if (thread->shares)
        return;
    struct thread *lender = thread_create(parent, process_id(parent));
    if (lender)
        lend_cursors(lender, thread, target, THREAD_POINTER(child));
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_fork, struct task_struct *child, __u64 flags)
{
    struct task_struct *parent = bpf_get_current_task_btf();
    __u32 parent_pid = process_id(parent), pid = process_id(child);
    struct target *target = bpf_map_lookup_elem(&targets, &parent_pid);
    bool followed = target && (settings.follow_children || pid == parent_pid);

    if (pid != parent_pid) {
        if (followed) {
            struct target copy = *target;

            copy.anchor_tid = copy.heard = 0;
            bpf_map_update_elem(&targets, &pid, &copy, BPF_ANY);
        } else if (bpf_map_lookup_elem(&targets, &pid)) {
            bpf_map_delete_elem(&targets, &pid); /* an earlier process with this pid */
        }
        if (target)
            notify_of(&(struct notice){NOTICE_FORK, pid, 0, parent_pid, 0});
    }
    if (settings.stacks && sampler.on && followed)
        follow_thread(child, pid);
    if (!settings.batch || !target)
        return 0;
    if ((flags & (CLONE_VM | CLONE_SETTLS)) == CLONE_VM)
        share_buffers(parent, child, pid, flags, target, followed);
    else if (followed && target->pools[0])
        adopt_buffers(thread_create(child, pid), target, THREAD_POINTER(child));
    return 0;
}

static __always_inline void before_memory_is_lost(void)
{
    struct thread *thread = thread_find(bpf_get_current_task_btf());

    if (!thread)
        return;
    thread->busy = true;
    barrier();
    drain_for_good(thread);
    barrier();
    thread->busy = false;
}

SEC("tp_btf/sched_prepare_exec")
int before_exec(void *context __attribute__((unused)))
{
    before_memory_is_lost();
    return 0;
}

/* For kernels whose tracepoints at exit and exec fire only when the memory has gone. */
SEC("kprobe")
int before_memory_goes(void *context __attribute__((unused)))
{
    before_memory_is_lost();
    return 0;
}

static __always_inline void end_thread(struct task_struct *task, __u32 pid,
                                       const struct target *target, bool last)
{
    bool heard = target && target->heard;
    struct thread *thread = last && heard ? thread_create(task, pid) : thread_find(task);

    if (!thread)
        return;
    thread->busy = true;
    barrier();
    drain_for_good(thread);
    send_thread_end(thread, last, heard);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int former_pid)
{
    __u32 pid = process_id(task);
    struct target *target = bpf_map_lookup_elem(&targets, &pid);

    end_thread(task, pid, target, true);
    bpf_task_storage_delete(&threads, task);
    bpf_task_storage_delete(&replacements, task);
    if (!target)
        return 0;
    *target = (struct target){0};
    if (settings.stacks && sampler.on)
        follow_thread(task, pid);
    /* Another thread has taken the main thread's place. */
    if (former_pid != task->pid)
        notify(NOTICE_UNANCHORED, pid, 0);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    __u32 pid = process_id(task);
    struct target *target = bpf_map_lookup_elem(&targets, &pid);
    bool last = !task->signal->live.counter;

    end_thread(task, pid, target, last);
    if (!target)
        return 0;
    if (last) {
        bpf_map_delete_elem(&targets, &pid);
        notify(NOTICE_EXIT, pid, 0);
    } else if (target->anchor_tid && id_in_our_namespace(task) == target->anchor_tid) {
        notify(NOTICE_UNANCHORED, pid, 0);
    }
    return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task)
{
    struct thread *thread = thread_find(task);

    if (thread)
        thread->announced = false;
    return 0;
}

/* ---- Mappings. ---- */

SEC("tp_btf/mmap_lock_start_locking")
int on_mmap_lock(void *context __attribute__((unused)))
{
    before_remapping();
    return 0;
}

/* On the system calls themselves, where that tracepoint would slow every page fault. */
SEC("kprobe")
int on_mapping_call(void *context __attribute__((unused)))
{
    before_remapping();
    return 0;
}

/* Run by user space, with an address of its own. */
SEC("raw_tp")
int identify(__u64 *arguments)
{
    return (int)find_inode(arguments[0]);
}
