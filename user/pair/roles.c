#include "pair/pair_state.h"

#include <string.h>

#define MAX_ARMS 1024

static void unwind_below(struct pairer *pairer, struct stack *stack, uint64_t address, bool block)
{
    struct frame *top;

    while ((top = stack->top_by_rule[MATCH_ORDERED]) && frame_is_below(top, address, block))
        stack_unwind(pairer, stack, top);
}

static void unwind_above(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    while (stack->top_by_rule[frame->rule] != frame)
        stack_unwind(pairer, stack, stack->top_by_rule[frame->rule]);
}

static struct frame *function_at(const struct stack *stack, uint64_t address)
{
    struct frame *top = stack->top_by_rule[MATCH_ORDERED];

    return top && !top->block && top->address == address ? top : NULL;
}

static bool reaches_by_tail_call(const struct frame *frame, const struct scope *callee)
{
    const struct scope_info *info = frame->scope->info;

    for (uint32_t i = 0; i < info->tail_count; i++)
        if (info->tail_codes[i] == callee->info->code)
            return true;
    return false;
}

static void enter_function(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    struct pair_thread *thread = hit->thread;
    struct frame *top;

    thread->closed_address = 0;
    if (!hit->address) {
        stack_push(pairer, stack, hit, MATCH_LOOSE);
        return;
    }
    if (thread->reenter_address == hit->address) {
        thread->reenter_address = 0;
        return;
    }
    unwind_below(pairer, stack, hit->address, false);
    while ((top = function_at(stack, hit->address))) {
        if (top->reentering && top->scope->identity == hit->scope->identity) {
            top->reentering = false;
            return;
        }
        if (reaches_by_tail_call(top, hit->scope) && !frame_is_blind(top))
            break;
        stack_unwind(pairer, stack, top);
    }
    if (hit->scope->identity->revivable_count)
        revivable_expire(pairer, hit);
    stack_push(pairer, stack, hit, MATCH_ORDERED);
}

static void reenter_function(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    unwind_below(pairer, stack, hit->address, false);

    struct frame *top = function_at(stack, hit->address);
    if (top && top->scope->identity == hit->scope->identity)
        top->reentering = true;
    else /* The call began out of view, and what is left of it is not a call. */
        hit->thread->reenter_address = hit->address;
}

/* The begin may have been given up too soon, or be another thread's. True if the end must wait. */
static bool end_stray(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    bool borrowed = hit->role == ROLE_RETURNED;

    if (!stack->of_thread) {
        if (!borrowed)
            report_unmatched(pairer, hit);
        return false;
    }
    if (revivable_revive_here(pairer, hit)) {
        hit->thread->closed_address = hit->address;
        hit->thread->closed_early = borrowed;
        return false;
    }
    /* Most borrowed exits end nothing, and are too many to queue without a reason. */
    return !borrowed || hit->thread->process->migrates;
}

static bool leave_function(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    struct pair_thread *thread = hit->thread;
    struct frame *frame = stack_find(stack, hit);
    bool borrowed = hit->role == ROLE_RETURNED;

    if (!frame) {
        /* A tail callee's own exit and the borrowed one are one instruction, in either order. */
        if (hit->address && thread->closed_address == hit->address &&
            (borrowed || thread->closed_early)) {
            thread->closed_early &= borrowed;
            revivable_revive_here(pairer, hit);
            return false;
        }
        if (!borrowed)
            unwind_below(pairer, stack, hit->address, false);
        return end_stray(pairer, stack, hit);
    }
    if (hit->arg_count)
        frame_add_results(frame, hit);
    if (!hit->address) {
        unwind_above(pairer, stack, frame);
        stack_end(pairer, stack, frame);
        return false;
    }
    unwind_below(pairer, stack, hit->address, false);
    thread->closed_address = hit->address;
    thread->closed_early = borrowed;
    /* No site in this call's caller sees it return, so this site is reporting some later call. */
    if (borrowed && frame_is_blind(frame) && !frame->scope->info->tail_count)
        frame_free(pairer, stack_drop(pairer, stack, frame, CALL_UNTIMED));
    while ((frame = function_at(stack, hit->address)))
        stack_end(pairer, stack, frame);
    return false;
}

static void begin_block(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    enum match_rule rule = hit->address ? MATCH_ORDERED : MATCH_LOOSE;

    if (hit->address)
        unwind_below(pairer, stack, hit->address, true);
    for (struct frame *frame = stack->top_by_rule[rule]; frame && frame->address == hit->address;
         frame = frame->rule_outer) {
        if (frame->block && frame->key == hit->key) {
            unwind_above(pairer, stack, frame);
            stack_unwind(pairer, stack, frame);
            break;
        }
        if (!hit->address)
            break;
    }
    if (hit->scope->identity->revivable_count)
        revivable_expire(pairer, hit);
    stack_push(pairer, stack, hit, rule);
}

static bool end_block(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    struct frame *frame = stack_find(stack, hit);

    if (!frame)
        return end_stray(pairer, stack, hit);
    unwind_above(pairer, stack, frame);
    stack_end(pairer, stack, frame);
    return false;
}

static void begin_anywhere(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    if (hit->scope->hidden || hit->scope->detached)
        stack->hidden++;
    else
        stack_push(pairer, stack, hit, MATCH_BEGIN);
}

