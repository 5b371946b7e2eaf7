/* Pushing and ending a frame. It is all inline, so that the usual hit is one function in which the
 * width of the measures and the kind of frame are constants. */
#pragma once

#include "pair/pair_state.h"

#include <string.h>

void stack_cover_overlap(const struct stack *stack, struct frame *frame, uint64_t *fresh);

static ALWAYS_INLINE struct frame *frame_new(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = pairer->spare_frames;

    if (unlikely(!frame))
        frame = mem_alloc(1, sizeof *frame + FRAME_PART_COUNT * pairer->width * sizeof(uint64_t));
    pairer->spare_frames = frame->outer;
    frame->scope = hit->scope;
    frame->label = hit->label;
    frame->thread = hit->thread;
    frame->thread->references++;
    frame->address = hit->address;
    frame->key = hit->key;
    frame->serial = ++pairer->serial;
    frame->block = hit->role == ROLE_BLOCK_BEGIN;
    frame->uncovered = hit->flags & EVENT_UNCOVERED;
    frame->reentering = frame->parked = frame->displaced = false;
    frame->arg_count = hit->arg_count;
    if (hit->arg_count)
        args_keep(&frame->args, &frame->args_size, hit->args, hit->arg_count);
    return frame;
}

static ALWAYS_INLINE void frame_free(struct pairer *pairer, struct frame *frame)
{
    thread_release(pairer, frame->thread);
    frame->serial = 0;
    frame->outer = pairer->spare_frames;
    pairer->spare_frames = frame;
}

static ALWAYS_INLINE void frame_describe(const struct frame *frame, struct call *call,
                                         enum outcome outcome, uint64_t end_ns)
{
    call->label = frame->label;
    call->info = frame->scope->info;
    call->thread = &frame->thread->info;
    call->begin_ns = frame_begin_ns(frame);
    call->end_ns = max_u64(end_ns, call->begin_ns);
    call->depth = frame->depth;
    call->detached = frame->kin == KIN_COUNT;
    call->key = call->detached ? frame->key : 0;
    call->args = frame->args;
    call->arg_count = frame->arg_count;
    call->token = frame->token;
    call->outcome = outcome;
    call->revived = call->cpu_known = call->counters_known = false;
}

static ALWAYS_INLINE void report_begin(struct pairer *pairer, struct frame *frame,
                                       uintptr_t parent_token)
{
    frame->token = 0;
    if (!pairer->observer.begin)
        return;
    frame_describe(frame, &pairer->call, CALL_OPEN, 0);
    frame->token = pairer->observer.begin(pairer->observer.context, &pairer->call, parent_token);
}

static ALWAYS_INLINE void report_end(struct pairer *pairer)
{
    if (pairer->observer.end)
        pairer->observer.end(pairer->observer.context, &pairer->call);
}

/* Where the innermost frame with this label is, or would be, linked. */
static ALWAYS_INLINE struct frame **label_link(struct stack *stack, const struct label *label)
{
    struct frame **link = &stack->buckets[label->id % STACK_BUCKETS];

    while (*link && (*link)->label != label)
        link = &(*link)->next_in_bucket;
    return link;
}

static ALWAYS_INLINE void link_frame(struct stack *stack, struct frame *frame, enum kin kin)
{
    struct frame **link = label_link(stack, frame->label);

    list_append(&stack->frames, frame);

    frame->kin_inner = NULL;
    frame->kin_outer = stack->kin_top[kin];
    if (frame->kin_outer)
        frame->kin_outer->kin_inner = frame;
    stack->kin_top[kin] = frame;

    frame->same_inner = frame->next_in_bucket = NULL;
    frame->same_outer = *link;
    if (frame->same_outer) {
        frame->same_outer->same_inner = frame;
        frame->next_in_bucket = frame->same_outer->next_in_bucket;
    }
    *link = frame;
}

static ALWAYS_INLINE void unlink_frame(struct pairer *pairer, struct stack *stack,
                                       struct frame *frame)
{
    pairer->open_count--;
    list_remove(&stack->frames, frame);

