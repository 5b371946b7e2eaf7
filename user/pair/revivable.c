#include "pair/pair_state.h"

struct place {
    uint64_t a, b;
};

/* A fiber's frames belong to the process; a pair is found by its thread alone. */
static struct place place_of(const struct pair_thread *thread, const struct scope *scope, bool pair,
                             uint64_t where)
{
    uint64_t owner = pair ? thread->info.serial : thread->process->serial;

    return (struct place){owner << 32 | scope->identity->id, pair ? 0 : where};
}

static struct place frame_place(const struct frame *frame)
{
    return place_of(frame->thread, frame->scope, frame->rule == MATCH_PAIR,
                    frame->block ? frame->key : frame->address);
}

static struct frame *newest_for(const struct pairer *pairer, const struct hit *hit)
{
    bool block = hit->role == ROLE_BLOCK_BEGIN || hit->role == ROLE_BLOCK_END;

    if (!hit->scope->identity->revivable_count)
        return NULL;
    struct place place = place_of(hit->thread, hit->scope, hit->role == ROLE_PAIR_END,
                                  block ? hit->key : hit->address);
    return map_get(&pairer->revivable, place.a, place.b);
}

static void forget(struct pairer *pairer, struct frame *frame)
{
    struct place place = frame_place(frame);

    if (frame->rule_outer == frame)
        map_remove(&pairer->revivable, place.a, place.b);
    else if (map_get(&pairer->revivable, place.a, place.b) == frame)
        map_put(&pairer->revivable, place.a, place.b, frame->rule_outer);
    frame->rule_outer->rule_inner = frame->rule_inner;
    frame->rule_inner->rule_outer = frame->rule_outer;
    list_remove(frame->expired_ns ? &pairer->expired : &pairer->waiting, frame);
    frame->scope->identity->revivable_count--;
    frame_free(pairer, frame);
}

/* Coroutines that had the same memory in turn can be given up in any order, but ends are matched in
 * the order of their begins. Returns the frame that this one follows in the ring. */
static struct frame *began_before(struct frame *newest, const struct frame *frame)
{
    struct frame *older = newest;

    if (frame->block && frame_begin_ns(newest->rule_inner) <= frame_begin_ns(frame))
        while (frame_begin_ns(older) > frame_begin_ns(frame))
            older = older->rule_outer;
    return older;
}

static void remember(struct pairer *pairer, struct frame *frame)
{
    if (pairer->waiting.count + pairer->expired.count == PAIR_MAX_REVIVABLE)
        forget(pairer, pairer->expired.count ? pairer->expired.oldest : pairer->waiting.oldest);

    struct place place = frame_place(frame);
    struct frame *newest = map_get(&pairer->revivable, place.a, place.b);
    frame->rule_outer = newest ? began_before(newest, frame) : frame;
    frame->rule_inner = newest ? frame->rule_outer->rule_inner : frame;
    frame->rule_outer->rule_inner = frame->rule_inner->rule_outer = frame;
    if (!newest || !frame->block || frame_begin_ns(frame) >= frame_begin_ns(newest))
        map_put(&pairer->revivable, place.a, place.b, frame);

    frame->revivable = true;
    frame->expired_ns = 0;
    frame->losses = frame->thread->process->losses;
    frame->scope->identity->revivable_count++;
    list_append(&pairer->waiting, frame);
}

void stack_unwind(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    stack_drop(pairer, stack, frame, CALL_UNWOUND);
    /* A goroutine's stack is never switched away, and ROLE_END names nothing to look for. */
    if (stack->of_thread && frame->rule != MATCH_BEGIN)
        remember(pairer, frame);
    else
        frame_free(pairer, frame);
}

void stack_abandon_all(struct pairer *pairer, struct stack *stack, const struct scope *scope,
                       enum outcome outcome)
{
    for (struct frame *frame = stack->frames.newest, *outer; frame; frame = outer) {
        outer = frame->outer;
        if (scope && frame->scope != scope)
            continue;
        /* A fiber or a coroutine can outlive the thread that it last ran on. */
        if (outcome == CALL_UNWOUND && (frame->rule == MATCH_ORDERED || frame->block))
            stack_unwind(pairer, stack, frame);
        else
            frame_free(pairer, stack_drop(pairer, stack, frame, outcome));
    }
    if (!scope)
        stack->hidden = 0;
}

/* It is kept until the next tick: its end may have happened on a thread not yet heard from. */
void revivable_expire(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = newest_for(pairer, hit);

    if (!frame || frame->expired_ns || hit->time_ns < frame_begin_ns(frame))
        return;
    list_remove(&pairer->waiting, frame);
    frame->expired_ns = max_u64(hit->time_ns, 1);
    list_append(&pairer->expired, frame);
}

static struct frame *follow(struct frame_ref ref)
{
    return ref.frame && ref.frame->serial == ref.serial ? ref.frame : NULL;
}

/* Its time was taken to be that of the calls around it, which must now leave it out. Open ones do
 * so only for a pair: a fiber's time away belongs to whatever ran meanwhile. */
static void correct_outer(struct pairer *pairer, const struct frame *frame)
{
    const uint64_t *self = words_of(&pairer->call.self), *fresh = words_of(&pairer->call.fresh);
    uint32_t width = pairer->width;
    struct frame *outer;

    for (outer = follow(frame->parent); outer && outer->revivable; outer = follow(outer->parent))
        words_add(outer->words + FRAME_CHILDREN * width, self, width);
    if (outer && frame->rule == MATCH_PAIR) {
        const uint64_t *until = frame_own_until(frame->thread->stack, outer);
        uint64_t *children = outer->words + FRAME_CHILDREN * width;

        WORDS_EACH(width, children[i] = min_u64(children[i] + self[i], until[i] - outer->words[i]));
    }
    for (outer = follow(frame->same_parent); outer && outer->revivable;
         outer = follow(outer->same_parent))
        words_add(outer->words + FRAME_COVERED * width, fresh, width);
    if (outer && frame->rule == MATCH_PAIR)
        words_add(outer->words + FRAME_COVERED * width, fresh, width);
}

