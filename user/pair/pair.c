#include "pair/stack.h"

#include <string.h>

#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)

void pair_tell(struct pairer *pairer, const struct event *event, const struct thread *thread)
{
    if (pairer->observer.other)
        pairer->observer.other(pairer->observer.context, event, thread ? &thread->info : NULL);
}

void pair_warn(struct pairer *pairer, enum limit limit)
{
    /* clang-format off */
    static const char *const texts[] = {
        [LIMIT_DEPTH] = "over " NUMBER(PAIR_MAX_DEPTH) " calls were open on one stack, or "
            NUMBER(PAIR_MAX_OPEN) " in all, so the outermost are counted as untimed; "
            "look for a begin that has no end",
        [LIMIT_ASYNC] = "over " NUMBER(PAIR_MAX_ASYNC) " async calls were open at once, so the "
            "oldest are counted as untimed; check that each end carries its begin's key",
        [LIMIT_HELD] = ("async or goroutine events came too fast to be put in order, so some "
            "calls are counted as untimed; trace fewer such scopes"),
    };
    /* clang-format on */
    static const enum diagnostic codes[] = {[LIMIT_DEPTH] = DIAG_TOO_MANY_OPEN_CALLS,
                                            [LIMIT_ASYNC] = DIAG_TOO_MANY_ASYNC_CALLS,
                                            [LIMIT_HELD] = DIAG_REORDER_OVERFLOW};

    if (!(pairer->warned & (1U << limit)))
        pair_tell(
            pairer,
            &(struct event){.type = EVENT_WARNING, .code = codes[limit], .text = texts[limit]},
            NULL);
    pairer->warned |= 1U << limit;
}

static void name_thread(struct thread *thread, const char *name, const char *process_name)
{
    free((void *)thread->info.name);
    free((void *)thread->info.process_name);
    thread->info.name = mem_strdup(name ? name : "");
    thread->info.process_name = mem_strdup(process_name ? process_name : "");
}

static struct thread *add_thread(struct pairer *pairer, uint32_t pid, uint32_t tid)
{
    struct thread *thread = mem_alloc(1, sizeof *thread);
    struct process *process = map_get(&pairer->processes, pid, 0);

    if (!process) {
        process = mem_alloc(1, sizeof *process);
        process->pid = pid;
        process->serial = ++pairer->owner_serial;
        map_put(&pairer->processes, pid, 0, process);
    }
    process->references++;
    process->thread_count++;
    thread->info.pid = pid;
    thread->info.tid = tid;
    name_thread(thread, NULL, NULL);
    thread->process = process;
    thread->stack = stack_new(pairer->width, true);
    thread->serial = ++pairer->owner_serial;
    thread->references = 1;
    map_put(&pairer->threads, tid, 0, thread);
    return thread;
}

static void unlist_process(struct pairer *pairer, const struct process *process)
{
    if (map_get(&pairer->processes, process->pid, 0) == process)
        map_remove(&pairer->processes, process->pid, 0);
}

void thread_destroy(struct pairer *pairer, struct thread *thread)
{
    if (!--thread->process->references) {
        unlist_process(pairer, thread->process);
        free(thread->process);
    }
    free((void *)thread->info.name);
    free((void *)thread->info.process_name);
    free(thread->stack);
    vec_free(&thread->arms);
    free(thread);
}

struct thread *thread_find(struct pairer *pairer, uint32_t tid)
{
    struct thread **recent = &pairer->recent_threads[tid % RECENT_THREADS];

    if (unlikely(!*recent || (*recent)->info.tid != tid)) {
        *recent = map_get(&pairer->threads, tid, 0);
        if (!*recent)
            *recent = add_thread(pairer, tid, tid);
    }
    return *recent;
}

static void hold_mark(struct pairer *pairer, enum held_kind kind, struct thread *thread,
                      uint64_t time_ns)
{
    time_ns = max_u64(time_ns, thread->stack->now[WORD_WALL]);
    held_add(pairer, kind, &(struct hit){.thread = thread, .time_ns = time_ns}, 0);
}

void thread_close_gap(struct pairer *pairer, struct thread *thread, uint64_t time_ns)
{
    if (thread->in_gap)
        hold_mark(pairer, HELD_GAP_END, thread, time_ns);
    thread->in_gap = false;
}

/* The missing events may have ended any call that crosses threads, and begun another like it. */
static void open_gap(struct pairer *pairer, struct thread *thread)
{
    stack_drop_all(pairer, thread->stack, NULL, CALL_UNTIMED);
    thread->arms.count = 0;
    thread->closed_address = thread->reenter_address = 0;
    thread->process->losses++;
    if (!thread->in_gap)
        hold_mark(pairer, HELD_GAP_START, thread, 0);
    thread->in_gap = pairer->gaps_open = true;
}

