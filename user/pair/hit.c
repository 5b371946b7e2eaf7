#include "pair/stack.h"

static void read_counters(struct stack *stack, const struct counter_reading *readings)
{
    const uint64_t *words = const_words_of(readings);

    stack->counted = readings;
    for (uint32_t i = WORD_COUNTERS; readings && i < stack->width; i++)
        stack->now[i] = max_u64(stack->now[i], words[i - WORD_COUNTERS]);
}

#define BIT(role) (1U << (role))
#define ASYNC_ROLES (BIT(ROLE_ASYNC_BEGIN) | BIT(ROLE_ASYNC_END))
#define NAMED_ROLES                                                                                \
    (BIT(ROLE_ENTER) | BIT(ROLE_BLOCK_BEGIN) | BIT(ROLE_BEGIN) | BIT(ROLE_PAIR_BEGIN) |            \
     BIT(ROLE_ASYNC_BEGIN) | BIT(ROLE_INSTANT) | BIT(ROLE_VALUE) | BIT(ROLE_DURATION))

static const struct label *resolve(struct pairer *pairer, const struct scope *scope,
                                   const struct event *event)
{
    bool overflowed = false;
    const struct label *label = labels_resolve(&pairer->labels, scope, event, &overflowed);

    if (overflowed) {
        bool dynamic = scope->info->flags & SCOPE_DYNAMIC;
        const char *name =
            dynamic && label->category ? label->category : scope->identity->label->name;
        AUTO_FREE char *text = mem_printf(
            "'%s' has too many %s (the limit is %d a scope and %d in all), so the rest are in one "
            "%s row; use a value that repeats",
            name, dynamic ? "run-time names" : "groups", PAIR_MAX_LABELS_PER_SCOPE, PAIR_MAX_LABELS,
            PAIR_OTHER);

        pair_tell(
            pairer,
            &(struct event){.type = EVENT_WARNING, .code = DIAG_TOO_MANY_LABELS, .text = text},
            NULL);
    }
    return label;
}

static ALWAYS_INLINE struct hit hit_of(const struct event *event, struct thread *thread,
                                       struct scope *scope)
{
    return (struct hit){
        .thread = thread,
        .scope = scope,
        .label = scope->label,
        .time_ns = thread->stack->now[WORD_WALL],
        .address = event->probe.frame,
        .key = event->probe.key,
        .args = event->probe.args,
        .arg_count = (uint32_t)min_u64(event->probe.arg_count, SCOPE_MAX_ARGS),
        .role = event->role,
        .cost = event->cost,
        .flags = event->flags,
    };
}

static NEVER_INLINE void put_any(struct pairer *pairer, const struct event *event)
{
    if (event->role >= ROLE_COUNT || event->cost >= COST_COUNT)
        return;
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct thread *thread = thread_find(pairer, event->tid);

    stack_stamp(pairer, thread->stack, event->time_ns, event->cost);
    if (thread->stack->width > WORD_COUNTERS)
        read_counters(thread->stack, event->probe.counters);
    if (thread->in_gap)
        thread_close_gap(pairer, thread, event->time_ns);
    if (!scope || (event->role == ROLE_NONE && !event->probe.goroutine))
        return;

    struct hit hit = hit_of(event, thread, scope);
    if (scope->hidden || scope->detached) {
        if (hit.role != ROLE_BEGIN && hit.role != ROLE_END)
            return;
    } else if ((hit.role == ROLE_ARM || thread->arms.count || (hit.flags & EVENT_GUARDED)) &&
               !roles_admit(&hit)) {
        return;
    } else if (!hit.label && (BIT(hit.role) & NAMED_ROLES)) {
        hit.label = resolve(pairer, scope, event);
    }

    if (BIT(hit.role) & ASYNC_ROLES)
        held_add(pairer, HELD_ASYNC, &hit, 0);
    else if (event->probe.goroutine)
        held_add(pairer, HELD_GOROUTINE, &hit, event->probe.goroutine);
    else
        roles_apply(pairer, thread->stack, &hit);
}

/* begin_usual() and end_usual() do just what put_any() would, for a function or block that nests as
 * it should, and leave the rest to it. */

static ALWAYS_INLINE bool is_usual(const struct pairer *pairer, const struct event *event,
                                   const struct thread *thread, const struct scope *scope)
{
    return scope && !scope->hidden && !scope->detached && thread &&
           thread->info.tid == event->tid && !thread->in_gap && !thread->arms.count &&
           pairer->width == WORD_COUNTERS && !event->probe.goroutine &&
           !(event->flags & EVENT_GUARDED) && event->cost < COST_COUNT;
}

static ALWAYS_INLINE bool nests_usually(const struct event *event, const struct thread *thread,
                                        const struct scope *scope)
{
    const struct frame *top = thread->stack->kin_top[KIN_ORDERED];
    uint64_t address = event->probe.frame;

    if (!address || !scope->label || scope->identity->parked_count || thread->reenter_address)
        return false;
    if (event->role == ROLE_ENTER)
        return !top || top->address > address || (top->address == address && top->block);
    /* Blocks of one function share its stack pointer. */
    while (top && top->address == address && top->block && top->key != event->probe.key)
        top = top->kin_outer;
    return !top || top->address > address;
}

static NEVER_INLINE void begin_usual(struct pairer *pairer, const struct event *event,
                                     struct thread *thread, struct scope *scope)
{
    struct stack *stack = thread->stack;