/* `stack` has the clock that the frame began by, or is NULL. */
static bool revive(struct pairer *pairer, struct frame *frame, const struct hit *hit,
                   const struct stack *stack)
{
    struct call *call = &pairer->call;
    uint64_t *total = words_of(&call->total);
    uint32_t width = pairer->width;

    /* After a loss or a pause this may be the end of a later call, and a borrowed exit may be
     * anyone's. */
    if (frame->losses != hit->thread->process->losses || hit->time_ns < frame_begin_ns(frame) ||
        frame->scope->paused_ns > frame_begin_ns(frame) ||
        (frame->outcome == CALL_UNTIMED && hit->role == ROLE_RETURNED))
        return false;

    if (hit->arg_count && frame->scope->info->result_count)
        frame_add_results(frame, hit);
    frame_describe(frame, call, CALL_ENDED, stack ? stack->now[WORD_WALL] : hit->time_ns);
    call->revived = true;
    call->revived_from = frame->outcome;
    call->cpu_known = stack;
    call->counters_known = stack && stack->counted && frame->counted;
    WORDS_EACH(width, total[i] = stack ? stack->now[i] - frame->words[i] : 0);
    total[WORD_WALL] = call->end_ns - call->begin_ns;
    words_reduce(words_of(&call->self), total, frame->words + FRAME_CHILDREN * width, width);
    words_reduce(words_of(&call->fresh), total, frame->words + FRAME_COVERED * width, width);
    if (!frame->excluded)
        correct_outer(pairer, frame);
    frame->scope->identity->nests |= frame->displaced;
    report_end(pairer);
    forget(pairer, frame);
    return true;
}

bool revivable_revive_here(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = newest_for(pairer, hit);

    if (!frame || frame->expired_ns || frame->thread != hit->thread ||
        !revive(pairer, frame, hit, hit->thread->stack))
        return false;
    if (hit->role == ROLE_PAIR_END && pairer->call.label)
        revivable_credit(pairer, hit, 0);
    return true;
}

static bool revive_oldest(struct pairer *pairer, const struct hit *hit)
{
    for (struct frame *newest; (newest = newest_for(pairer, hit));) {
        struct frame *oldest = newest->rule_inner;
        bool over = oldest->expired_ns && oldest->expired_ns <= hit->time_ns;
        bool replaced = oldest != newest && frame_begin_ns(oldest->rule_inner) <= hit->time_ns &&
                        frame_begin_ns(oldest->rule_inner) >= frame_begin_ns(oldest);

        if (!over && !replaced)
            return revive(pairer, oldest, hit, NULL);
        forget(pairer, oldest);
    }
    return false;
}

bool revivable_revive_anywhere(struct pairer *pairer, const struct hit *hit)
{
    if (revive_oldest(pairer, hit))
        return true;
    if (!hit->address && hit->role != ROLE_BLOCK_END)
        return false;
    /* The thread that a fiber or a coroutine left may still show the call. */
    map_each (entry, &pairer->threads) {
        struct pair_thread *thread = entry->value;

        if (thread == hit->thread || thread->process != hit->thread->process)
            continue;
        struct frame *frame = stack_find(thread->stack, hit);
        /* A later coroutine may have been given the same memory. */
        while (frame && !hit->address &&
               (frame->key != hit->key || frame->scope->identity != hit->scope->identity ||
                frame_begin_ns(frame) > hit->time_ns))
            frame = frame->rule_outer;
        if (frame && frame_begin_ns(frame) <= hit->time_ns) {
            stack_unwind(pairer, thread->stack, frame);
            return revive(pairer, frame, hit, NULL);
        }
    }
    return false;
}

void revivable_credit(struct pairer *pairer, const struct hit *hit, uint64_t outer_serial)
{
    struct frame *frame = newest_for(pairer, hit);
    const uint64_t *total = words_of(&pairer->call.total);
    uint32_t width = pairer->width;

    if (!frame || !frame->displaced || outer_serial > frame->serial ||
        frame_begin_ns(frame) > pairer->call.begin_ns)
        return;
    words_add(frame->words + FRAME_CHILDREN * width, total, width);
    if (frame->label == pairer->call.label)
        words_add(frame->words + FRAME_COVERED * width, total, width);
}

void revivable_sweep(struct pairer *pairer, uint64_t time_ns)
{
    while (pairer->expired.oldest && pairer->expired.oldest->expired_ns < time_ns)
        forget(pairer, pairer->expired.oldest);
    if (!pairer->last_end_ns)
        return;
    for (struct frame *frame = pairer->waiting.oldest, *next; frame; frame = next) {
        const struct pair_thread *thread = frame->thread;
        uint64_t ended_ns =
            frame->rule == MATCH_PAIR ? thread->ended_ns : thread->process->ended_ns;

        next = frame->inner;
        if (ended_ns && ended_ns < time_ns && frame_begin_ns(frame) <= ended_ns)
            forget(pairer, frame);
    }
    if (pairer->last_end_ns < time_ns)
        pairer->last_end_ns = 0;
}

void revivable_clear(struct pairer *pairer)
{
    while (pairer->expired.oldest)
        forget(pairer, pairer->expired.oldest);
    while (pairer->waiting.oldest)
        forget(pairer, pairer->waiting.oldest);
}
