/* A call is known to be among the slowest only when it ends, and its samples may come before or
 * after that. So the samples inside scopes are logged, and a call's are looked up by time. */
#include "profile/stacks/stacks_state.h"

#include <string.h>

/* At this many, the older half goes, but for those of the slowest calls. */
#define MAX_LOGGED 262144

static int compare_ends(const void *a, const void *b)
{
    return COMPARE(((const struct logged_sample *)a)->end_ns,
                   ((const struct logged_sample *)b)->end_ns);
}

/* The thread of a fiber or a goroutine does other work too while the call lasts. */
static bool is_inside(const struct stacks_state *state, const struct stack_sum *sum,
                      const struct row *row)
{
    for (const struct node *scope = sum->scope; scope; scope = scope->parent)
        if (scope->row == row)
            return true;
    for (uint32_t i = 0; state->profile->has_results && i < sum->stack->depth; i++)
        if (strcmp(sum->stack->frames[i]->function, row->name) == 0)
            return true;
    return false;
}

struct log_range {
    struct logged_sample *first, *end;
};

/* The samples that end during the call. A wait inside it ends before it does. */
static struct log_range range_of(const struct stacks_state *state, const struct slow_call *call)
{
    struct sampled_thread *thread = map_get(&state->threads, call->pid, call->tid);

    if (!thread || !thread->log.count)
        return (struct log_range){0};
    if (thread->log_unsorted)
        vec_sort(&thread->log, compare_ends);
    thread->log_unsorted = false;

    struct logged_sample *first = thread->log.items, *stop = first + thread->log.count, *end = stop;
    while (first < end) {
        struct logged_sample *middle = first + (end - first) / 2;

        if (middle->end_ns < call->begin_ns)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < stop && end->end_ns <= call->begin_ns + call->duration_ns)
        end++;
    return (struct log_range){first, end};
}

static void note_wanted(const struct stacks_state *state, struct map *wanted)
{
    vec_each (row, &state->profile->rows) {
        for (uint32_t i = 0; i < (*row)->slowest_count; i++) {
            struct log_range range = range_of(state, &(*row)->slowest[i]);

            for (; range.first != range.end && wanted->count < MAX_LOGGED / 4; range.first++)
                map_put(wanted, (uintptr_t)range.first, 0, range.first);
        }
    }
}

static void trim(struct stacks_state *state)
{
    struct map wanted = {0};

    note_wanted(state, &wanted);
    state->logged = 0;
    map_each (entry, &state->threads) {
        struct sampled_thread *thread = entry->value;
        size_t kept = 0, older = (thread->log.count + 1) / 2;

        for (size_t i = 0; i < thread->log.count; i++)
            if (i >= older || map_get(&wanted, (uintptr_t)&thread->log.items[i], 0))
                thread->log.items[kept++] = thread->log.items[i];
        thread->log.count = kept;
        thread->log.capacity = kept + 1;
        thread->log.items = mem_resize(thread->log.items, kept + 1, sizeof *thread->log.items);
        state->logged += kept;
    }
    map_free(&wanted);
}

void call_log_add(struct stacks_state *state, struct sampled_thread *thread,
                  struct logged_sample sample)
{
    if (state->logged >= MAX_LOGGED)
        trim(state);
    thread->log_unsorted |= thread->log.count && vec_last(&thread->log)->end_ns > sample.end_ns;
    vec_push(&thread->log, sample);
    state->logged++;
}

/* A wait's length is exact, but a sample stands for more time than a short call may have had. */
static void fit_estimates(struct stack_parts *parts, const uint64_t *exact_ns, uint64_t duration_ns)
{
    uint64_t exact = 0, estimated = 0;

    for (size_t i = 0; i < parts->count; i++) {
        exact += exact_ns[i];
        estimated += parts->items[i].time_ns;
    }
    uint64_t room_ns = duration_ns - min_u64(duration_ns, exact);
    for (size_t i = 0; i < parts->count; i++) {
        uint64_t ns = parts->items[i].time_ns;

        if (estimated > room_ns)
            ns = (uint64_t)((unsigned __int128)ns * room_ns / estimated);
        parts->items[i].time_ns = exact_ns[i] + ns;
    }
}

struct stack_parts stacks_of_call(const struct stack_profile *stacks, const struct row *row,
                                  const struct slow_call *call)
{
    struct stack_parts parts = {0};
    const struct stacks_state *state = (const struct stacks_state *)stacks;
    struct log_range range = stacks ? range_of(state, call) : (struct log_range){0};

    if (range.first == range.end)
        return parts;
    AUTO_FREE uint64_t *exact_ns = mem_alloc((size_t)(range.end - range.first), sizeof *exact_ns);
    struct map places = {0};
    for (const struct logged_sample *sample = range.first; sample < range.end; sample++) {
        uintptr_t place = (uintptr_t)map_get(&places, (uintptr_t)sample->sum, 0);

        if (!is_inside(state, sample->sum, row))
            continue;
        if (!place) {
            vec_push(&parts, (struct stack_part){sample->sum, 0});
            place = parts.count;
            map_put(&places, (uintptr_t)sample->sum, 0, (void *)place);
        }
        exact_ns[place - 1] += min_u64(sample->length_ns, sample->end_ns - call->begin_ns);
        parts.items[place - 1].time_ns += sample->weight_ns - sample->length_ns;
    }
    map_free(&places);
    fit_estimates(&parts, exact_ns, call->duration_ns);
    stack_parts_sort(&parts);
    return parts;
}
