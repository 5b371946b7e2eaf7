/* Batched markers: copying a thread's buffers into its ring. Nothing here writes to the target;
 * each tracer keeps its own cursors, so several can read one buffer. */
#pragma once

#include "bpf/rings.bpf.h"

/* The start of struct scopetop_buffer_. */
struct buffer_head {
    __u64 state, birth, pool, flushed, lease, busy;
};
_Static_assert(sizeof(struct buffer_head) == __builtin_offsetof(struct scopetop_buffer_, words),
               "");

_Static_assert(sizeof(struct batch_record) + SCOPETOP_BUFFER_WORDS_ * sizeof(__u64) <=
                   MAX_RECORD_BYTES,
               "");

#define STATE_WORDS(state) ((__u32)(state)&0xffff)
#define STATE_ROUND(state) ((__u16)((state) >> 16))
#define STATE_EVENTS(state) ((__u32)((state) >> 32))

/* A reservation's size must be a constant. */
static __always_inline bool send_words(struct thread *thread, const struct batch_record *head,
                                       const void *words, bool in_kernel, const __u32 room)
{
    void *ring = ring_of(thread->tid);
    __u64 size = head->words * sizeof(__u64);
    struct batch_record *record = bpf_ringbuf_reserve(ring, room, 0);

    if (!record)
        return false;
    *record = *head;
    barrier_var(size);
    if (size > room - sizeof *record || (in_kernel ? bpf_probe_read_kernel(record + 1, size, words)
                                                   : bpf_probe_read_user(record + 1, size, words)))
        record->words = 0;
    bpf_ringbuf_submit(record, wake_flag(thread, ring, room));
    return true;
}

__noinline int send_batch(struct thread *thread, const struct batch_record *head, __u64 address,
                          int in_kernel)
{
    if (!thread || !head)
        return false;
    const void *words = (const void *)address;
    __u64 size = sizeof *head + head->words * sizeof(__u64);

    if (size <= 128)
        return send_words(thread, head, words, in_kernel, 128);
    if (size <= 512)
        return send_words(thread, head, words, in_kernel, 512);
    if (size <= 2048)
        return send_words(thread, head, words, in_kernel, 2048);
    if (size <= 6144)
        return send_words(thread, head, words, in_kernel, 6144);
    return send_words(thread, head, words, in_kernel, MAX_RECORD_BYTES);
}

enum drain_result {
    DRAIN_SENT = 1 << 0,
    DRAIN_DONE = 1 << 1, /* the cursor is of no more use */
};

/* A new buffer at the same address is born further from the old one than this. */
#define MOST_OWNERS (1 << 20)

/* Another thread has taken the buffer, which this one had long left idle. It has been drained many
 * times over since its last record, unless there is no timer and it never left its CPU. */
static __always_inline int buffer_passed_on(struct thread *thread, const struct cursor *cursor,
                                            __u64 birth)
{
    const struct scopetop_buffer_ *buffer = (const void *)cursor->address;
    __u64 state;

    if (birth == cursor->birth + 1 && switches.phase != PHASE_WARMING &&
        !bpf_probe_read_user(&state, sizeof state, &buffer->words[SCOPETOP_BUFFER_WORDS_ - 1]) &&
        STATE_EVENTS(state) != STATE_EVENTS(cursor->state))
        lose(thread, STATE_EVENTS(state) - STATE_EVENTS(cursor->state));
    return DRAIN_DONE;
}

