#include "profile/stacks/stacks_state.h"

static int compare_threads(const void *left, const void *right)
{
    const struct thread_view *a = left, *b = right;

    return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

/* Each thread waits for at most one other, so a walk that meets its own trail has found a circle.
 */
static void find_deadlocks(struct stack_profile *stacks)
{
    struct thread_view *threads = stacks->threads.items;
    AUTO_FREE size_t *trail = mem_alloc(stacks->threads.count + 1, sizeof *trail);

    for (size_t start = 0; start < stacks->threads.count; start++) {
        const struct thread_view *at = &threads[start];

        for (; at && !trail[at - threads]; at = at->holder)
            trail[at - threads] = start + 1;
        if (!at || trail[at - threads] != start + 1)
            continue;
        vec_push(&stacks->deadlocks, at);
        for (; at && !at->deadlocked; at = at->holder)
            threads[at - threads].deadlocked = true;
    }
}

void threads_replace(struct stacks_state *state, const struct event *list)
{
    struct stack_profile *stacks = &state->stacks;
    struct map by_tid = {0};

    stacks->whole = true;
    stacks->listed_ns = list->time_ns;
    stacks->threads.count = stacks->deadlocks.count = 0;
    for (uint32_t i = 0; i < list->threads.count; i++) {
        const struct thread_report *report = &list->threads.items[i];

        vec_push(
            &stacks->threads,
            (struct thread_view){.pid = report->pid,
                                 .tid = report->tid,
                                 .name = pool_text(&state->pool, report->name ? report->name : ""),
                                 .wait = pool_text(&state->pool, report->wait),
                                 .state = report->state,
                                 .waited_ns = report->waited_ns,
                                 .stack = pool_stack(&state->pool, report->stack),
                                 .held_by = report->held_by});
    }
    vec_sort(&stacks->threads, compare_threads);
    vec_each (thread, &stacks->threads)
        map_put(&by_tid, thread->tid, 0, thread);
    vec_each (thread, &stacks->threads)
        thread->holder = thread->held_by ? map_get(&by_tid, thread->held_by, 0) : NULL;
    map_free(&by_tid);
    find_deadlocks(stacks);
}