static void end_innermost(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    if (stack->hidden)
        stack->hidden--;
    else if (stack->top_by_rule[MATCH_BEGIN])
        stack_end(pairer, stack, stack->top_by_rule[MATCH_BEGIN]);
    else
        report_unmatched(pairer, hit);
}

static bool nests(const struct scope *scope)
{
    return scope->identity->nests || (scope->info->flags & SCOPE_NESTS);
}

/* The innermost pair of the hit's scope, from `frame` outwards. */
static struct frame *find_pair(struct frame *frame, const struct hit *hit)
{
    while (frame && frame->scope->identity != hit->scope->identity)
        frame = frame->rule_outer;
    return frame;
}

static void abandon_pair(struct pairer *pairer, struct stack *stack, struct frame *frame)
{
    unwind_above(pairer, stack, frame);
    stack_unwind(pairer, stack, frame);
}

static void begin_pair(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    struct frame *frame;

    /* A call inside an earlier one would be deeper in the stack; this one follows a longjmp. */
    while (!nests(hit->scope) && (frame = find_pair(stack->top_by_rule[MATCH_PAIR], hit)) &&
           frame->address && frame->address <= hit->address) {
        frame->displaced = true;
        abandon_pair(pairer, stack, frame);
    }
    stack_push(pairer, stack, hit, MATCH_PAIR);
}

static void end_pair(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    struct frame *frame = find_pair(stack->top_by_rule[MATCH_PAIR], hit), *own = frame;

    if (!frame) {
        if (!stack->of_thread || !revivable_revive_here(pairer, hit))
            report_unmatched(pairer, hit);
        return;
    }
    while (!nests(hit->scope) && own && own->address < hit->address)
        own = find_pair(own->rule_outer, hit);
    if (own && own->address == hit->address)
        for (; frame != own; frame = find_pair(stack->top_by_rule[MATCH_PAIR], hit))
            abandon_pair(pairer, stack, frame);

    uint64_t outer_serial = frame->rule_outer ? frame->rule_outer->serial : 0;
    stack_end(pairer, stack, frame);
    if (hit->scope->identity->revivable_count && stack->of_thread && pairer->call.label)
        revivable_credit(pairer, hit, outer_serial);
}

static void report_duration(struct pairer *pairer, const struct hit *hit)
{
    struct hit begin = *hit;

    begin.time_ns = (int64_t)hit->address > (int64_t)hit->time_ns ? 0 : hit->time_ns - hit->address;
    begin.key = 0;
    report_detached(pairer, frame_begin_detached(pairer, &begin), CALL_ENDED,
                    begin.time_ns + hit->key, 0);
}

bool roles_apply(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    switch (hit->role) {
    case ROLE_ENTER:
        enter_function(pairer, stack, hit);
        break;
    case ROLE_LEAVE:
    case ROLE_RETURNED:
        return leave_function(pairer, stack, hit);
    case ROLE_REENTER:
        reenter_function(pairer, stack, hit);
        break;
    case ROLE_CALLING:
        unwind_below(pairer, stack, hit->address, true);
        revivable_expire(pairer, hit);
        break;
    case ROLE_BLOCK_BEGIN:
        begin_block(pairer, stack, hit);
        break;
    case ROLE_BLOCK_END:
        return end_block(pairer, stack, hit);
    case ROLE_BEGIN:
        begin_anywhere(pairer, stack, hit);
        break;
    case ROLE_END:
        end_innermost(pairer, stack, hit);
        break;
    case ROLE_PAIR_BEGIN:
        begin_pair(pairer, stack, hit);
        break;
    case ROLE_PAIR_END:
        end_pair(pairer, stack, hit);
        break;
    case ROLE_INSTANT:
    case ROLE_VALUE:
        report_point(pairer, hit, stack->frames.newest ? stack->frames.newest->depth + 1 : 0);
        break;
    case ROLE_DURATION:
        report_duration(pairer, hit);
        break;
    default:
        break;
    }
    return false;
}

bool roles_admit(const struct hit *hit)
{
    __typeof__(hit->thread->arms) *arms = &hit->thread->arms;
    struct arm *arm = NULL;

    /* Functions deeper than this hit have returned. */
    while (hit->role == ROLE_ARM && arms->count && vec_last(arms)->address < hit->address)
        arms->count--;
    for (size_t i = arms->count; !arm && i-- && arms->items[i].address <= hit->address;)
        if (arms->items[i].address == hit->address &&
            arms->items[i].identity == hit->scope->identity)
            arm = &arms->items[i];

    if (hit->role != ROLE_ARM) {
        /* One return may both end and begin a span, but does each only once. */
        bool armed = arm && !(arm->used_roles & (1U << hit->role));

        if (arm)
            arm->used_roles |= 1U << hit->role;
        return armed || !(hit->flags & EVENT_GUARDED);
    }
    if (arm) {
        arm->used_roles = 0;
        return false;
    }
    if (arms->count == MAX_ARMS)
        memmove(arms->items, arms->items + 1, --arms->count * sizeof *arms->items);
    vec_push(arms, (struct arm){hit->scope->identity, hit->address, 0});
    return false;
}
