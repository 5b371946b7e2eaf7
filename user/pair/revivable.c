#include "pair/stack.h"

struct place {
    uint64_t a, b;
};

/* A fiber's frames belong to the process; a pair is found by its thread alone. */
static struct place place_of(const struct thread *thread, const struct scope *scope, bool pair,
                             uint64_t where)
{
    uint64_t owner = pair ? thread->serial : thread->process->serial;

    return (struct place){owner << 32 | scope->identity->id, pair ? 0 : where};
}

static struct place frame_place(const struct frame *frame)
{
    return place_of(frame->thread, frame->scope, frame->kin == KIN_PAIR,
                    frame->block ? frame->key : frame->address);
}

static struct frame *newest_for(const struct pairer *pairer, const struct hit *hit)
{
    bool block = hit->role == ROLE_BLOCK_BEGIN || hit->role == ROLE_BLOCK_END;

    if (!hit->scope->identity->parked_count)
        return NULL;
    struct place place = place_of(hit->thread, hit->scope, hit->role == ROLE_PAIR_END,
                                  block ? hit->key : hit->address);
    return map_get(&pairer->parked, place.a, place.b);
}

static void forget(struct pairer *pairer, struct frame *frame)
{
    struct place place = frame_place(frame);

    if (frame->kin_outer == frame)
        map_remove(&pairer->parked, place.a, place.b);
    else if (map_get(&pairer->parked, place.a, place.b) == frame)
        map_put(&pairer->parked, place.a, place.b, frame->kin_outer);
    frame->kin_outer->kin_inner = frame->kin_inner;
    frame->kin_inner->kin_outer = frame->kin_outer;
    list_remove(frame->expired_ns ? &pairer->expired : &pairer->waiting, frame);
    frame->scope->identity->parked_count--;
    frame_free(pairer, frame);
}

void parked_add(struct pairer *pairer, struct frame *frame)
{
    if (pairer->waiting.count + pairer->expired.count == PAIR_MAX_PARKED)
        forget(pairer, pairer->expired.count ? pairer->expired.oldest : pairer->waiting.oldest);

    struct place place = frame_place(frame);
    struct frame *newest = map_get(&pairer->parked, place.a, place.b);
    frame->kin_outer = newest ? newest : frame;
    frame->kin_inner = newest ? newest->kin_inner : frame;
    frame->kin_outer->kin_inner = frame->kin_inner->kin_outer = frame;
    map_put(&pairer->parked, place.a, place.b, frame);

    frame->parked = true;
    frame->expired_ns = 0;
    frame->losses = frame->thread->process->losses;
    frame->scope->identity->parked_count++;
    list_append(&pairer->waiting, frame);
}

/* It is kept until the next tick: its end may have happened on a thread not yet heard from. */
void parked_expire(struct pairer *pairer, const struct hit *hit)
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

    for (outer = follow(frame->parent); outer && outer->parked; outer = follow(outer->parent))
        words_add(outer->words + FRAME_CHILDREN * width, self, width);
    if (outer && frame->kin == KIN_PAIR) {
        const uint64_t *until = frame_own_until(frame->thread->stack, outer);
        uint64_t *children = outer->words + FRAME_CHILDREN * width;

        WORDS_EACH(width, children[i] = min_u64(children[i] + self[i], until[i] - outer->words[i]));
    }
    for (outer = follow(frame->same_parent); outer && outer->parked;
         outer = follow(outer->same_parent))
        words_add(outer->words + FRAME_COVERED * width, fresh, width);
    if (outer && frame->kin == KIN_PAIR)
        words_add(outer->words + FRAME_COVERED * width, fresh, width);
}

