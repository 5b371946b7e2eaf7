/* Scopes that are probed in slices of time. The edges come ahead of the hits around them. */
#include "tests/unit/profile/scene.h"

static void edge(struct scene *s, enum event_type type, uint32_t scope, uint64_t time_ns)
{
    scene_put(s, (struct event){.type = type, .scope = scope, .time_ns = time_ns});
}

static void pause_for(struct scene *s, uint32_t scope, uint64_t from_ns, uint64_t to_ns)
{
    edge(s, EVENT_SCOPE_PAUSED, scope, from_ns);
    edge(s, EVENT_SCOPE_RESUMED, scope, to_ns);
}

static void no_call_is_timed_across_a_pause(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), g = scene_scope(&s, SCOPE_FUNCTION, "g");

    pause_for(&s, f, 100, 200);
    edge(&s, EVENT_SCOPE_RESUMED, f, 205);
    scene_call(&s, 10, 20, f, 900);
    scene_hit(&s, 90, ROLE_ENTER, f, 900);
    scene_call(&s, 110, 120, g, 800);
    scene_call(&s, 130, 140, f, 700);
    scene_hit(&s, 210, ROLE_LEAVE, f, 900);
    scene_call(&s, 220, 250, f, 900);
    scene_mark(&s, EVENT_STOP, 300);
    assert_counts(scene_row(&s, "f"), 2, 0, 0, 1, 1);
    assert_times(scene_row(&s, "f"), 40, 40);
    assert_int_equal(s.profile->root->children.count, 2); /* g is not under the stale f */
}

static void a_tick_pauses_idle_threads_goroutines_and_async_calls(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");

    pause_for(&s, f, 100, 200);
    edge(&s, EVENT_SCOPE_PAUSED, f, 400);
    scene_hit(&s, 10, ROLE_ENTER, f, 900);
    scene_hit(&s, 20, ROLE_ASYNC_BEGIN, f, 1);
    s.next.probe.goroutine = 5;
    scene_hit(&s, 30, ROLE_ENTER, f, 900);
    s.next.probe.goroutine = 0;
    edge(&s, EVENT_TICK, 0, 300);
    assert_counts(scene_row(&s, "f"), 0, 0, 0, 0, 3);
    scene_call(&s, 310, 320, f, 900);
    scene_call(&s, 410, 420, f, 900);
    scene_mark(&s, EVENT_STOP, 500);
    assert_counts(scene_row(&s, "f"), 1, 0, 0, 0, 3);
}

static void an_unwound_call_is_not_revived_in_a_later_slice(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), g = scene_scope(&s, SCOPE_FUNCTION, "g");

    scene_hit(&s, 10, ROLE_ENTER, f, 800);
    scene_call(&s, 20, 30, g, 900);
    pause_for(&s, f, 100, 200);
    scene_hit(&s, 210, ROLE_LEAVE, f, 800);
    scene_mark(&s, EVENT_STOP, 300);
    assert_counts(scene_row(&s, "f"), 0, 1, 0, 1, 0);
}

static void an_array_may_span_a_pause(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");
    struct event hits[8];
    const uint64_t times_ns[] = {10, 20, 90, 210, 220, 230, 310, 320};

    pause_for(&s, f, 100, 200);
    edge(&s, EVENT_SCOPE_PAUSED, f, 300);
    for (size_t i = 0; i < ARRAY_LEN(hits); i++)
        hits[i] = (struct event){.role = i % 2 ? ROLE_LEAVE : ROLE_ENTER,
                                 .cost = COST_BATCHED,
                                 .scope = f,
                                 .tid = SCENE_PID,
                                 .time_ns = times_ns[i],
                                 .probe.frame = 900};
    scene_put(&s, (struct event){
                      .type = EVENT_HITS, .tid = SCENE_PID, .hits = {hits, ARRAY_LEN(hits), NULL}});
    scene_mark(&s, EVENT_STOP, 400);
    assert_counts(scene_row(&s, "f"), 2, 0, 0, 1, 1);
    assert_times(scene_row(&s, "f"), 20, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_call_is_timed_across_a_pause),
        cmocka_unit_test(a_tick_pauses_idle_threads_goroutines_and_async_calls),
        cmocka_unit_test(an_unwound_call_is_not_revived_in_a_later_slice),
        cmocka_unit_test(an_array_may_span_a_pause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
