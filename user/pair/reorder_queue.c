#include "pair/pair_state.h"

#include <string.h>

static uint64_t async_owner(const struct pair_thread *thread, const struct scope *scope)
{
    return (uint64_t)thread->process->serial << 32 | scope->identity->id;
}

static void close_async(struct pairer *pairer, struct frame *frame, enum outcome outcome,
                        uint64_t time_ns, uint64_t probe_ns)
{
    map_remove(&pairer->async, async_owner(frame->thread, frame->scope), frame->key);
    list_remove(&pairer->async_frames, frame);
    report_detached(pairer, frame, outcome, time_ns, probe_ns);
}

static void apply_async(struct pairer *pairer, const struct hit *hit)
{
    uint64_t owner = async_owner(hit->thread, hit->scope);
    struct frame *frame = map_get(&pairer->async, owner, hit->key);

    if (hit->role == ROLE_ASYNC_END) {
        if (frame && frame_begin_ns(frame) <= hit->time_ns)
            close_async(pairer, frame, CALL_ENDED, hit->time_ns,
                        frame->words[WORD_PROBE] + pairer->before_ns[hit->cost]);
        else
            report_unmatched(pairer, hit);
        return;
    }
    if (hit->thread->process->gaps || hit->time_ns < pairer->forced_ns) {
        report_detached(pairer, frame_begin_detached(pairer, hit), CALL_UNTIMED, hit->time_ns, 0);
        return;
    }
    if (frame) {
        close_async(pairer, frame, CALL_UNWOUND, hit->time_ns, 0);
    } else if (pairer->async_frames.count == PAIR_MAX_ASYNC) {
        pair_warn(pairer, LIMIT_ASYNC);
        close_async(pairer, pairer->async_frames.oldest, CALL_UNTIMED, hit->time_ns, 0);
    }
    frame = frame_begin_detached(pairer, hit);
    frame->words[WORD_PROBE] = pairer->after_ns[hit->cost];
    map_put(&pairer->async, owner, hit->key, frame);
    list_append(&pairer->async_frames, frame);
}

static void apply_to_goroutine(struct pairer *pairer, const struct hit *hit, uint64_t goroutine)
{
    const struct pair_process *process = hit->thread->process;
    struct stack *stack = map_get(&pairer->goroutines, process->serial, goroutine);

    if (!stack) {
        stack = stack_new(WORD_COUNTERS, false);
        map_put(&pairer->goroutines, process->serial, goroutine, stack);
    }
    bool in_doubt = process->gaps || hit->time_ns < pairer->forced_ns;
    if (in_doubt)
        conditions_abandon_all(pairer, stack, NULL, CALL_UNTIMED);
    stack_stamp(pairer, stack, hit->time_ns, hit->cost);
    conditions_apply(pairer, stack, hit);
    if (in_doubt)
        conditions_abandon_all(pairer, stack, NULL, CALL_UNTIMED);
    if (!stack->frames.count && !stack->wait)
        free(map_remove(&pairer->goroutines, process->serial, goroutine));
}

void reorder_drop_open(struct pairer *pairer, const struct pair_process *process,
                       const struct scope *scope, enum outcome outcome, uint64_t time_ns)
{
    VEC(struct map_entry) emptied = {0};

    for (struct frame *frame = pairer->async_frames.oldest, *next; frame; frame = next) {
        next = frame->inner;
        if ((!process || frame->thread->process == process) && (!scope || frame->scope == scope))
            close_async(pairer, frame, outcome, time_ns, 0);
    }
    map_each (entry, &pairer->goroutines) {
        struct stack *stack = entry->value;

        if (process && entry->a != process->serial)
            continue;
        stack_stamp(pairer, stack, time_ns, COST_SHARED);
        conditions_abandon_all(pairer, stack, scope, outcome);
        if (!stack->frames.count && !stack->wait)
            vec_push(&emptied, *entry);
    }
    vec_each (entry, &emptied)
        free(map_remove(&pairer->goroutines, entry->a, entry->b));
    vec_free(&emptied);
}

