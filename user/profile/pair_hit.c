#include "profile/pair_stack.h"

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

        pair_tell(pairer, &(struct event){.type = EVENT_WARNING, .text = text}, NULL);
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

/* The next two do just what put_any() would, for a function or block that nests as it should, and
 * leave the rest to it. */

static NEVER_INLINE void begin_usual(struct pairer *pairer, const struct event *event,
                                     struct thread *thread, struct scope *scope)
{
    struct stack *stack = thread->stack;
    const struct frame *top = stack->kin_top[KIN_ORDERED];
    uint64_t address = event->probe.frame;
    bool function = event->role == ROLE_ENTER;

    if (unlikely(!address || !scope->label || scope->identity->parked_count ||
                 thread->reenter_address ||
                 (top && top->address <= address &&
                  (top->address < address || !function || !top->block)))) {
        put_any(pairer, event);
        return;
    }
    if (function)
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

void hit_put(void *context, const struct event *event)
{
    struct pairer *pairer = context;

    if (unlikely(event->type != EVENT_PROBE)) {
        pair_put_other(pairer, event);
        return;
    }
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct thread *thread = pairer->recent_threads[event->tid % RECENT_THREADS];

    if (unlikely(!scope || scope->hidden || scope->detached || !thread ||
                 thread->info.tid != event->tid || thread->in_gap || thread->arms.count ||
                 pairer->width > WORD_COUNTERS || event->probe.goroutine ||
                 (event->flags & EVENT_GUARDED) || event->cost >= COST_COUNT)) {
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
