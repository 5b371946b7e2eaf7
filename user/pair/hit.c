#include "pair/pair_state.h"

static void read_counters(struct stack *stack, const struct counter_reading *readings)
{
    const uint64_t *words = const_words_of(readings);

    stack->counted = readings;
    for (uint32_t i = WORD_COUNTERS; readings && i < stack->width; i++)
        stack->now[i] = max_u64(stack->now[i], words[i - WORD_COUNTERS]);
}

#define ASYNC_ROLES (ROLE_BIT(ROLE_ASYNC_BEGIN) | ROLE_BIT(ROLE_ASYNC_END))
#define NAMED_ROLES                                                                                \
    (ROLE_BIT(ROLE_ENTER) | ROLE_BIT(ROLE_BLOCK_BEGIN) | ROLE_BIT(ROLE_BEGIN) |                    \
     ROLE_BIT(ROLE_PAIR_BEGIN) | ROLE_BIT(ROLE_ASYNC_BEGIN) | ROLE_BIT(ROLE_INSTANT) |             \
     ROLE_BIT(ROLE_VALUE) | ROLE_BIT(ROLE_DURATION))

static struct hit hit_of(const struct event *event, struct pair_thread *thread, struct scope *scope)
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

void hit_put(struct pairer *pairer, const struct event *event)
{
    if (event->role >= ROLE_COUNT || event->cost >= COST_COUNT)
        return;
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct pair_thread *thread = thread_find(pairer, event->tid);

    if (unlikely(slices_due(pairer, thread, event->time_ns)))
        slices_take_up(pairer, thread, event->time_ns);
    stack_stamp(pairer, thread->stack, event->time_ns, event->cost);
    if (thread->stack->width > WORD_COUNTERS)
        read_counters(thread->stack, event->probe.counters);
    if (thread->in_gap)
        thread_close_gap(pairer, thread, event->time_ns);
    if (!scope || (event->role == ROLE_NONE && !event->probe.goroutine) ||
        (scope->paused_ns && slices_ignore(scope, event->time_ns)))
        return;

    struct hit hit = hit_of(event, thread, scope);
    if (scope->hidden || scope->detached) {
        if (hit.role != ROLE_BEGIN && hit.role != ROLE_END)
            return;
    } else if ((hit.role == ROLE_ARM || thread->arms.count || (hit.flags & EVENT_GUARDED)) &&
               !roles_admit(&hit)) {
        return;
    } else if (!hit.label && (ROLE_BIT(hit.role) & NAMED_ROLES) &&
               !(scope->waits_for_result && hit.role == ROLE_ENTER)) {
        conditions_classify(pairer, &hit, event->probe.name);
    }

    if (ROLE_BIT(hit.role) & ASYNC_ROLES)
        reorder_add(pairer, QUEUED_ASYNC, &hit, 0);
    else if (event->probe.goroutine)
        reorder_add(pairer, QUEUED_GOROUTINE, &hit, event->probe.goroutine);
    else if (conditions_apply(pairer, thread->stack, &hit))
        reorder_add(pairer, QUEUED_STRAY, &hit, 0);
}
