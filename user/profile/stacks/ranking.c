#include "profile/stacks/ranking.h"

#include "base/macros.h"
#include "base/map.h"
#include "profile/stacks/describe.h"

#include <string.h>

struct function_table {
    struct hot_codes list;
    struct map places;                      /* by name: 1 + the index */
    VEC(const struct stack_sum *) last_sum; /* so that recursion counts once */
};

static struct hot_code *count_function(struct function_table *table, const char *function,
                                       const struct stack_sum *sum)
{
    uintptr_t place = (uintptr_t)map_get(&table->places, (uintptr_t)function, 0);

    if (!place) {
        vec_push(&table->list, (struct hot_code){.function = function, .sum = sum});
        vec_push(&table->last_sum, NULL);
        place = table->list.count;
        map_put(&table->places, (uintptr_t)function, 0, (void *)place);
    }
    if (table->last_sum.items[place - 1] != sum) {
        table->list.items[place - 1].total_ns += sum->time_ns;
        table->list.items[place - 1].times.ns[stack_sum_kind(sum)] += sum->time_ns;
    }
    table->last_sum.items[place - 1] = sum;
    return &table->list.items[place - 1];
}

static int compare_functions(const void *left, const void *right)
{
    const struct hot_code *a = left, *b = right;

    return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->function, b->function);
}

const char *ranking_function_of(const struct call_stack *stack)
{
    const struct frame_info *frame = stack_user_frame(stack);

    if (stack_is_probe_cost(stack))
        return STACK_PROBE_COST;
    return frame ? frame->function : stack->depth ? STACK_KERNEL : STACK_UNKNOWN;
}

struct hot_codes ranking_of_functions_in(const struct stack_profile *stacks, enum time_set set)
{
    struct function_table table = {0};

    vec_each (at, &stacks->sums) {
        const struct stack_sum *sum = *at;
        const struct call_stack *stack = sum->stack;

        if (!(set & (1U << stack_sum_kind(sum))) || !sum->time_ns)
            continue;
        uint32_t depth = stack_user_depth(stack);
        for (uint32_t i = 0; i < depth && !stack_is_probe_cost(stack); i++)
            count_function(&table, stack->frames[i]->function, sum);

        struct hot_code *code = count_function(&table, ranking_function_of(stack), sum);
        if (!code->self_ns || sum->time_ns > code->sum->time_ns)
            code->sum = sum;
        code->self_ns += sum->time_ns;
        code->kernel_ns += depth < stack->depth ? sum->time_ns : 0;
    }
    map_free(&table.places);
    vec_free(&table.last_sum);
    vec_sort(&table.list, compare_functions);
    return table.list;
}

struct hot_codes ranking_of_functions(const struct stack_profile *stacks)
{
    return ranking_of_functions_in(stacks, TIMES_RUNNING);
}

static uint64_t place_key(const struct stack_sum *sum)
{
    struct stack_place place = stack_place(sum->stack);
    const uintptr_t words[] = {sum->state, sum->state == THREAD_BLOCKED ? (uintptr_t)sum->wait : 0,
                               place.outer ? (uintptr_t)place.outer->function : 0,
                               place.inner ? (uintptr_t)place.inner->function : 0};

    return map_hash(MAP_HASH_START, words, sizeof words);
}

/* The threads of a pool are one waker, though each has a name of its own. */
static uint64_t waker_key(const struct stack_sum *sum)
{
    return (uintptr_t)(waker_function(sum) ?: sum->waker);
}

static int compare_places(const void *left, const void *right)
{
    const struct place_sum *a = left, *b = right;

    return COMPARE(b->time_ns, a->time_ns) ?: COMPARE(a->sum->number, b->sum->number);
}

struct place_sums ranking_of_places(const struct stack_parts *parts)
{
    struct place_sums list = {0};
    struct map places = {0}, wakers = {0};

    vec_each (part, parts) {
        const struct stack_sum *sum = part->sum;
        uint64_t key = place_key(sum);
        uintptr_t index = (uintptr_t)map_get(&places, key, 0);

        if (!index) {
            vec_push(&list, (struct place_sum){.sum = sum});
            index = list.count;
            map_put(&places, key, 0, (void *)index);
        }
        struct place_sum *place = &list.items[index - 1];
        place->time_ns += part->time_ns;
        place->samples += sum->samples;
        place->longest_ns = max_u64(place->longest_ns, sum->longest_ns);
        if (!sum->waker)
            continue;

        struct stack_part *woken = map_get(&wakers, key, waker_key(sum));
        if (!woken) {
            woken = mem_copy(&(struct stack_part){sum, 0}, sizeof *woken);
            map_put(&wakers, key, waker_key(sum), woken);
        }
        woken->time_ns += part->time_ns;
        if (woken->time_ns > place->waker_ns) {
            place->waker_ns = woken->time_ns;
            place->sum = woken->sum;
        }
    }
    map_free(&places);
    map_free_values(&wakers);
    vec_sort(&list, compare_places);
    return list;
}
