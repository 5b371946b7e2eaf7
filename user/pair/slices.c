/* Scopes that are probed in slices of time. An edge of a slice arrives ahead of the hits around it,
 * so each thread takes it up when its own clock gets there. */
#include "pair/pair_state.h"

#include <string.h>

#define MAX_EDGES (1U << 20) /* between two ticks; only a damaged stream has more */

bool slices_ignore(const struct scope *scope, uint64_t time_ns)
{
    bool paused = scope->paused;

    for (size_t i = scope->edges_ns.count; i-- && scope->edges_ns.items[i] > time_ns;)
        paused = !paused;
    return paused;
}

void slices_put_edge(struct pairer *pairer, struct scope *scope, uint64_t time_ns, bool pauses)
{
    if (scope->paused == pauses)
        return;
    if (pairer->edges.count == MAX_EDGES)
        slices_tick(pairer, UINT64_MAX);
    if (pairer->edges.count)
        time_ns = max_u64(time_ns, vec_last(&pairer->edges)->time_ns);
    scope->paused = pauses;
    scope->usual_label = NULL;
    vec_push(&scope->edges_ns, time_ns);
    vec_push(&pairer->edges, (struct slice_edge){scope, time_ns, pauses});
    if (pauses) {
        scope->paused_ns = max_u64(time_ns, 1);
        reorder_add(pairer, QUEUED_DETACH, &(struct hit){.scope = scope, .time_ns = time_ns}, 0);
    }
}

static void pause_thread(struct pairer *pairer, struct pair_thread *thread,
                         const struct scope *scope)
{
    conditions_abandon_all(pairer, thread->stack, scope, CALL_UNTIMED);
    thread->reenter_address = 0;
    /* Markers pause together, so the ends of the hidden ones go unseen too. */
    if (scope->info->kind == SCOPE_MARKER)
        thread->stack->hidden = 0;
}

void slices_take_up(struct pairer *pairer, struct pair_thread *thread, uint64_t time_ns)
{
    if (!thread->stack->frames.count && !thread->stack->wait && !thread->stack->hidden &&
        pairer->edges.count && vec_last(&pairer->edges)->time_ns <= time_ns)
        thread->next_edge = pairer->edges.count;
    while (slices_due(pairer, thread, time_ns)) {
        const struct slice_edge *edge = &pairer->edges.items[thread->next_edge++];

        if (edge->pauses)
            pause_thread(pairer, thread, edge->scope);
    }
}

void slices_tick(struct pairer *pairer, uint64_t time_ns)
{
    struct slice_edge *edges = pairer->edges.items;
    size_t passed = 0;

    for (; passed < pairer->edges.count && edges[passed].time_ns < time_ns; passed++)
        edges[passed].scope->edges_ns.count = 0;
    if (!passed)
        return;
    map_each (entry, &pairer->threads) {
        struct pair_thread *thread = entry->value;

        slices_take_up(pairer, thread, time_ns - 1);
        thread->next_edge -= passed;
    }
    pairer->edges.count -= passed;
    memmove(edges, edges + passed, pairer->edges.count * sizeof *edges);
    vec_each (edge, &pairer->edges)
        edge->scope->edges_ns.count = 0;
    vec_each (edge, &pairer->edges)
        vec_push(&edge->scope->edges_ns, edge->time_ns);
}
