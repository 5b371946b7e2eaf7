#include "output/timeline/timed_stacks.h"

#include "base/macros.h"
#include "base/mem.h"
#include "profile/stacks/describe.h"

#define MOST_NAMED 16

static void put_wait(struct timed_stacks *stacks, struct timed_stack wait)
{
    struct timed_stack *last = map_get(&stacks->waits, wait.pid, wait.tid);

    if (!last) {
        last = mem_copy(&(struct timed_stack){.end_ns = stacks->start_ns}, sizeof *last);
        map_put(&stacks->waits, wait.pid, wait.tid, last);
    }
    if (last->under_way && wait.state == last->state && wait.begin_ns < last->end_ns) {
        wait.begin_ns = last->begin_ns;
    } else {
        wait.begin_ns = max_u64(wait.begin_ns, last->end_ns);
        if (last->under_way && wait.begin_ns < wait.end_ns)
            stacks->put(stacks->context, last);
    }
    if (wait.begin_ns >= wait.end_ns)
        return;
    *last = wait;
    if (!wait.under_way)
        stacks->put(stacks->context, last);
}

static void put_sample(struct timed_stacks *stacks, const struct thread_sample *sample)
{
    struct stack_pool *pool = &stacks->pool;
    struct timed_stack timed = {.pid = sample->pid,
                                .tid = sample->tid,
                                .thread_name = pool_text(pool, sample->thread_name ?: ""),
                                .state = sample->state,
                                .under_way = sample->under_way,
                                .begin_ns =
                                    sample->end_ns - min_u64(sample->length_ns, sample->end_ns),
                                .end_ns = sample->end_ns,
                                .wait = pool_text(pool, sample->wait),
                                .waker = pool_text(pool, sample->waker),
                                .stack = pool_stack(pool, sample->stack),
                                .waker_stack = pool_stack(pool, sample->waker_stack)};

    if (timed.state != THREAD_CPU)
        put_wait(stacks, timed);
    else if (timed.end_ns >= stacks->start_ns)
        stacks->put(stacks->context, &timed);
}

void timed_stacks_put(struct timed_stacks *stacks, const struct event *event)
{
    if (event->type == EVENT_START) {
        stacks->start_ns = event->time_ns;
    } else if (event->type == EVENT_FRAME || event->type == EVENT_STACK) {
        stack_table_put(&stacks->pool.table, event);
    } else if (event->type == EVENT_STACK_SAMPLE) {
        put_sample(stacks, event->sample);
    } else if (event->type == EVENT_STOP) {
        map_each (entry, &stacks->waits)
            if (((const struct timed_stack *)entry->value)->under_way)
                stacks->put(stacks->context, entry->value);
        map_free_values(&stacks->waits);
        stack_table_free(&stacks->pool.table);
    }
}

void timed_stacks_free(struct timed_stacks *stacks)
{
    map_free_values(&stacks->waits);
    pool_free(&stacks->pool);
}

char *timed_stack_text(const struct call_stack *stack)
{
    uint32_t depth = stack_user_depth(stack), first = depth > MOST_NAMED ? depth - MOST_NAMED : 0;
    char *text = depth && (first || !stack->complete) ? mem_strdup("...") : NULL;

    for (uint32_t i = first; i < depth; i++) {
        AUTO_FREE char *outer = text;

        text = mem_printf("%s%s%s", outer ?: "", outer ? " > " : "", stack->frames[i]->function);
    }
    return text;
}
