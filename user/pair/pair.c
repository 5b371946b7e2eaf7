#include "pair/pair_state.h"

#include <string.h>

static void add_off_cpu(struct stack *stack, const struct event *event)
{
    uint64_t *now = stack->now;
    uint64_t passed_ns = event->time_ns - min_u64(event->time_ns, now[WORD_WALL]);
    uint64_t blocked_ns = min_u64(event->off_cpu.blocked_ns, passed_ns);

    now[WORD_WALL] += passed_ns;
    now[WORD_BLOCKED] += blocked_ns;
    now[WORD_RUNQUEUE] += min_u64(event->off_cpu.runqueue_ns, passed_ns - blocked_ns);
}

static void tick(struct pairer *pairer, uint64_t time_ns)
{
    if (pairer->gaps_open)
        map_each (entry, &pairer->threads)
            thread_close_gap(pairer, entry->value, time_ns);
    pairer->gaps_open = false;
    pairer->tick_ns = max_u64(pairer->tick_ns, time_ns);
    slices_tick(pairer, time_ns);
    reorder_release(pairer, time_ns);
    revivable_sweep(pairer, time_ns);
}

static void stop(struct pairer *pairer, uint64_t time_ns)
{
    slices_tick(pairer, UINT64_MAX);
    reorder_release(pairer, UINT64_MAX);
    map_each (entry, &pairer->threads) {
        struct pair_thread *thread = entry->value;

        stack_stamp(pairer, thread->stack, time_ns, COST_SHARED);
        conditions_abandon_all(pairer, thread->stack, NULL, CALL_OPEN);
        thread_release(pairer, thread);
    }
    map_free(&pairer->threads);
    memset(pairer->recent_threads, 0, sizeof pairer->recent_threads);
    reorder_drop_open(pairer, NULL, NULL, CALL_OPEN, time_ns);
    revivable_clear(pairer);
    frames_free_spare(pairer);
    pairer->labels.by_id.count = 0;
    pairer->tick_ns = pairer->forced_ns = pairer->last_end_ns = 0;
    memset(pairer->before_ns, 0, sizeof pairer->before_ns);
    memset(pairer->after_ns, 0, sizeof pairer->after_ns);
}

static void detach(struct pairer *pairer, struct scope *scope)
{
    uint64_t time_ns = pairer->tick_ns;

    scope->detached = true;
    scope->usual_label = NULL;
    map_each (entry, &pairer->threads) {
        struct stack *stack = ((struct pair_thread *)entry->value)->stack;

        /* The ends of its SCOPETOP_BEGINs are still to come, and must close no other. */
        for (struct frame *frame = stack->top_by_rule[MATCH_BEGIN]; frame;
             frame = frame->rule_outer)
            frame->hidden_below += frame->scope == scope;
        conditions_abandon_all(pairer, stack, scope, CALL_UNTIMED);
        time_ns = max_u64(time_ns, stack->now[WORD_WALL]);
    }
    reorder_add(pairer, QUEUED_DETACH, &(struct hit){.scope = scope, .time_ns = time_ns}, 0);
}

static void put_sample(struct pairer *pairer, const struct event *event)
{
    struct pair_thread *thread = thread_find(pairer, event->tid);
    const struct frame *top = thread->stack->frames.newest;

    while (top && top->excluded)
        top = top->outer;
    if (pairer->observer.sample)
        pairer->observer.sample(pairer->observer.context, top ? top->label : NULL, &thread->info,
                                event->text);
}

static struct pair_thread *thread_of_stack(struct pairer *pairer, uint32_t tid)
{
    struct pair_thread *thread = map_get(&pairer->threads, tid, 0);

    if (thread)
        thread->info.token = thread->stack->frames.newest ? thread->stack->frames.newest->token : 0;
    return thread;
}

static void take_up_slices(struct pairer *pairer, const struct event *event)
{
    struct pair_thread *thread =
        pairer->edges.count ? map_get(&pairer->threads, event->tid, 0) : NULL;

    if (thread)
        slices_take_up(pairer, thread, event->time_ns);
}

