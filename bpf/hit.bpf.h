/* One hit of a probe. */
#pragma once

#include "bpf/batch.bpf.h"
#include "bpf/counters.bpf.h"
#include "bpf/operands.bpf.h"

/* Keeps a goroutine's frames above 0, which means unknown. */
#define GO_STACK_TOP (1ULL << 40)

/* The state of the current thread, or NULL if it is outside the target. */
static __always_inline struct thread *current_thread(bool own, bool *outsider, const bool perf)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_find(task);

    if (thread && thread->target_epoch == switches.target_epoch)
        return thread;
    __u32 pid = process_id(task);
    if (!own && !bpf_map_lookup_elem(&targets, &pid)) {
        *outsider = true;
        return NULL;
    }
    if (thread) {
        thread->target_epoch = switches.target_epoch;
        return thread;
    }
    thread = thread_create(task, pid);
    if (thread)
        thread->own = own;
    if (thread && perf)
        counters_switch_in(thread);
    return thread;
}

/* While a file's links are being replaced, the old and the new both fire, the new first. */
static __always_inline bool is_repeat(struct thread *thread, __u64 cookie, __u64 address)
{
    if (address == thread->last_address && COOKIE_FILE(cookie) == thread->last_file &&
        (__s16)(thread->last_generation - COOKIE_GENERATION(cookie)) > 0)
        return true;
    thread->last_address = address;
    thread->last_file = COOKIE_FILE(cookie);
    thread->last_generation = COOKIE_GENERATION(cookie);
    return false;
}

/* A record in the making. Its size lives in memory, where the verifier does not track it, so the
 * paths through the operands do not multiply. */
struct draft {
    __u64 size;
    __u8 bytes[SCRATCH_BYTES - sizeof(__u64)];
};

#define DRAFT_SIZE(draft) (*(volatile __u64 *)&(draft)->size)

static __always_inline bool add_string(struct draft *draft, __u64 address, __u64 limit,
                                       const bool sleepable)
{
    __u64 at = DRAFT_SIZE(draft);

    barrier_var(limit);
    if (at > sizeof draft->bytes - sizeof(__u64) - PROBE_MAX_STRING || limit > PROBE_MAX_STRING)
        return false;
    char *text = (char *)&draft->bytes[at + sizeof(__u64)];
    /* Empty text need not point anywhere. */
    *text = 0;
    long size = limit == 1 ? 1 : bpf_probe_read_user_str(text, limit, (void *)address);
    if (size < 0 && sleepable) {
        bpf_copy_from_user(text, 1, (void *)address);
        bpf_copy_from_user(text, 1, (void *)(address + limit - 1));
        size = bpf_probe_read_user_str(text, limit, (void *)address);
    }
    if (size <= 0)
        return false;
    *(__u64 *)&draft->bytes[at] = size;
    DRAFT_SIZE(draft) = at + sizeof(__u64) + ((size + 7) & ~7);
    return true;
}

static __always_inline bool add_operand(struct draft *draft, __u64 registers,
                                        const struct probe_spec *spec, __u32 index,
                                        const bool sleepable)
{
    const struct operand *operand = &spec->args[index];
    __u64 value = 0, length = PROBE_MAX_STRING - 1;

    if (!argument_read(registers, spec, index, &value, sleepable))
        return false;
    if (operand->format == OPERAND_SIZED_STRING && index + 1 < PROBE_MAX_OPERANDS) {
        if (!argument_read(registers, spec, index + 1, &length, sleepable))
            return false;
        length = (__u32)length < PROBE_MAX_STRING ? (__u32)length : PROBE_MAX_STRING - 1;
    }
    if (operand->format >= OPERAND_STRING) {
        __u64 limit = spec->paths[index].text_limit;

        return add_string(draft, value, (limit && limit < length ? limit : length) + 1, sleepable);
    }

    __u64 at = DRAFT_SIZE(draft);
    if (at > sizeof draft->bytes - sizeof value)
        return false;
    *(__u64 *)&draft->bytes[at] = value;
    DRAFT_SIZE(draft) = at + sizeof value;
    return true;
}

static __always_inline struct draft *start_draft(struct thread *thread,
                                                 const struct hit_record *hit, const bool sleepable)
{
    struct draft *draft = scratch_get();

    if (!draft)
        return NULL;
    *(struct hit_record *)draft->bytes = *hit;
    if (settings.counter_count) {
        read_task_counters((struct readings *)&draft->bytes[sizeof *hit]);
        if (!sleepable)
            read_perf_counters(thread, (struct readings *)&draft->bytes[sizeof *hit]);
    }
    DRAFT_SIZE(draft) = sizeof *hit + settings.counter_count * sizeof(struct reading);
    return draft;
}

static __always_inline bool send_draft(struct thread *thread, struct draft *draft)
{
    __u64 size = DRAFT_SIZE(draft);

    return size <= sizeof draft->bytes && catch_up(thread, false) &&
           send(thread, draft->bytes, size);
}

static __always_inline bool send_marker(struct thread *thread, struct hit_record *hit,
                                        struct registers *registers, const bool sleepable)
{
    hit->head.type = RECORD_MARKER;
    hit->extra = registers->words[MARKER_TAG];
    hit->frame = registers->words[MARKER_KEY];

    __u64 values = registers->words[MARKER_ADDRESS] + SCOPETOP_HEAD_WORDS_ * sizeof(__u64);
    __u64 rest = ((hit->extra >> 4 & 0xfff) - SCOPETOP_HEAD_WORDS_) * sizeof(__u64);
    if (!rest && !settings.counter_count)
        return send_hit(thread, hit);

