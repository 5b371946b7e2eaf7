#include "profile/stacks/stacks_state.h"

enum time_kind stack_sum_kind(const struct stack_sum *sum)
{
    const struct sum_state *state = (const struct sum_state *)sum;
    bool idle = state->idleness == IDLE_ALWAYS ||
                (state->idleness == IDLE_IF_QUIET && idle_thread_is_quiet(state->thread));

    return idle ? TIME_IDLE : (enum time_kind)sum->state;
}

struct sampled_times stacks_total(const struct stack_profile *stacks)
{
    struct sampled_times times = {0};

    vec_each (sum, &stacks->sums)
        times.ns[stack_sum_kind(*sum)] += (*sum)->time_ns;
    return times;
}

struct sampled_times stacks_of_thread(const struct stack_profile *stacks,
                                      const struct thread_view *thread)
{
    const struct sampled_thread *sampled =
        map_get(&((const struct stacks_state *)stacks)->threads, thread->pid, thread->tid);
    struct sampled_times times = sampled ? sampled->times : (struct sampled_times){0};

    if (sampled && !idle_thread_is_quiet(sampled)) {
        times.ns[TIME_IDLE] -= sampled->quiet_ns;
        times.ns[TIME_BLOCKED] += sampled->quiet_ns;
    }
    return times;
}

double stacks_complete_share(const struct stack_profile *stacks)
{
    uint64_t all_ns = 0, complete_ns = 0;

    vec_each (sum, &stacks->sums) {
        uint64_t ns = (*sum)->state == THREAD_CPU ? (*sum)->time_ns : 0;

        all_ns += ns;
        complete_ns += (*sum)->stack->complete ? ns : 0;
    }
    return all_ns ? (double)complete_ns / (double)all_ns : -1;
}

static int compare_parts(const void *left, const void *right)
{
    const struct stack_part *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns)
                                    : COMPARE(a->sum->number, b->sum->number);
}

void stack_parts_sort(struct stack_parts *parts)
{
    vec_sort(parts, compare_parts);
}

struct stack_parts stacks_sorted(const struct stack_profile *stacks, enum time_set set)
{
    struct stack_parts parts = {0};

    vec_each (sum, &stacks->sums)
        if ((*sum)->time_ns && set & (1U << stack_sum_kind(*sum)))
            vec_push(&parts, (struct stack_part){*sum, (*sum)->time_ns});
    stack_parts_sort(&parts);
    return parts;
}