/* `stack` has the clock that the frame began by, or is NULL. */
static bool revive(struct pairer *pairer, struct frame *frame, const struct hit *hit,
                   const struct stack *stack)
{
    struct call *call = &pairer->call;
    uint64_t *total = words_of(&call->total);
    uint32_t width = pairer->width;

    /* After a loss this may be the end of a later call, and a borrowed exit may be anyone's. */
    if (frame->losses != hit->thread->process->losses || hit->time_ns < frame_begin_ns(frame) ||
        (frame->outcome == CALL_UNTIMED && hit->role == ROLE_RETURNED))
        return false;

    frame_describe(frame, call, CALL_ENDED, stack ? stack->now[WORD_WALL] : hit->time_ns);
    call->revived = true;
    call->revived_from = frame->outcome;
    call->cpu_known = stack;
    call->counters_known = stack && stack->counted && frame->counted;
    WORDS_EACH(width, total[i] = stack ? stack->now[i] - frame->words[i] : 0);
    total[WORD_WALL] = call->end_ns - call->begin_ns;
    words_reduce(words_of(&call->self), total, frame->words + FRAME_CHILDREN * width, width);
    words_reduce(words_of(&call->fresh), total, frame->words + FRAME_COVERED * width, width);
    correct_outer(pairer, frame);
    frame->scope->identity->nests |= frame->displaced;
    report_end(pairer);
    forget(pairer, frame);
    return true;
}

bool parked_revive_here(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = newest_for(pairer, hit);

    if (!frame || frame->expired_ns || frame->thread != hit->thread ||
        !revive(pairer, frame, hit, hit->thread->stack))
        return false;
    if (hit->role == ROLE_PAIR_END)
        parked_credit(pairer, hit, 0);
    return true;
}

static bool revive_oldest(struct pairer *pairer, const struct hit *hit)
{
    for (struct frame *newest; (newest = newest_for(pairer, hit));) {
        struct frame *oldest = newest->kin_inner;
        bool over = oldest->expired_ns && oldest->expired_ns <= hit->time_ns;
        bool replaced = oldest != newest && frame_begin_ns(oldest->kin_inner) <= hit->time_ns &&
                        frame_begin_ns(oldest->kin_inner) >= frame_begin_ns(oldest);

        if (!over && !replaced)
            return revive(pairer, oldest, hit, NULL);
        forget(pairer, oldest);
    }
    return false;
}

bool parked_revive_anywhere(struct pairer *pairer, const struct hit *hit)
{
    if (revive_oldest(pairer, hit))
        return true;
    if (!hit->address)
        return false;
    /* The thread that a fiber left may have had no event since, and still show the call. */
    map_each (entry, &pairer->threads) {
        struct thread *thread = entry->value;

        if (thread == hit->thread || thread->process != hit->thread->process)
            continue;
        struct frame *frame = roles_find(thread->stack, hit);
        if (frame && frame_begin_ns(frame) <= hit->time_ns) {
            stack_drop(pairer, thread->stack, frame, CALL_UNWOUND, true);
            return revive(pairer, frame, hit, NULL);
        }
    }
    return false;
}

void parked_credit(struct pairer *pairer, const struct hit *hit, uint64_t outer_serial)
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

void parked_sweep(struct pairer *pairer, uint64_t time_ns)
{
    while (pairer->expired.oldest && pairer->expired.oldest->expired_ns < time_ns)
        forget(pairer, pairer->expired.oldest);
    if (!pairer->last_end_ns)
        return;
    for (struct frame *frame = pairer->waiting.oldest, *next; frame; frame = next) {
        const struct thread *thread = frame->thread;
        uint64_t ended_ns = frame->kin == KIN_PAIR ? thread->ended_ns : thread->process->ended_ns;

        next = frame->inner;
        if (ended_ns && ended_ns < time_ns)
            forget(pairer, frame);
    }
    if (pairer->last_end_ns < time_ns)
        pairer->last_end_ns = 0;
}

void parked_clear(struct pairer *pairer)
{
    while (pairer->expired.oldest)
        forget(pairer, pairer->expired.oldest);
    while (pairer->waiting.oldest)
        forget(pairer, pairer->waiting.oldest);
}