    struct draft *draft = start_draft(thread, hit, sleepable);
    __u64 at = sizeof *hit + settings.counter_count * sizeof(struct reading);
    barrier_var(rest);
    if (!draft || rest > SCOPETOP_RECORD_WORDS_ * sizeof(__u64) ||
        !read_user(&draft->bytes[at], rest, values, sleepable))
        return false;
    DRAFT_SIZE(draft) = at + rest;
    return send_draft(thread, draft);
}

/* Most operands are registers, and need neither a draft nor a helper's call to read them. A
 * reservation's size is a constant, so the record has one of two, and may end in spare words.
 * Not inline: Linux 6.12 allows 512 bytes of stack, and catch_up() and drain() need most of them.
 */
static __noinline bool put_registers(struct thread *thread, const struct hit_record *hit,
                                     struct registers *registers, const struct probe_spec *spec)
{
    /* The verifier allows a variable index into the stack, but not into the context. */
    __u64 low[PROBE_LOW_REGISTERS], words[PROBE_MAX_OPERANDS];

#pragma unroll
    for (__u32 i = 0; i < PROBE_LOW_REGISTERS; i++)
        low[i] = registers->words[i];
#pragma unroll
    for (__u32 i = 0; i < PROBE_MAX_OPERANDS; i++)
        words[i] = low[spec->args[i].base % PROBE_LOW_REGISTERS];
    return spec->operand_count <= 2 ? put_hit(thread, hit, words, 2)
                                    : put_hit(thread, hit, words, PROBE_MAX_OPERANDS);
}

static __always_inline bool send_plain(struct thread *thread, struct hit_record *hit,
                                       struct registers *registers, const struct probe_spec *spec,
                                       const bool sleepable)
{
    __u64 sp = registers->words[WORD_SP], fp = registers->words[WORD_FP];

    hit->frame = (spec->frame_register == WORD_FP ? fp : sp) + spec->frame_offset;
    if (!condition_holds(registers, &spec->condition, sleepable))
        hit->head.flags = RECORD_MISSED;
    if (spec->flags & PROBE_CALLER) {
        bpf_probe_read_user(&hit->extra, sizeof hit->extra, (__u64 *)hit->frame - 1);
        hit->extra -= registers->words[WORD_IP];
    }
    if (spec->flags & PROBE_GO) {
        __u64 stack_top = 0; /* g.stack.hi */

        hit->go_caller = (__s32)hit->extra == (__s64)hit->extra ? (__s32)hit->extra : 0;
        hit->extra = registers->words[WORD_G];
        if (!read_user(&stack_top, sizeof stack_top, hit->extra + 8, sleepable))
            return false;
        hit->frame += GO_STACK_TOP - stack_top;
    }
    if (!spec->operand_count && !settings.counter_count)
        return send_hit(thread, hit);
    if (spec->flags & PROBE_IN_REGISTERS && !settings.counter_count)
        return catch_up(thread, false) && put_registers(thread, hit, registers, spec);

    struct draft *draft = start_draft(thread, hit, sleepable);
    if (!draft)
        return false;
    __u64 saved = as_number(registers);
    for (__u32 i = 0; i < PROBE_MAX_OPERANDS && i < spec->operand_count; i++)
        if (!add_operand(draft, saved, spec, i, sleepable))
            ((struct hit_record *)draft->bytes)->unread |= 1 << i;
    return send_draft(thread, draft);
}

static __always_inline void carry_out(struct thread *thread, struct registers *registers,
                                      const struct probe_spec *spec, __u32 site,
                                      const bool sleepable)
{
    drain(thread, false);
    if (settings.batch && spec->kind == PROBE_FLUSH) {
        buffer_flushed(thread, registers->words[MARKER_ADDRESS]);
    } else if (settings.batch && spec->kind == PROBE_RETIRE) {
        buffer_retired(registers->words[MARKER_ADDRESS]);
    } else if (switches.phase == PHASE_ARMED || thread->own) {
        /* The time comes before catch_up(): a switch between the two then moves the event to after
         * the switch, and is never in a duration without being in the off-CPU time. */
        struct hit_record hit = {.head = {RECORD_HIT, 0, thread->tid, bpf_ktime_get_ns()},
                                 .site = site};
        bool sent = spec->kind == PROBE_MARKER
                        ? send_marker(thread, &hit, registers, sleepable)
                        : send_plain(thread, &hit, registers, spec, sleepable);

        if (!sent && !thread->own && !(hit.head.flags & RECORD_MISSED))
            lose(thread, 1);
    }
}

static __always_inline int handle_hit(struct registers *registers, const bool sleepable)
{
    __u64 cookie = bpf_get_attach_cookie(registers);
    __u32 spec_index = COOKIE_SPEC(cookie), file = COOKIE_FILE(cookie);
    const struct probe_spec *spec = bpf_map_lookup_elem(&specs, &spec_index);
    bool outsider = false;

    if (!spec || (__s16)(COOKIE_GENERATION(cookie) - switches.generation[file]) > 0)
        return 0;

    struct thread *thread = current_thread(spec->flags & PROBE_OWN, &outsider, !sleepable);
    if (!thread) {
        if (!outsider) {
            __sync_fetch_and_add(&switches.homeless_losses, 1);
        } else if (!switches.outsider_seen[file]) {
            switches.outsider_seen[file] = true;
            notify(NOTICE_OUTSIDER, process_id(bpf_get_current_task_btf()), file);
        }
        return 0;
    }
    if (is_repeat(thread, cookie, registers->words[WORD_IP]))
        return 0;
    __sync_fetch_and_add(&site_hits[HIT_COUNTER(COOKIE_SITE(cookie))], 1);
    thread->busy = true;
    barrier();
    carry_out(thread, registers, spec, COOKIE_SITE(cookie), sleepable);
    barrier();
    thread->busy = false;
    barrier();
    thread->settled = thread->off;
    return 0;
}