static NEVER_INLINE void put_other(struct pairer *pairer, const struct event *event)
{
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct pair_thread *thread = NULL;

    take_up_slices(pairer, event);
    switch (event->type) {
    case EVENT_SAMPLE:
        put_sample(pairer, event);
        return;
    case EVENT_STACK_TAKEN:
        thread = thread_of_stack(pairer, event->tid);
        break;
    case EVENT_STACK_SAMPLE:
        thread = thread_of_stack(pairer, event->sample->tid);
        break;
    case EVENT_OFF_CPU:
        thread = thread_find(pairer, event->tid);
        add_off_cpu(thread->stack, event);
        break;
    case EVENT_LOSS:
        if (event->tid)
            thread_open_gap(pairer, thread = thread_find(pairer, event->tid));
        else
            map_each (entry, &pairer->threads)
                thread_open_gap(pairer, entry->value);
        break;
    case EVENT_THREAD:
        thread = thread_describe(pairer, event);
        break;
    case EVENT_THREAD_END:
        thread = thread_find(pairer, event->tid);
        thread_end(pairer, thread, event->time_ns, event->flags);
        pair_tell(pairer, event, thread);
        thread_release(pairer, thread);
        return;
    case EVENT_SCOPE:
        labels_describe(&pairer->labels, event->scope, event->info);
        break;
    case EVENT_SCOPE_MOVED:
        if (scope)
            scope->moved = true;
        break;
    case EVENT_SCOPE_DETACHED:
        if (scope && !scope->detached)
            detach(pairer, scope);
        break;
    case EVENT_SCOPE_PAUSED:
    case EVENT_SCOPE_RESUMED:
        if (scope)
            slices_put_edge(pairer, scope, event->time_ns, event->type == EVENT_SCOPE_PAUSED);
        break;
    case EVENT_TICK:
        tick(pairer, event->time_ns);
        break;
    case EVENT_START:
        stop(pairer, pairer->tick_ns);
        pairer->width = WORD_COUNTERS +
                        WORDS_PER_COUNTER * min_u64(event->run->counter_count, EVENT_MAX_COUNTERS);
        break;
    case EVENT_STOP:
        stop(pairer, event->time_ns);
        break;
    case EVENT_COSTS:
        memcpy(pairer->before_ns, event->costs.before_ns, sizeof pairer->before_ns);
        memcpy(pairer->after_ns, event->costs.after_ns, sizeof pairer->after_ns);
        break;
    default:
        break;
    }
    pair_tell(pairer, event, thread);
}

static void put(void *context, const struct event *event)
{
    if (event->type == EVENT_PROBE)
        hit_put(context, event);
    else if (event->type == EVENT_HITS)
        hits_put(context, event);
    else
        put_other(context, event);
}

struct pairer *pair_new(struct pair_observer observer)
{
    struct pairer *pairer = mem_alloc(1, sizeof *pairer);

    pairer->observer = observer;
    pairer->width = WORD_COUNTERS;
    return pairer;
}

void pair_free(struct pairer *pairer)
{
    if (!pairer)
        return;
    pairer->observer = (struct pair_observer){0};
    stop(pairer, 0);
    labels_free(&pairer->labels);
    map_free(&pairer->processes);
    map_free(&pairer->revivable);
    map_free(&pairer->goroutines);
    map_free(&pairer->async);
    vec_free(&pairer->queue);
    vec_free(&pairer->edges);
    hits_free(pairer);
    free(pairer);
}

struct event_sink pair_sink(struct pairer *pairer)
{
    return (struct event_sink){put, pairer, pairer->observer.nested};
}

const struct scope_info *pair_info_of(const struct nested_calls *calls,
                                      const struct nested_call *call)
{
    return labels_scope(&calls->pairer->labels, call->begin->scope)->info;
}

static void visit_frames(const struct pairer *pairer, const struct frame_list *frames,
                         void (*visit)(void *context, const struct call *), void *context)
{
    for (const struct frame *frame = frames->oldest; frame; frame = frame->inner) {
        struct call call = {0};

        frame_describe(frame, &call, CALL_OPEN, pairer->tick_ns);
        if (call.label && !frame_is_blind(frame))
            visit(context, &call);
    }
}

void pair_each_open(const struct pairer *pairer, void (*visit)(void *context, const struct call *),
                    void *context)
{
    map_each (entry, &pairer->threads)
        visit_frames(pairer, &((struct pair_thread *)entry->value)->stack->frames, visit, context);
    map_each (entry, &pairer->goroutines)
        visit_frames(pairer, &((struct stack *)entry->value)->frames, visit, context);
    visit_frames(pairer, &pairer->async_frames, visit, context);
}