__noinline int drain_buffer(struct thread *thread, struct cursor *cursor, int last)
{
    if (!thread || !cursor)
        return 0;
    struct buffer_head head;
    __u64 address = cursor->address;
    bool unread = bpf_probe_read_user(&head, sizeof head, (void *)address);
    bool gone = unread || head.birth != cursor->birth;

    if (gone) {
        struct buffer_key key = {cursor->address, cursor->birth};
        struct scopetop_buffer_ *copy = bpf_map_lookup_elem(&retired, &key);

        /* The page may only be swapped out. */
        if (!copy && unread && !last)
            return 0;
        if (!copy && !unread && head.birth - cursor->birth < MOST_OWNERS)
            return buffer_passed_on(thread, cursor, head.birth);
        if (!copy) {
            lose(thread, 0);
            return DRAIN_DONE;
        }
        head.state = copy->state;
        /* Through memory, as a global function takes no pointer for a number. */
        bpf_probe_read_kernel(&address, sizeof address, &copy);
    }

    __u32 from =
        STATE_ROUND(head.state) == STATE_ROUND(cursor->state) ? STATE_WORDS(cursor->state) : 0;
    struct batch_record record = {
        {RECORD_BATCH, thread->cursor_count > 1 ? RECORD_PART : 0, thread->tid, 0},
        STATE_WORDS(head.state) - from,
        STATE_EVENTS(head.state) - STATE_EVENTS(cursor->state)};
    int result = 0;

    cursor->state = head.state;
    if (record.events && switches.phase != PHASE_WARMING && !thread->muted) {
        __sync_fetch_and_add(&switches.batched_events, record.events);
        if (catch_up(thread, true) &&
            send_batch(thread, &record, address + sizeof head + from * sizeof(__u64), gone))
            result = DRAIN_SENT;
        else
            lose(thread, record.events);
    }
    /* A link for one process does not see a vfork child's flush. */
    if (thread->borrowed_from)
        cursor->flushed_ns = bpf_ktime_get_ns();
    /* Its next record will follow a flush, which brings it back. */
    if (gone || last || (!head.busy && bpf_ktime_get_ns() - cursor->flushed_ns > LEASE_BOUND_NS))
        result |= DRAIN_DONE;
    return result;
}

/* Returns false while the vfork child still has them. */
__noinline int take_cursors_back(struct thread *thread)
{
    __u32 id = (__u32)bpf_get_current_pid_tgid();
    const struct loan *loan = bpf_map_lookup_elem(&loans, &id);

    if (!thread || !loan)
        return false;
    __builtin_memcpy(thread->cursors, loan->cursors, sizeof loan->cursors);
    bpf_map_delete_elem(&loans, &id);
    thread->lent = false;
    thread->cursor_count = 0;
    for (int i = 0; i < MAX_POOLS; i++)
        thread->cursor_count += (thread->cursors[i].address | -thread->cursors[i].address) >> 63;
    return true;
}

/* Drains the current thread's buffers; `last` if its memory is about to go. */
__noinline int drain_all(struct thread *thread, int last)
{
    if (!thread || (thread->lent && !take_cursors_back(thread)))
        return 0;
    __u32 done = 0, sent = 0;

    for (int i = 0; i < MAX_POOLS; i++) {
        if (!thread->cursors[i].address)
            continue;
        int result = drain_buffer(thread, &thread->cursors[i], last);

        /* No branches: each would double the states that the verifier walks. */
        thread->cursors[i].address &= (__u64)(result >> 1 & 1) - 1;
        done += result >> 1 & 1;
        sent |= result;
    }
    if ((sent & DRAIN_SENT) && thread->cursor_count > 1) {
        struct record_head merge = {RECORD_MERGE, 0, thread->tid, 0};

        /* If it does not fit, the thread's next record has the same effect. */
        send(thread, &merge, sizeof merge);
    }
    thread->cursor_count -= done;
    return 0;
}

static __always_inline void drain(struct thread *thread, bool last)
{
    if (settings.batch && thread->cursor_count)
        drain_all(thread, last);
}

/* The current thread is about to lose its memory. */
static __always_inline void drain_for_good(struct thread *thread)
{
    __u32 parent = thread->borrowed_from;

    drain(thread, !parent);
    if (!settings.batch || !parent)
        return;
    bpf_map_update_elem(&loans, &parent, thread->cursors, BPF_ANY);
    thread->borrowed_from = thread->cursor_count = 0;
}

/* Follows a buffer from where it is now. Returns its pool, or 0. */
static __always_inline __u64 follow(struct thread *thread, __u64 address)
{
    struct buffer_head head;

    if (bpf_probe_read_user(&head, sizeof head, (void *)address))
        return 0;
    for (int i = 0; i < MAX_POOLS; i++) {
        if (thread->cursors[i].address)
            continue;
        thread->cursors[i] = (struct cursor){address, head.birth, head.state, bpf_ktime_get_ns()};
        thread->cursor_count++;
        return head.pool;
    }
    lose(thread, 0);
    return 0;
}

