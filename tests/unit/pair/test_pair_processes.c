/* A process's end among the events of its threads, whose rings are read in any order. */
#include "tests/unit/profile/scene.h"

static void end_thread(struct scene *scene, uint32_t tid, uint64_t time_ns, uint8_t flags)
{
    scene_put(scene, (struct event){
                         .type = EVENT_THREAD_END, .tid = tid, .time_ns = time_ns, .flags = flags});
}

/* Thread N begins request N and ends that of thread N - 1. The last one's is never ended. */
static void play_thread(struct scene *scene, uint32_t scope, uint32_t index, uint32_t last)
{
    scene->next.tid = 200 + index;
    scene_thread(scene, 200, scene->next.tid, "worker");
    if (index)
        scene_hit(scene, 100UL * index, ROLE_ASYNC_END, scope, index);
    scene_hit(scene, 100UL * index + 90, ROLE_ASYNC_BEGIN, scope, index + 1);
    end_thread(scene, scene->next.tid, 100UL * index + 95,
               index == last ? EVENT_PROCESS_ENDS : EVENT_PROCESS_LIVES);
}

static void the_order_of_reading_does_not_matter(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        SCENE(s);
        uint32_t scope = scene_scope(&s, SCOPE_ASYNC, "a"), order[] = {0, 1, 2, 3, 4};
        uint64_t random = seed;

        for (uint32_t left = ARRAY_LEN(order); left; left--) {
            uint64_t pick = scene_random(&random, left);

            play_thread(&s, scope, order[pick], ARRAY_LEN(order) - 1);
            order[pick] = order[left - 1];
        }
        scene_mark(&s, EVENT_STOP, 1000);
        assert_counts(scene_row(&s, "a"), 4, 1, 0, 0, 0);
        assert_times(scene_row(&s, "a"), 40, 40);
    }
}

static void the_next_program_does_not_end_the_last_ones_calls(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t scope = scene_scope(&s, SCOPE_ASYNC, "a");

    play_thread(&s, scope, 0, 0);
    scene_thread(&s, 200, 200, "next");
    scene_hit(&s, 200, ROLE_ASYNC_END, scope, 1);
    scene_hit(&s, 210, ROLE_ASYNC_BEGIN, scope, 2);
    scene_mark(&s, EVENT_TICK, 300);
    scene_hit(&s, 310, ROLE_ASYNC_END, scope, 2);
    scene_mark(&s, EVENT_STOP, 1000);
    assert_counts(scene_row(&s, "a"), 1, 1, 0, 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_order_of_reading_does_not_matter),
        cmocka_unit_test(the_next_program_does_not_end_the_last_ones_calls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
