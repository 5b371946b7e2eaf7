#include "policy/auto_select.h"

#define LEAST_SAMPLES 20
#define LEAST_SAMPLES_OF_ONE 3
#define LEAST_SHARE 0.03
#define MOST_CHOSEN 24
/* A few at a time leave room for what is hot later, and share the cap's first slices. */
#define MOST_A_STEP 12
#define IDLE_STEPS 3

static int compare_heat(const void *left, const void *right)
{
    const struct sampled_function *a = left, *b = right;

    return COMPARE(b->samples, a->samples) ?: COMPARE(a->vaddr, b->vaddr);
}

void auto_select_step(struct auto_select *select, struct hot_functions *hot,
                      struct actions *actions)
{
    uint32_t asked = 0;

    if (hot->samples < LEAST_SAMPLES) {
        if (++select->idle_steps == IDLE_STEPS)
            vec_push(actions,
                     (struct action){
                         ACTION_NOTICE,
                         .text = mem_strdup(
                             "the target hardly runs; functions will be chosen when it does")});
        return;
    }
    vec_sort(&hot->functions, compare_heat);
    vec_each (function, &hot->functions) {
        uint64_t file = function->inode ^ function->device << 40;

        if (asked == MOST_A_STEP || select->chosen + asked >= MOST_CHOSEN ||
            function->samples < LEAST_SAMPLES_OF_ONE ||
            (double)function->samples < LEAST_SHARE * (double)hot->samples)
            break;
        if (map_get(&select->offered, file, function->vaddr))
            continue;
        map_put(&select->offered, file, function->vaddr, select);
        vec_push(actions, (struct action){ACTION_ADD_FUNCTION, .function = *function});
        asked++;
    }
}

void auto_select_free(struct auto_select *select)
{
    map_free(&select->offered);
}
