#include "profile/stacks/describe.h"

#include <string.h>

static const char *last_part(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;

    return slash ? slash + 1 : path;
}

uint32_t stack_user_depth(const struct call_stack *stack)
{
    uint32_t depth = 0;

    while (depth < stack->depth && stack->frames[depth]->kind != FRAME_KERNEL &&
           !stack->frames[depth]->probe_cost)
        depth++;
    return depth;
}

const struct frame_info *stack_user_frame(const struct call_stack *stack)
{
    uint32_t depth = stack_user_depth(stack);

    return depth ? stack->frames[depth - 1] : NULL;
}

bool stack_is_probe_cost(const struct call_stack *stack)
{
    for (uint32_t i = stack->depth; i--;)
        if (stack->frames[i]->probe_cost)
            return true;
    return false;
}

/* PostgreSQL waits for clients, locks and timers alike in these, so only their callers tell which.
 */
static bool is_plumbing(const struct frame_info *frame)
{
    static const char *const starts[] = {"WaitEventSetWait", "WaitLatch", "PGSemaphoreLock"};

    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (strncmp(frame->function, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static struct stack_place own_place(const struct call_stack *stack, bool named)
{
    struct stack_place place = {0};

    for (uint32_t i = stack_user_depth(stack); i-- && !place.outer;) {
        const struct frame_info *frame = stack->frames[i];

        if (frame_is_own(frame) && !is_plumbing(frame) && (!named || frame_is_named(frame)) &&
            (!place.inner || place.inner->function != frame->function))
            *(place.inner ? &place.outer : &place.inner) = frame;
    }
    return place;
}

struct stack_place stack_place(const struct call_stack *stack)
{
    struct stack_place place = own_place(stack, true);

    if (!place.inner)
        place = own_place(stack, false);
    if (!place.inner)
        place.inner = stack_user_frame(stack);
    if (!place.inner && stack->depth)
        place.inner = stack->frames[stack->depth - 1];
    return place;
}

char *describe_place(const struct call_stack *stack)
{
    struct stack_place place = stack_place(stack);
    const char *inner = place.inner ? place.inner->function : STACK_UNKNOWN;

    return place.outer ? mem_printf("%s > %s", place.outer->function, inner) : mem_strdup(inner);
}

const char *describe_state(enum thread_state state, const char *wait)
{
    if (state == THREAD_CPU)
        return "running";
    return state == THREAD_BLOCKED && wait ? wait : thread_state_name(state);
}

const char *waker_function(const struct stack_sum *sum)
{
    const struct call_stack *stack = sum->waker_stack;
    const struct frame_info *inner = stack_user_frame(stack) ? stack_place(stack).inner : NULL;

    return inner ? inner->function : NULL;
}

char *describe_waker(const struct stack_sum *sum)
{
    const char *function = waker_function(sum);

    return sum->waker && function ? mem_printf("%s in %s", sum->waker, function)
                                  : mem_strdup(sum->waker);
}

char *describe_source(const struct frame_info *frame)
{
    if (frame->file && frame->line)
        return mem_printf("%s:%u", last_part(frame->file), frame->line);
    return mem_strdup(frame->module ? last_part(frame->module) : "");
}

char *describe_owner(const struct stack_sum *sum)
{
    if (sum->tid)
        return mem_printf("%s (%u)", sum->thread, sum->tid);
    return sum->pid ? mem_printf("process %u", sum->pid) : mem_strdup(sum->thread);
}
