/* Taking stacks: of a running thread, of a wait, of its waker, and of all threads at once.
 *
 * A thread's stack is the same after a wait as before it. So it is copied when the thread runs
 * again, when the wait's length is known, and the waits that are passed over cost next to nothing.
 */
#pragma once

#include "bpf/hit.bpf.h"
#include "bpf/sample.h"

#define MAX_STACK_BYTES ((CAPTURE_MAX_PAGES - 1) * CAPTURE_PAGE)
#define GUESSED_STACK_BYTES (7 * CAPTURE_PAGE)
#define USUAL_STACK_LIMIT (8 << 20)
#define LEAST_GO_STACK 2048
#define PHASE_BITS 24

#ifdef __TARGET_ARCH_x86
#define SAVED_WORDS REGISTER_WORDS
#else
#define SAVED_WORDS CAPTURE_REGISTERS /* with the system call's number and first argument */
#endif

struct sampler_switches sampler;
RING(captures, 1 << 16);

static __always_inline bool is_sampled(const struct thread *thread)
{
    __u32 pid = thread->pid;

    return sampler.on && !thread->own && !thread->ended &&
           (thread->target_epoch == switches.target_epoch || bpf_map_lookup_elem(&targets, &pid));
}

/* Where the stack ends, or 0: the main thread's below its arguments, a goroutine's where its
 * descriptor says, and any other thread's at its thread pointer, which C libraries keep on top. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 registers, __u64 sp)
{
    __u64 top = BPF_CORE_READ(task, mm, start_stack), g = read_register(registers, WORD_G);
    __u64 bounds[2] = {0};

    if (top - sp < USUAL_STACK_LIMIT)
        return top;
    if (g >= CAPTURE_PAGE && !(g % 8) && task == bpf_get_current_task_btf())
        bpf_probe_read_user(bounds, sizeof bounds, (void *)g);
    __u64 size = bounds[1] - bounds[0];
    if (sp - bounds[0] < size && size >= LEAST_GO_STACK && !(size & (size - 1)))
        return bounds[1];
    top = THREAD_POINTER(task);
    return top - sp < USUAL_STACK_LIMIT ? top : 0;
}

struct stack_bounds {
    __u64 start, end;
    bool known;
};

static __always_inline struct stack_bounds find_stack(struct task_struct *task)
{
    __u64 registers = as_number((void *)bpf_task_pt_regs(task));
    __u64 sp = read_register(registers, WORD_SP), top = stack_top(task, registers, sp);
    __u64 start = sp - CAPTURE_RED_ZONE, size = top ? top - start : GUESSED_STACK_BYTES;

    return (struct stack_bounds){start, start + (size < MAX_STACK_BYTES ? size : MAX_STACK_BYTES),
                                 top};
}

static __always_inline void describe(struct capture *capture, struct task_struct *task,
                                     const struct thread *thread, const struct stack_bounds *stack)
{
    __builtin_memset(capture, 0, __builtin_offsetof(struct capture, registers));
    BPF_CORE_READ_STR_INTO(&capture->name, task, comm);
    capture->flags = CAPTURE_OUTSIDER;
    if (!thread)
        return;
    capture->flags = (thread->busy ? CAPTURE_IN_PROBE : 0) | (stack->known ? CAPTURE_TOP_KNOWN : 0);
    capture->pid = thread->pid;
    capture->tid = thread->tid;
    capture->stack_start = stack->start;
    capture->stack_end = stack->end;
    bpf_probe_read_kernel(capture->registers, SAVED_WORDS * sizeof(__u64),
                          (void *)as_number((void *)bpf_task_pt_regs(task)));

    struct uprobe_task *probing = BPF_CORE_READ(task, utask);
    if (probing && BPF_CORE_READ(probing, active_uprobe)) {
        capture->slot_address = BPF_CORE_READ(probing, xol_vaddr);
        capture->probed_address = BPF_CORE_READ(probing, vaddr);
    }
}

/* Page by page, since a large frame may hold pages that were never touched. They read as zeroes. */
static __always_inline void copy_stack(struct capture *capture, const __u32 pages)
{
    __u64 first = capture->stack_start & -CAPTURE_PAGE;

    for (__u32 i = 0; i < pages; i++) {
        __u64 page = first + i * CAPTURE_PAGE;
        __u64 skip = i ? 0 : capture->stack_start % CAPTURE_PAGE;
        __u64 size = *(volatile __u64 *)&capture->stack_end - page;

        if ((__s64)size <= 0)
            break;
        size = (size < CAPTURE_PAGE ? size : CAPTURE_PAGE) - skip;
        barrier_var(size);
        if (size > CAPTURE_PAGE)
            break;
        if (bpf_probe_read_user((char *)(capture + 1) + i * CAPTURE_PAGE + skip, size,
                                (void *)(page + skip)) &&
            i && !(capture->flags & CAPTURE_TOP_KNOWN))
            capture->stack_end = page;
    }
}