    *(frame->kin_inner ? &frame->kin_inner->kin_outer : &stack->kin_top[frame->kin]) =
        frame->kin_outer;
    if (frame->kin_outer)
        frame->kin_outer->kin_inner = frame->kin_inner;
    if (frame->kin == KIN_BEGIN)
        *(frame->kin_inner ? &frame->kin_inner->hidden_below : &stack->hidden) +=
            frame->hidden_below;

    if (frame->same_outer) {
        frame->same_outer->same_inner = frame->same_inner;
        frame->same_outer->next_in_bucket = frame->next_in_bucket;
    }
    if (frame->same_inner)
        frame->same_inner->same_outer = frame->same_outer;
    else
        *label_link(stack, frame->label) =
            frame->same_outer ? frame->same_outer : frame->next_in_bucket;
}

static ALWAYS_INLINE void start_measures(const struct stack *stack, struct frame *frame,
                                         uint32_t width)
{
    uint64_t *restrict words = frame->words;

    WORDS_EACH(width, words[i] = stack->now[i]);
    memset(words + FRAME_CHILDREN * width, 0,
           (FRAME_PART_COUNT - FRAME_CHILDREN) * width * sizeof *words);
}

static ALWAYS_INLINE void stack_push_inline(struct pairer *pairer, struct stack *stack,
                                            const struct hit *hit, enum kin kin, uint32_t width)
{
    struct frame *frame = frame_new(pairer, hit), *parent = stack->frames.newest;

    start_measures(stack, frame, width);
    frame->kin = kin;
    frame->depth = parent ? parent->depth + 1 : 0;
    frame->counted = width > WORD_COUNTERS && stack->counted;
    if (kin == KIN_BEGIN) {
        frame->hidden_below = stack->hidden;
        stack->hidden = 0;
    }
    link_frame(stack, frame, kin);
    report_begin(pairer, frame, parent ? parent->token : 0);

    /* The outermost goes: where begins leak, it is the least likely ever to end. */
    if (unlikely(++pairer->open_count > PAIR_MAX_OPEN || stack->frames.count > PAIR_MAX_DEPTH)) {
        pair_warn(pairer, LIMIT_DEPTH);
        stack_drop(pairer, stack, stack->frames.oldest, CALL_UNTIMED, false);
    }
}

static ALWAYS_INLINE void finish_measures(struct call *call, const struct stack *stack,
                                          struct frame *frame, uint32_t width)
{
    const uint64_t *restrict begin = frame->words, *restrict now = stack->now;
    const uint64_t *restrict until = frame_own_until(stack, frame);
    const uint64_t *children = begin + FRAME_CHILDREN * width,
                   *covered = begin + FRAME_COVERED * width;
    uint64_t *restrict total = words_of(&call->total), *restrict self = words_of(&call->self);
    uint64_t *restrict fresh = words_of(&call->fresh);

    WORDS_EACH(width, (fresh[i] = total[i] = now[i] - begin[i], self[i] = until[i] - begin[i]));
    if (frame->outer)
        words_add(frame->outer->words + FRAME_CHILDREN * width, self, width);
    WORDS_EACH(width, self[i] -= children[i]);

    if (unlikely(covered[WORD_WALL]))
        words_reduce(fresh, total, covered, width);
    if (unlikely(frame->same_inner))
        stack_cover_overlap(stack, frame, fresh);
    if (unlikely(frame->same_outer)) {
        uint64_t *outer = frame->same_outer->words + FRAME_COVERED * width;
        const uint64_t *next = frame->same_inner ? frame->same_inner->words : now;

        WORDS_EACH(width, outer[i] += next[i] - begin[i]);
    }
}

static ALWAYS_INLINE void stack_end_inline(struct pairer *pairer, struct stack *stack,
                                           struct frame *frame, uint32_t width)
{
    struct call *call = &pairer->call;

    finish_measures(call, stack, frame, width);
    unlink_frame(pairer, stack, frame);
    frame_describe(frame, call, CALL_ENDED, stack->now[WORD_WALL]);
    call->cpu_known = stack->of_thread;
    call->counters_known = width > WORD_COUNTERS && frame->counted && stack->counted;
    report_end(pairer);
    frame_free(pairer, frame);
}
