#include "pair/pair_state.h"

struct stack *stack_new(uint32_t width, bool of_thread)
{
    struct stack *stack = mem_alloc(1, sizeof *stack + width * sizeof *stack->now);

    stack->width = width;
    stack->of_thread = of_thread;
    return stack;
}

static void link_frame(struct stack *stack, struct frame *frame, enum match_rule rule)
{
    struct frame **link = label_link(stack, frame->label);

    list_append(&stack->frames, frame);

    frame->rule_inner = NULL;
    frame->rule_outer = stack->top_by_rule[rule];
    if (frame->rule_outer)
        frame->rule_outer->rule_inner = frame;
    stack->top_by_rule[rule] = frame;

    frame->same_inner = frame->next_in_bucket = NULL;
    frame->same_outer = *link;
    if (frame->same_outer) {
        frame->same_outer->same_inner = frame;
        frame->next_in_bucket = frame->same_outer->next_in_bucket;
    }
    *link = frame;
}

static void unlink_frame(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    pairer->open_count--;
    list_remove(&stack->frames, frame);

    *(frame->rule_inner ? &frame->rule_inner->rule_outer : &stack->top_by_rule[frame->rule]) =
        frame->rule_outer;
    if (frame->rule_outer)
        frame->rule_outer->rule_inner = frame->rule_inner;
    if (frame->rule == MATCH_BEGIN)
        *(frame->rule_inner ? &frame->rule_inner->hidden_below : &stack->hidden) +=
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

static void start_measures(const struct stack *stack, struct frame *frame, uint32_t width)
{
    uint64_t *restrict words = frame->words;

    WORDS_EACH(width, words[i] = stack->now[i]);
    WORDS_EACH(width, words[FRAME_CHILDREN * width + i] = words[FRAME_COVERED * width + i] = 0);
}

void stack_push(struct pairer *pairer, struct stack *stack, const struct hit *hit,
                enum match_rule rule)
{
    uint32_t width = stack->width;
    struct frame *frame = frame_new(pairer, hit), *parent = stack->frames.newest;

    start_measures(stack, frame, width);
    frame->rule = rule;
    /* What is inside an excluded call is no deeper for it. */
    frame->depth = (parent ? parent->depth + 1 : 0) - frame->excluded;
    frame->counted = width > WORD_COUNTERS && stack->counted;
    if (rule == MATCH_BEGIN) {
        frame->hidden_below = stack->hidden;
        stack->hidden = 0;
    }
    link_frame(stack, frame, rule);
    report_begin(pairer, frame, parent ? parent->token : 0);

    /* The outermost goes: where begins leak, it is the least likely ever to end. */
    if (unlikely(++pairer->open_count > PAIR_MAX_OPEN || stack->frames.count > PAIR_MAX_DEPTH)) {
        pair_warn(pairer, LIMIT_DEPTH);
        frame_free(pairer, stack_drop(pairer, stack, stack->frames.oldest, CALL_UNTIMED));
    }
}

/* The frame ends before others with its label that began inside it. It reports all of its time,
 * so they must later leave out the part up to now. */
static void cover_overlap(const struct stack *stack, struct frame *frame, uint64_t *fresh)
{
    uint32_t width = stack->width;

    for (struct frame *inner = frame->same_inner; inner; inner = inner->same_inner) {
        uint64_t *covered = inner->words + FRAME_COVERED * width;
        const uint64_t *until = inner->same_inner ? inner->same_inner->words : stack->now;

        words_reduce(fresh, fresh, covered, width);
        WORDS_EACH(width, covered[i] = until[i] - inner->words[i]);
    }
}

static void finish_measures(struct call *call, const struct stack *stack, struct frame *frame,
                            uint32_t width)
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
        cover_overlap(stack, frame, fresh);
    if (unlikely(frame->same_outer)) {
        uint64_t *outer = frame->same_outer->words + FRAME_COVERED * width;
        const uint64_t *next = frame->same_inner ? frame->same_inner->words : now;

        WORDS_EACH(width, outer[i] += next[i] - begin[i]);
    }
}

void stack_end(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    uint32_t width = stack->width;
    struct call *call = &pairer->call;

    if (unlikely(frame->excluded)) {
        frame_free(pairer, stack_drop(pairer, stack, frame, CALL_ENDED));
        return;
    }
    finish_measures(call, stack, frame, width);
    unlink_frame(pairer, stack, frame);
    frame_describe(frame, call, CALL_ENDED, stack->now[WORD_WALL]);
    call->cpu_known = stack->of_thread;
    call->counters_known = width > WORD_COUNTERS && frame->counted && stack->counted;
    report_end(pairer);
    frame_free(pairer, frame);
}

static struct frame_ref refer(struct frame *frame)
{
    return (struct frame_ref){frame, frame ? frame->serial : 0};
}

struct frame *stack_drop(struct pairer *pairer, struct stack *stack, struct frame *frame,
                         enum outcome outcome)
{
    uint32_t width = stack->width;
    uint64_t *children = frame->words + FRAME_CHILDREN * width;
    const uint64_t *until = frame_own_until(stack, frame);

    /* Its own time becomes its parent's. */
    if (frame->outer)
        words_add(frame->outer->words + FRAME_CHILDREN * width, children, width);
    WORDS_EACH(width, children[i] += stack->now[i] - until[i]);
    if (frame->same_outer)
        words_add(frame->same_outer->words + FRAME_COVERED * width,
                  frame->words + FRAME_COVERED * width, width);
    frame->parent = refer(frame->outer);
    frame->same_parent = refer(frame->same_outer);
    frame->outcome = frame_is_blind(frame) ? CALL_UNTIMED : outcome;
    unlink_frame(pairer, stack, frame);
    frame_describe(frame, &pairer->call, frame->outcome, stack->now[WORD_WALL]);
    report_end(pairer);
    return frame;
}

/* How far above a block's end its begin's stack pointer can be; alloca() aside, not at all. */
#define BLOCK_SLACK (1 << 23)

struct frame *stack_find(const struct stack *stack, const struct hit *hit)
{
    bool block = hit->role == ROLE_BLOCK_END;
    struct frame *frame = stack->top_by_rule[hit->address ? MATCH_ORDERED : MATCH_LOOSE];

    for (; frame; frame = frame->rule_outer) {
        if (frame->scope->identity == hit->scope->identity && frame->block == block &&
            (block ? frame->key == hit->key : frame->address == hit->address))
            return frame;
        if (frame->address > hit->address && frame->address - hit->address > block * BLOCK_SLACK)
            break;
    }
    return NULL;
}