static __always_inline void follow_frame_pointers(struct capture *capture, __u64 frame)
{
    for (__u32 i = 0; i < CAPTURE_CHAIN; i++) {
        __u64 record[2];

        /* A read that fails is slow, and most programs keep something else in the register. */
        if (frame < CAPTURE_PAGE || frame % 8 ||
            bpf_probe_read_user(record, sizeof record, (void *)frame)) {
            capture->chain[i] = 0;
            return;
        }
        frame = record[0];
        capture->chain[i] = record[1];
    }
}

/* What only the caller of take_stack() knows. */
struct occasion {
    __u64 time_ns, out_ns, ready_ns, running_ns, blocked_ns, runqueue_ns;
    __u32 type, woken_tid;
};

static __always_inline __u64 capture_wake_flag(void)
{
    if (sampler.wake_sent || bpf_ringbuf_query(&captures, BPF_RB_AVAIL_DATA) < sampler.wake_bytes)
        return BPF_RB_NO_WAKEUP;
    sampler.wake_sent = true;
    return BPF_RB_FORCE_WAKEUP;
}

/* Of the current thread, which is an outsider if `thread` is NULL. */
static __always_inline void take_stack(void *context, const struct thread *thread,
                                       const struct occasion *occasion)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct stack_bounds stack = {0};
    __u32 pages = 2;

    if (thread && settings.stacks == STACKS_WHOLE)
        stack = find_stack(task);
    /* The ring takes only sizes that are constants, as `pages` is on each path through here. */
    __u64 needed = stack.end - (stack.start & -CAPTURE_PAGE);
    while (pages < CAPTURE_MAX_PAGES && pages * CAPTURE_PAGE < needed) {
        pages *= 2;
        barrier_var(pages);
    }
    struct capture *capture =
        bpf_ringbuf_reserve(&captures, sizeof *capture + pages * CAPTURE_PAGE, 0);
    if (!capture) {
        if (occasion->type != CAPTURE_WAKER)
            __sync_fetch_and_add(&sampler.lost, 1);
        return;
    }
    describe(capture, task, thread, &stack);
    capture->type = occasion->type;
    capture->woken_tid = occasion->woken_tid;
    capture->time_ns = occasion->time_ns;
    capture->out_ns = occasion->out_ns;
    capture->ready_ns = occasion->ready_ns;
    capture->running_ns = occasion->running_ns;
    capture->blocked_ns = occasion->blocked_ns;
    capture->runqueue_ns = occasion->runqueue_ns;

    long size = bpf_get_stack(context, capture->kernel, sizeof capture->kernel, 0);
    capture->kernel_depth = size > 0 ? (__u64)size / sizeof(__u64) : 0;
    follow_frame_pointers(capture, stack.end ? capture->registers[WORD_FP] : 0);
    copy_stack(capture, pages);
    bpf_ringbuf_submit(capture, capture_wake_flag());
}

/* The thread's next record will say that the scopes open until then are this stack's. */
static __always_inline void mark_scopes(struct thread *thread, __u64 time_ns)
{
    /* An earlier stack's mark has to go before the records that are about to be drained. */
    if (thread->busy && thread->stack_ns)
        return;
    /* The timer may have come between the end of a wait and the taking of its stack. */
    if (time_ns > thread->stack_ns)
        thread->stack_ns = time_ns;
    thread->stack_unsettled = thread->busy;
}

static __always_inline void sample_running(void *context, struct thread *thread)
{
    __u32 stride = sampler.stride;

    if (!is_sampled(thread) || (stride > 1 && bpf_get_prandom_u32() % stride))
        return;
    struct occasion occasion = {.type = CAPTURE_RUNNING,
                                .time_ns = bpf_ktime_get_ns(),
                                .running_ns = sampler.period_ns * stride};
    sampler.samples_taken++;
    mark_scopes(thread, occasion.time_ns);
    take_stack(context, thread, &occasion);
}

/* Returns what the wait stands for at least, or 0 to pass it over. `phase` is the part of a quantum
 * that earlier waits have filled. */
static __always_inline __u64 choose_wait(const struct thread *thread, __u32 *phase, __u64 length_ns)
{
    __u64 quantum_ns = sampler.quantum_ns;

    if (thread->known && quantum_ns > LONG_WAIT_NS)
        quantum_ns = LONG_WAIT_NS;
    if (length_ns < quantum_ns) {
        *phase += (length_ns << PHASE_BITS) / quantum_ns;
        if (!(*phase >> PHASE_BITS))
            return 0;
        *phase &= (1 << PHASE_BITS) - 1;
    }
    if (++sampler.waits_taken > WAIT_BURST && !(sampler.waits_taken % 16) &&
        sampler.quantum_ns < MAX_QUANTUM_NS / 2)
        sampler.quantum_ns *= 2;
    return quantum_ns;
}

/* A thread that the scheduler's programs are to follow from now on. */
static __always_inline struct thread *follow_thread(struct task_struct *task, __u32 pid)
{
    struct thread *thread = thread_find(task) ?: thread_create(task, pid);

    /* A thread that waits for less than a quantum in all must have its chance too. */
    if (thread && !thread->wait.blocked_phase) {
        thread->wait.blocked_phase = bpf_get_prandom_u32() >> (32 - PHASE_BITS);
        thread->wait.runqueue_phase = bpf_get_prandom_u32() >> (32 - PHASE_BITS);
    }
    return thread;
}

