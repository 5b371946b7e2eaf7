#include "profile/pair_state.h"

#include <string.h>

void args_keep(struct arg **block, size_t *size, const struct hit *hit)
{
    size_t needed = hit->arg_count * sizeof **block;

    for (uint32_t i = 0; i < hit->arg_count; i++)
        if (hit->args[i].type == ARG_STRING && hit->args[i].text)
            needed += strlen(hit->args[i].text) + 1;
    if (!*block || needed > *size) {
        *block = mem_resize(*block, 1, needed);
        *size = needed;
    }
    struct arg *args = *block;
    char *text = (char *)(args + hit->arg_count);
    for (uint32_t i = 0; i < hit->arg_count; i++) {
        args[i] = hit->args[i];
        if (args[i].type == ARG_STRING && args[i].text) {
            args[i].text = text;
            text = stpcpy(text, hit->args[i].text) + 1;
        }
    }
}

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
        args_keep(&frame->args, &frame->args_size, hit);
    return frame;
}

inline void frame_free(struct pairer *pairer, struct frame *frame)
{
    thread_release(pairer, frame->thread);
    frame->serial = 0;
    frame->outer = pairer->spare_frames;
    pairer->spare_frames = frame;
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

inline void frame_describe(const struct frame *frame, struct call *call, enum outcome outcome,
                           uint64_t end_ns)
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

inline void report_end(struct pairer *pairer)
{
    if (pairer->observer.end)
        pairer->observer.end(pairer->observer.context, &pairer->call);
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

/* Where the innermost frame with this label is, or would be, linked. */
static inline struct frame **label_link(struct stack *stack, const struct label *label)
{
    struct frame **link = &stack->buckets[label->id % STACK_BUCKETS];

    while (*link && (*link)->label != label)
        link = &(*link)->next_in_bucket;
    return link;
}

static inline void link_frame(struct stack *stack, struct frame *frame, enum kin kin)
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

void stack_push(struct pairer *pairer, struct stack *stack, const struct hit *hit, enum kin kin)
{
    struct frame *frame = frame_new(pairer, hit), *parent = stack->frames.newest;

    FOR_WIDTH(stack->width, start_measures, stack, frame);
    frame->kin = kin;
    frame->depth = parent ? parent->depth + 1 : 0;
    frame->counted = stack->counted;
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

/* The frame ends before others with its label that began inside it. It reports all of its time,
 * so they must later leave out the part up to now. */
static NEVER_INLINE void cover_overlap(const struct stack *stack, struct frame *frame,
                                       uint64_t *fresh)
{
    uint32_t width = stack->width;

    for (struct frame *inner = frame->same_inner; inner; inner = inner->same_inner) {
        uint64_t *covered = inner->words + FRAME_COVERED * width;
        const uint64_t *until = inner->same_inner ? inner->same_inner->words : stack->now;

        words_reduce(fresh, fresh, covered, width);
        WORDS_EACH(width, covered[i] = until[i] - inner->words[i]);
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
        cover_overlap(stack, frame, fresh);
    if (unlikely(frame->same_outer)) {
        uint64_t *outer = frame->same_outer->words + FRAME_COVERED * width;
        const uint64_t *next = frame->same_inner ? frame->same_inner->words : now;

        WORDS_EACH(width, outer[i] += next[i] - begin[i]);
    }
}

void stack_end(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    struct call *call = &pairer->call;

    FOR_WIDTH(stack->width, finish_measures, call, stack, frame);
    unlink_frame(pairer, stack, frame);
    frame_describe(frame, call, CALL_ENDED, stack->now[WORD_WALL]);
    call->cpu_known = stack->of_thread;
    call->counters_known = frame->counted && stack->counted;
    report_end(pairer);
    frame_free(pairer, frame);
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