static __always_inline void remember_pool(__u32 pid, __u64 pool)
{
    struct target *target = bpf_map_lookup_elem(&targets, &pid);
    __u64 row[3]; /* the magic, the first pool and their count */

    if (!target || !pool)
        return;
    /* A row is remembered as one: pools are aligned, so the low bits have room for its length. */
    if (!bpf_probe_read_user(row, sizeof row, &((struct scopetop_shelf_ *)pool)->magic) &&
        row[0] == ~SCOPETOP_MAGIC_)
        pool = row[1] | ((row[2] - 1) & (SCOPETOP_MOST_POOLS_ - 1));
    for (int i = 0; i < MAX_POOLS; i++) {
        if (target->pools[i] == pool || !target->pools[i]) {
            target->pools[i] = pool;
            return;
        }
    }
    target->pools[bpf_get_prandom_u32() % MAX_POOLS] = pool;
}

/* The buffer has just been drained, if it was being followed. */
__noinline int buffer_flushed(struct thread *thread, __u64 address)
{
    if (!thread)
        return 0;
    /* Its records cannot be told from its parent's, or its child's cursors never came back. */
    if (thread->shares || thread->lent)
        lose(thread, 0);
    if (thread->shares)
        return 0;
    if (thread->lent) {
        __builtin_memset(thread->cursors, 0, sizeof thread->cursors);
        thread->cursor_count = 0;
        thread->lent = false;
    }
    for (int i = 0; i < MAX_POOLS; i++) {
        if (thread->cursors[i].address == address) {
            thread->cursors[i].flushed_ns = bpf_ktime_get_ns();
            return 0;
        }
    }
    remember_pool(thread->pid, follow(thread, address));
    return 0;
}

/* Keeps a copy for the buffer's own thread, whose next drain may find it unmapped. */
__noinline int buffer_retired(__u64 address)
{
    static struct scopetop_buffer_ blank;
    struct buffer_head head;

    if (bpf_probe_read_user(&head, sizeof head, (void *)address))
        return 0;
    struct buffer_key key = {address, head.birth};
    bpf_map_update_elem(&retired, &key, &blank, BPF_NOEXIST);

    struct scopetop_buffer_ *copy = bpf_map_lookup_elem(&retired, &key);
    __u64 size = sizeof head + STATE_WORDS(head.state) * sizeof(__u64);
    if (copy && size <= sizeof *copy && !bpf_probe_read_user(copy, size, (void *)address))
        copy->state = head.state;
    return 0;
}

/* A new task may carry on, within its lease, the buffer of its parent or of a dead thread. */
__noinline int adopt_buffer(struct thread *thread, __u64 pool, __u64 thread_pointer)
{
    __u64 owners[SCOPETOP_PROBES_], home = SCOPETOP_HOME_(thread_pointer), found = 0;

    if (!thread || bpf_probe_read_user(owners, sizeof owners, (__u64 *)pool + home))
        return 0;
    while (found < SCOPETOP_PROBES_ && owners[found] != thread_pointer)
        found++;
    if (found < SCOPETOP_PROBES_)
        buffer_flushed(thread, (__u64) & ((struct scopetop_pool_ *)pool)->buffers[home + found]);
    return 0;
}

__noinline int adopt_from_row(struct thread *thread, __u64 row, __u64 thread_pointer)
{
    __u64 last = row & (SCOPETOP_MOST_POOLS_ - 1), first = row - last;

    for (__u64 i = 0; i < SCOPETOP_MOST_POOLS_ && i <= last; i++) {
        adopt_buffer(thread, first + i * sizeof(struct scopetop_shelf_), thread_pointer);
        barrier_var(i); /* or clang counts down from `last`, and Linux 6.1 sees no end */
    }
    return 0;
}

static __always_inline void adopt_buffers(struct thread *thread, const struct target *target,
                                          __u64 thread_pointer)
{
    for (int i = 0; i < MAX_POOLS && target->pools[i]; i++)
        adopt_from_row(thread, target->pools[i], thread_pointer);
}

/* The parent is the current thread. It sleeps until the child exits or calls exec. */
static __always_inline void lend_cursors(struct thread *parent, struct thread *child,
                                         const struct target *target, __u64 thread_pointer)
{
    parent->busy = true;
    barrier();
    drain(parent, false);
    adopt_buffers(parent, target, thread_pointer);
    __builtin_memcpy(child->cursors, parent->cursors, sizeof child->cursors);
    child->cursor_count = parent->cursor_count;
    child->borrowed_from = (__u32)bpf_get_current_pid_tgid();
    parent->lent = true;
    parent->cursor_count = 1; /* so that drain() looks */
    barrier();
    parent->busy = false;
}
