#include "profile/stacks/describe.h"
#include "profile/stacks/tree.h"

#include <string.h>

#define NOT_FOUND UINT32_MAX

/* One of them may be relative to where the file was compiled. */
static bool is_same_file(const char *a, const char *b)
{
    const char *a_name = strrchr(a, '/'), *b_name = strrchr(b, '/');

    return strcmp(a_name ? a_name + 1 : a, b_name ? b_name + 1 : b) == 0;
}

/* Among frames[from] to frames[end - 1]: the outermost of that function; or for a marker, the one
 * whose line is the nearest after the marker's, since a function's lines lie together. */
static uint32_t frame_of_scope(const struct call_stack *stack, uint32_t from, uint32_t end,
                               const struct row *row)
{
    uint32_t found = NOT_FOUND;

    for (uint32_t i = from; i < end; i++) {
        const struct frame_info *frame = stack->frames[i];

        if (row->kind == SCOPE_FUNCTION && strcmp(frame->function, row->name) == 0)
            return i;
        if (row->kind == SCOPE_MARKER && row->source_file && frame->file &&
            frame->line >= row->source_line && is_same_file(frame->file, row->source_file) &&
            (found == NOT_FOUND || frame->line < stack->frames[found]->line))
            found = i;
    }
    return found;
}

static void push_name(struct stack_path *path, const char *name)
{
    vec_push(path, (struct path_step){.name = name});
}

/* Returns `end`, or `from` if that is later. */
static uint32_t push_frames(struct stack_path *path, const struct call_stack *stack, uint32_t from,
                            uint32_t end)
{
    for (; from < end; from++)
        vec_push(path,
                 (struct path_step){stack->frames[from]->function, stack->frames[from], NULL});
    return from;
}

/* Returns how many frames are in the path. */
static uint32_t push_scopes(const struct profile *profile, struct stack_path *path,
                            const struct call_stack *stack, uint32_t end, const struct node *scope)
{
    if (!scope || !scope->row)
        return 0;
    const struct row *row = scope->row;
    uint32_t used = push_scopes(profile, path, stack, end, scope->parent);
    /* A marker may be in the same function as the scope around it. */
    uint32_t found = frame_of_scope(stack, used - (used && row->kind == SCOPE_MARKER), end, row);

    if (found != NOT_FOUND)
        used = push_frames(path, stack, used, found + 1);
    if (found != NOT_FOUND && row->kind == SCOPE_FUNCTION)
        vec_last(path)->scope = scope;
    else if (!row_was_sliced(profile, row))
        vec_push(path, (struct path_step){row->name, NULL, scope});
    return used;
}

void stack_path_of(const struct profile *profile, const struct stack_sum *sum, bool kernel,
                   struct stack_path *path)
{
    const struct call_stack *stack = sum->stack;
    uint32_t depth = stack_user_depth(stack);

    path->count = 0;
    if (!stack->complete && depth)
        push_name(path, STACK_INCOMPLETE);
    push_frames(path, stack, push_scopes(profile, path, stack, depth, sum->scope), depth);
    if (!stack->depth)
        push_name(path, STACK_UNKNOWN);
    if (stack_is_probe_cost(stack)) {
        push_name(path, STACK_PROBE_COST);
    } else if (kernel && depth < stack->depth) {
        push_frames(path, stack, depth, stack->depth);
    } else if (sum->state == THREAD_BLOCKED && sum->wait) {
        snprintf(path->wait, sizeof path->wait, "[%s]", sum->wait);
        push_name(path, path->wait);
    } else if (depth < stack->depth && sum->state != THREAD_RUNQUEUE) {
        push_name(path, STACK_KERNEL);
    }
}

char *path_step_title(const struct profile *profile, const struct path_step *step)
{
    return step->scope ? profile_title(profile, step->scope->row) : mem_strdup(step->name);
}
