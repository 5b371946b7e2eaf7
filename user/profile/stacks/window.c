#include "profile/stacks/window.h"

#include <sys/param.h>

void stack_mark_take(struct stack_mark *mark, const struct stack_profile *stacks)
{
    mark->sums.count = 0;
    vec_each (sum, &stacks->sums)
        vec_push(&mark->sums, (struct sum_mark){(*sum)->time_ns, (*sum)->samples});
    mark->span_ns = stacks->span_ns;
    mark->generation = stacks->generation;
}

void stack_mark_free(struct stack_mark *mark)
{
    vec_free(&mark->sums);
    *mark = (struct stack_mark){0};
}

static uint64_t since(uint64_t earlier, uint64_t later)
{
    return later - MIN(earlier, later);
}

static struct sum_mark sum_at(const struct stack_mark *mark, size_t index)
{
    return index < mark->sums.count ? mark->sums.items[index] : (struct sum_mark){0};
}

void stack_window_open(struct stack_profile *stacks, const struct stack_mark *from,
                       const struct stack_mark *to, struct stack_mark *saved)
{
    const struct stack_mark start = {0};

    stack_mark_take(saved, stacks);
    from = from->generation == stacks->generation ? from : &start;
    to = to->generation == stacks->generation ? to : saved;
    for (size_t i = 0; i < stacks->sums.count; i++) {
        struct sum_mark before = sum_at(from, i), after = sum_at(to, i);

        stacks->sums.items[i]->time_ns = since(before.time_ns, after.time_ns);
        stacks->sums.items[i]->samples = since(before.samples, after.samples);
    }
    stacks->span_ns = since(from->span_ns, to->span_ns);
}

void stack_window_close(struct stack_profile *stacks, const struct stack_mark *saved)
{
    for (size_t i = 0; i < saved->sums.count; i++) {
        stacks->sums.items[i]->time_ns = saved->sums.items[i].time_ns;
        stacks->sums.items[i]->samples = saved->sums.items[i].samples;
    }
    stacks->span_ns = saved->span_ns;
}
