#include "pair/stack.h"

#include <string.h>

void args_keep(struct arg **block, size_t *size, const struct arg *args, uint32_t count)
{
    size_t needed = count * sizeof *args;

    for (uint32_t i = 0; i < count; i++)
        if (args[i].type == ARG_STRING && args[i].text)
            needed += strlen(args[i].text) + 1;
    if (!*block || needed > *size) {
        *block = mem_resize(*block, 1, needed);
        *size = needed;
    }
    char *text = (char *)(*block + count);
    for (uint32_t i = 0; i < count; i++) {
        struct arg arg = args[i];

        if (arg.type == ARG_STRING && arg.text) {
            char *copy = text;

            text = stpcpy(copy, arg.text) + 1;
            arg.text = copy;
        }
        (*block)[i] = arg;
    }
}

void frames_free_spare(struct pairer *pairer)
{
    while (pairer->spare_frames) {
        struct frame *frame = pairer->spare_frames;

        pairer->spare_frames = frame->outer;
        free(frame->args);
        free(frame);
    }
}

static void describe_hit(struct call *call, const struct hit *hit, const struct label *label,
                         enum outcome outcome)
{
    memset(call, 0, offsetof(struct call, total));
    call->label = label;
    call->info = hit->scope->info;
    call->thread = &hit->thread->info;
    call->begin_ns = call->end_ns = hit->time_ns;
    call->outcome = outcome;
}

void report_point(struct pairer *pairer, const struct hit *hit, uint32_t depth)
{
    struct call *call = &pairer->call;

    describe_hit(call, hit, hit->label, CALL_ENDED);
    call->depth = depth;
    call->args = hit->args;
    call->arg_count = hit->arg_count;
    if (pairer->observer.point)
        pairer->observer.point(pairer->observer.context, call);
}

void report_unmatched(struct pairer *pairer, const struct hit *hit)
{
    struct call *call = &pairer->call;

    describe_hit(call, hit, hit->scope->identity->label, CALL_UNMATCHED);
    call->detached = hit->role == ROLE_ASYNC_END;
    call->key = call->detached ? hit->key : 0;
    report_end(pairer);
}

struct frame *frame_begin_detached(struct pairer *pairer, const struct hit *hit)
{
    struct frame *frame = frame_new(pairer, hit);

    frame->kin = KIN_COUNT;
    frame->depth = 0;
    frame->words[WORD_WALL] = hit->time_ns;
    report_begin(pairer, frame, 0);
    return frame;
}

void report_detached(struct pairer *pairer, struct frame *frame, enum outcome outcome,
                     uint64_t end_ns, uint64_t probe_ns)
{
    struct call *call = &pairer->call;
    size_t size = pairer->width * sizeof(uint64_t);

    frame_describe(frame, call, outcome, end_ns);
    memset(&call->total, 0, size);
    call->total.wall_ns = call->end_ns - call->begin_ns;
    call->total.probe_ns = min_u64(probe_ns, call->total.wall_ns);
    memcpy(&call->self, &call->total, size);
    memcpy(&call->fresh, &call->total, size);
    report_end(pairer);
    frame_free(pairer, frame);
}

struct stack *stack_new(uint32_t width, bool of_thread)
{
    struct stack *stack = mem_alloc(1, sizeof *stack + width * sizeof *stack->now);

    stack->width = width;
    stack->of_thread = of_thread;
    return stack;
}

/* The frame ends before others with its label that began inside it. It reports all of its time,
 * so they must later leave out the part up to now. */
void stack_cover_overlap(const struct stack *stack, struct frame *frame, uint64_t *fresh)
{
    uint32_t width = stack->width;

    for (struct frame *inner = frame->same_inner; inner; inner = inner->same_inner) {
        uint64_t *covered = inner->words + FRAME_COVERED * width;
        const uint64_t *until = inner->same_inner ? inner->same_inner->words : stack->now;

        words_reduce(fresh, fresh, covered, width);
        WORDS_EACH(width, covered[i] = until[i] - inner->words[i]);
    }
}

void stack_push(struct pairer *pairer, struct stack *stack, const struct hit *hit, enum kin kin)
{
    stack_push_inline(pairer, stack, hit, kin, stack->width);
}

void stack_end(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    stack_end_inline(pairer, stack, frame, stack->width);
}

static struct frame_ref refer(struct frame *frame)
{
    return (struct frame_ref){frame, frame ? frame->serial : 0};
}

void stack_drop(struct pairer *pairer, struct stack *stack, struct frame *frame,
                enum outcome outcome, bool park)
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

    /* A goroutine's stack is never switched away, and ROLE_END names nothing to look for. */
    if (park && stack->of_thread && frame->kin != KIN_BEGIN)
        parked_add(pairer, frame);
    else
        frame_free(pairer, frame);
}

void stack_drop_all(struct pairer *pairer, struct stack *stack, const struct scope *scope,
                    enum outcome outcome)
{
    for (struct frame *frame = stack->frames.newest, *outer; frame; frame = outer) {
        outer = frame->outer;
        /* A fiber can outlive the thread that it last ran on. */
        if (!scope || frame->scope == scope)
            stack_drop(pairer, stack, frame, outcome,
                       outcome == CALL_UNWOUND && frame->kin == KIN_ORDERED);
    }
    if (!scope)
        stack->hidden = 0;
}