/* The caller gets the table's reference to the thread. */
static void end_thread(struct pairer *pairer, struct thread *thread, uint64_t time_ns)
{
    struct process *process = thread->process;

    thread_close_gap(pairer, thread, time_ns);
    stack_stamp(pairer, thread->stack, time_ns, COST_SHARED);
    stack_drop_all(pairer, thread->stack, NULL, CALL_UNWOUND);
    thread->ended_ns = max_u64(thread->stack->now[WORD_WALL], 1);
    pairer->last_end_ns = max_u64(pairer->last_end_ns, thread->ended_ns);
    map_remove(&pairer->threads, thread->info.tid, 0);
    pairer->recent_threads[thread->info.tid % RECENT_THREADS] = NULL;

    /* Threads that have had no event are unknown here, so only the main one's end is a sign. */
    process->main_ended |= thread->info.tid == process->pid;
    if (!--process->thread_count && process->main_ended) {
        unlist_process(pairer, process);
        process->ended_ns = pairer->last_end_ns;
        if (process->crosses)
            hold_mark(pairer, HELD_PROCESS_END, thread, time_ns);
    }
}

static struct thread *describe_thread(struct pairer *pairer, const struct event *event)
{
    struct thread *thread = map_get(&pairer->threads, event->tid, 0);

    if (thread && thread->info.pid != event->thread.pid) {
        end_thread(pairer, thread, 0);
        thread_release(pairer, thread);
        thread = NULL;
    }
    if (!thread)
        thread = add_thread(pairer, event->thread.pid, event->tid);
    name_thread(thread, event->thread.name, event->thread.process_name);
    return thread;
}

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
    held_release(pairer, time_ns);
    parked_sweep(pairer, time_ns);
}

static void stop(struct pairer *pairer, uint64_t time_ns)
{
    held_release(pairer, UINT64_MAX);
    map_each (entry, &pairer->threads) {
        struct thread *thread = entry->value;

        stack_stamp(pairer, thread->stack, time_ns, COST_SHARED);
        stack_drop_all(pairer, thread->stack, NULL, CALL_OPEN);
        thread_release(pairer, thread);
    }
    map_free(&pairer->threads);
    memset(pairer->recent_threads, 0, sizeof pairer->recent_threads);
    held_drop_open(pairer, NULL, NULL, CALL_OPEN, time_ns);
    parked_clear(pairer);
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
    map_each (entry, &pairer->threads) {
        struct stack *stack = ((struct thread *)entry->value)->stack;

        /* The ends of its SCOPETOP_BEGINs are still to come, and must close no other. */
        for (struct frame *frame = stack->kin_top[KIN_BEGIN]; frame; frame = frame->kin_outer)
            frame->hidden_below += frame->scope == scope;
        stack_drop_all(pairer, stack, scope, CALL_UNTIMED);
        time_ns = max_u64(time_ns, stack->now[WORD_WALL]);
    }
    held_add(pairer, HELD_DETACH, &(struct hit){.scope = scope, .time_ns = time_ns}, 0);
}

static void put_sample(struct pairer *pairer, const struct event *event)
{
    struct thread *thread = thread_find(pairer, event->tid);
    const struct frame *top = thread->stack->frames.newest;

    if (pairer->observer.sample)
        pairer->observer.sample(pairer->observer.context, top ? top->label : NULL, &thread->info,
                                event->text);
}

static struct thread *thread_of_stack(struct pairer *pairer, uint32_t tid)
{
    struct thread *thread = map_get(&pairer->threads, tid, 0);

    if (thread)
        thread->info.token = thread->stack->frames.newest ? thread->stack->frames.newest->token : 0;
    return thread;
}

void pair_put_other(struct pairer *pairer, const struct event *event)
{
    struct scope *scope = labels_scope(&pairer->labels, event->scope);
    struct thread *thread = NULL;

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
            open_gap(pairer, thread = thread_find(pairer, event->tid));
        else
            map_each (entry, &pairer->threads)
                open_gap(pairer, entry->value);
        break;
    case EVENT_THREAD:
        thread = describe_thread(pairer, event);
        break;
    case EVENT_THREAD_END:
        thread = thread_find(pairer, event->tid);
        end_thread(pairer, thread, event->time_ns);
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
    map_free(&pairer->parked);
    map_free(&pairer->goroutines);
    map_free(&pairer->async);
    vec_free(&pairer->held);
    free(pairer);
}

struct event_sink pair_sink(struct pairer *pairer)
{
    return (struct event_sink){hit_put, pairer, pairer->observer.repeat};
}

static void visit_frames(const struct pairer *pairer, const struct frame_list *frames,
                         void (*visit)(void *context, const struct call *), void *context)
{
    for (const struct frame *frame = frames->oldest; frame; frame = frame->inner) {
        struct call call = {0};

        frame_describe(frame, &call, CALL_OPEN, pairer->tick_ns);
        if (!frame_is_blind(frame))
            visit(context, &call);
    }
}

void pair_each_open(const struct pairer *pairer, void (*visit)(void *context, const struct call *),
                    void *context)
{
    map_each (entry, &pairer->threads)
        visit_frames(pairer, &((struct thread *)entry->value)->stack->frames, visit, context);
    map_each (entry, &pairer->goroutines)
        visit_frames(pairer, &((struct stack *)entry->value)->frames, visit, context);
    visit_frames(pairer, &pairer->async_frames, visit, context);
}