static void apply(struct pairer *pairer, const struct queued_hit *queued)
{
    const struct hit *hit = &queued->hit;

    switch (queued->kind) {
    case QUEUED_ASYNC:
        apply_async(pairer, hit);
        break;
    case QUEUED_GOROUTINE:
        apply_to_goroutine(pairer, hit, queued->goroutine);
        break;
    case QUEUED_STRAY:
        if (revivable_revive_anywhere(pairer, hit))
            hit->thread->process->migrates = true;
        else if (hit->role != ROLE_RETURNED)
            report_unmatched(pairer, hit);
        break;
    case QUEUED_GAP_START:
        if (!hit->thread->process->gaps++ && hit->thread->process->crosses)
            reorder_drop_open(pairer, hit->thread->process, NULL, CALL_UNTIMED, hit->time_ns);
        break;
    case QUEUED_GAP_END:
        hit->thread->process->gaps--;
        break;
    case QUEUED_PROCESS_END:
        if (hit->thread->process->crosses)
            reorder_drop_open(pairer, hit->thread->process, NULL, CALL_UNWOUND, hit->time_ns);
        break;
    case QUEUED_DETACH:
        reorder_drop_open(pairer, NULL, hit->scope, CALL_UNTIMED, hit->time_ns);
        break;
    }
}

static int compare_queued(const void *left, const void *right)
{
    const struct queued_hit *a = left, *b = right;

    return a->hit.time_ns != b->hit.time_ns ? COMPARE(a->hit.time_ns, b->hit.time_ns)
                                            : COMPARE(a->order, b->order);
}

static void sort(struct pairer *pairer)
{
    for (size_t i = 1; i < pairer->queue.count; i++) {
        if (pairer->queue.items[i].hit.time_ns < pairer->queue.items[i - 1].hit.time_ns) {
            vec_sort(&pairer->queue, compare_queued);
            return;
        }
    }
}

static void release_first(struct pairer *pairer, size_t count)
{
    struct queued_hit *items = pairer->queue.items;

    if (!count)
        return;
    for (size_t i = 0; i < count; i++) {
        apply(pairer, &items[i]);
        free((void *)items[i].hit.args);
        if (items[i].hit.thread)
            thread_release(pairer, items[i].hit.thread);
    }
    pairer->queue.count -= count;
    memmove(items, items + count, pairer->queue.count * sizeof *items);
}

void reorder_release(struct pairer *pairer, uint64_t time_ns)
{
    size_t count = 0;

    sort(pairer);
    while (count < pairer->queue.count &&
           (time_ns == UINT64_MAX || pairer->queue.items[count].hit.time_ns < time_ns))
        count++;
    release_first(pairer, count);
}

void reorder_add(struct pairer *pairer, enum queued_kind kind, const struct hit *hit,
                 uint64_t goroutine)
{
    struct queued_hit queued = {*hit, goroutine, ++pairer->serial, kind};
    struct arg *args = NULL;

    if (hit->arg_count)
        args_keep(&args, &(size_t){0}, hit->args, hit->arg_count);
    queued.hit.args = args;
    if (hit->thread)
        hit->thread->references++;
    if (hit->thread && (kind == QUEUED_ASYNC || kind == QUEUED_GOROUTINE)) {
        hit->thread->process->crosses = true;
        if (hit->time_ns < pairer->forced_ns)
            pair_warn(pairer, LIMIT_QUEUE);
    }
    vec_push(&pairer->queue, queued);

    if (pairer->queue.count == PAIR_MAX_QUEUED) {
        sort(pairer);
        uint64_t until_ns = pairer->queue.items[PAIR_MAX_QUEUED / 2].hit.time_ns;
        release_first(pairer, PAIR_MAX_QUEUED / 2);
        pairer->forced_ns = max_u64(pairer->forced_ns, until_ns);
    }
}