    if (unlikely(!nests_usually(event, thread, scope))) {
        put_any(pairer, event);
        return;
    }
    if (event->role == ROLE_ENTER)
        thread->closed_address = 0;
    stack_stamp(pairer, stack, event->time_ns, event->cost);

    struct hit hit = hit_of(event, thread, scope);
    stack_push_inline(pairer, stack, &hit, KIN_ORDERED, WORD_COUNTERS);
}

static NEVER_INLINE void end_usual(struct pairer *pairer, const struct event *event,
                                   struct thread *thread, const struct scope *scope)
{
    struct stack *stack = thread->stack;
    struct frame *top = stack->frames.newest;
    uint64_t address = event->probe.frame;
    bool block = event->role == ROLE_BLOCK_END;

    if (unlikely(!top || top->kin != KIN_ORDERED || top->block != block ||
                 top->scope->identity != scope->identity || !address ||
                 (block ? top->key != event->probe.key
                        : top->address != address || top->uncovered ||
                              (top->kin_outer && frame_is_below(top->kin_outer, address, true))))) {
        put_any(pairer, event);
        return;
    }
    if (!block) {
        thread->closed_address = address;
        thread->closed_early = event->role == ROLE_RETURNED;
    }
    stack_stamp(pairer, stack, event->time_ns, event->cost);
    if (top->inner || top->kin_inner || top->same_inner)
        __builtin_unreachable();
    stack_end_inline(pairer, stack, top, WORD_COUNTERS);
}

/* pairer->call has just ended; these are more like it. */
static void repeat_call(struct pairer *pairer, struct stack *stack, uint8_t cost,
                        const struct call_times *calls, uint32_t count)
{
    struct call *call = &pairer->call;
    uint64_t hit_ns = (uint64_t)pairer->after_ns[cost] + pairer->before_ns[cost];
    uint64_t last_ns = stack->now[WORD_WALL], between_ns = 0, sums[WORD_COUNTERS] = {0};

    for (uint32_t i = 0; i < count; i++) {
        uint64_t duration_ns = calls[i].end_ns - calls[i].begin_ns;

        between_ns += min_u64(hit_ns, calls[i].begin_ns - last_ns);
        sums[WORD_PROBE] += min_u64(hit_ns, duration_ns);
        sums[WORD_WALL] += duration_ns;
        last_ns = calls[i].end_ns;
    }
    stack->cpu_at_hit_ns += last_ns - stack->now[WORD_WALL];
    stack->now[WORD_WALL] = last_ns;
    stack->now[WORD_PROBE] += between_ns + sums[WORD_PROBE];

    struct frame *outer = stack->frames.newest, *same_outer = *label_link(stack, call->label);
    if (outer)
        words_add(outer->words + (size_t)FRAME_CHILDREN * WORD_COUNTERS, sums, WORD_COUNTERS);
    if (same_outer)
        words_add(same_outer->words + (size_t)FRAME_COVERED * WORD_COUNTERS, sums, WORD_COUNTERS);
    memcpy(&call->total, sums, sizeof sums);
    memcpy(&call->self, sums, sizeof sums);
    memcpy(&call->fresh, sums, sizeof sums);
    pairer->observer.repeat(pairer->observer.context, call, calls, count);
}

/* Takes the calls one by one until one goes the usual way. The rest then would too. */
static NEVER_INLINE void put_call_run(struct pairer *pairer, const struct event *call_run)
{
    const struct call_times *calls = call_run->call_run.calls;
    struct event event = {
        .type = EVENT_PROBE,
        .cost = call_run->cost,
        .scope = call_run->scope,
        .tid = call_run->tid,
        .probe = {.frame = call_run->call_run.frame, .key = call_run->call_run.key}};

    for (uint32_t left = call_run->call_run.count; left--; calls++) {
        const struct scope *scope = labels_scope(&pairer->labels, event.scope);
        struct thread *thread = pairer->recent_threads[event.tid % RECENT_THREADS];

        event.role = ROLE_BLOCK_BEGIN;
        event.time_ns = calls->begin_ns;
        bool usual = is_usual(pairer, &event, thread, scope) && event.cost != COST_SHARED &&
                     nests_usually(&event, thread, scope) &&
                     thread->stack->now[WORD_WALL] <= event.time_ns &&
                     pairer->open_count < PAIR_MAX_OPEN &&
                     thread->stack->frames.count < PAIR_MAX_DEPTH;
        hit_put(pairer, &event);
        event.role = ROLE_BLOCK_END;
        event.time_ns = calls->end_ns;
        hit_put(pairer, &event);
        if (usual && left && pairer->observer.repeat) {
            repeat_call(pairer, thread->stack, event.cost, calls + 1, left);
            return;
        }
    }
}

void hit_put(void *context, const struct event *event)
{
    struct pairer *pairer = context;

    if (unlikely(event->type != EVENT_PROBE)) {
        (event->type == EVENT_CALL_RUN ? put_call_run : pair_put_other)(pairer, event);
        return;
    }
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct thread *thread = pairer->recent_threads[event->tid % RECENT_THREADS];

    if (unlikely(!is_usual(pairer, event, thread, scope))) {
        put_any(pairer, event);
        return;
    }
    if (event->role == ROLE_BLOCK_BEGIN || event->role == ROLE_ENTER)
        begin_usual(pairer, event, thread, scope);
    else if (event->role == ROLE_BLOCK_END || event->role == ROLE_LEAVE ||
             event->role == ROLE_RETURNED)
        end_usual(pairer, event, thread, scope);
    else
        put_any(pairer, event);
}