/* In the waker, who alone can copy its stack, and so has to make the choice. */
static __always_inline void sample_waker(void *context, struct task_struct *task)
{
    struct thread *woken = thread_find(task);
    __u64 out_ns = woken ? *(volatile __u64 *)&woken->out_ns : 0;

    if (!out_ns || !woken || !woken->sleeping || !is_sampled(woken))
        return;
    struct occasion occasion = {.type = CAPTURE_WAKER,
                                .time_ns = bpf_ktime_get_ns(),
                                .out_ns = out_ns,
                                .woken_tid = woken->tid};
    woken->wait.chosen_for_ns = out_ns;
    woken->wait.chosen_ns =
        choose_wait(woken, &woken->wait.blocked_phase, occasion.time_ns - out_ns);
    if (!woken->wait.chosen_ns)
        return;
    struct thread *waker = thread_find(bpf_get_current_task_btf());
    take_stack(context, waker && is_sampled(waker) ? waker : NULL, &occasion);
}

/* Still in the thread that goes, where the memory of the one that comes cannot be read. */
static __always_inline void end_wait(struct thread *thread, __u64 ready_ns, __u64 now_ns)
{
    struct wait *wait = &thread->wait;

    if (!settings.stacks || !sampler.waits || !is_sampled(thread))
        return;
    wait->blocked_ns = wait->chosen_for_ns == thread->out_ns
                           ? wait->chosen_ns
                           : choose_wait(thread, &wait->blocked_phase, ready_ns - thread->out_ns);
    wait->runqueue_ns = choose_wait(thread, &wait->runqueue_phase, now_ns - ready_ns);
    wait->out_ns = thread->out_ns;
    wait->ready_ns = ready_ns;
    wait->in_ns = now_ns;
}

static __always_inline void sample_wait(void *context)
{
    struct thread *thread = thread_find(bpf_get_current_task_btf());

    if (!thread || !(thread->wait.blocked_ns | thread->wait.runqueue_ns))
        return;
    struct occasion occasion = {.type = CAPTURE_WAIT,
                                .time_ns = thread->wait.in_ns,
                                .out_ns = thread->wait.out_ns,
                                .ready_ns = thread->wait.ready_ns,
                                .blocked_ns = thread->wait.blocked_ns,
                                .runqueue_ns = thread->wait.runqueue_ns};
    thread->wait.blocked_ns = thread->wait.runqueue_ns = 0;
    mark_scopes(thread, occasion.time_ns);
    take_stack(context, thread, &occasion);
}

/* Its size differs between kernels, and its first byte serves in each. */
struct task_struct___running {
    __u8 on_cpu;
} __attribute__((preserve_access_index));

/* Too large for the stack. Only one thread of the tracer runs the iterator. */
struct thread_capture listed;

static __always_inline void note_own_id(struct task_struct *task)
{
    struct pid *tid = BPF_CORE_READ(task, thread_pid);
    __u64 at = bpf_core_field_offset(struct pid, numbers) +
               BPF_CORE_READ(tid, level) * bpf_core_type_size(struct upid);
    struct upid *thread = (void *)tid + at;

    listed.pid_namespace = BPF_CORE_READ(thread, ns, ns.inum);
    listed.own_tid = BPF_CORE_READ(thread, nr);
}

/* Also starts the clock of a wait that began before the attach. */
static __always_inline void list_thread(struct seq_file *out, struct task_struct *task)
{
    __u32 pid = process_id(task);
    struct capture *capture = &listed.capture;

    if ((task->flags & PF_EXITING) || !bpf_map_lookup_elem(&targets, &pid))
        return;
    struct thread *thread = follow_thread(task, pid);
    if (!thread)
        return;
    listed.switches = task->nvcsw + task->nivcsw;

    struct stack_bounds stack = find_stack(task);
    bool on_cpu = BPF_CORE_READ((struct task_struct___running *)task, on_cpu);
    bool asleep = task->__state;
    describe(capture, task, thread, &stack);
    capture->type = CAPTURE_THREAD;
    capture->flags |= on_cpu ? CAPTURE_ON_CPU : asleep ? CAPTURE_ASLEEP : 0;
    capture->time_ns = bpf_ktime_get_ns();
    if (!on_cpu && !thread->out_ns) {
        thread->sleeping = asleep;
        thread->out_ns = capture->time_ns;
    }
    capture->out_ns = thread->out_ns;
    capture->ready_ns = thread->sleeping ? thread->woken_ns : thread->out_ns;
    note_own_id(task);

    long size = on_cpu ? 0 : bpf_get_task_stack(task, capture->kernel, sizeof capture->kernel, 0);
    capture->kernel_depth = size > 0 ? (__u64)size / sizeof(__u64) : 0;
    bpf_seq_write(out, &listed, sizeof listed);
}
