/* Pairing by stack address: functions, blocks, fibers and goroutines. */
#include "tests/unit/profile/scene.h"

#define FUNCTION(name) uint32_t name = scene_scope(&s, SCOPE_FUNCTION, #name)

static uint32_t tail_caller(struct scene *s, const char *name, uint64_t code, uint64_t callee)
{
    return scene_describe(s, (struct scope_info){.kind = SCOPE_FUNCTION,
                                                 .name = name,
                                                 .code = code,
                                                 .tail_codes = &callee,
                                                 .tail_count = callee != 0});
}

static void nesting_gives_self_time(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);
    FUNCTION(g);

    scene_hit(&s, 10, ROLE_ENTER, f, 900);
    scene_call(&s, 20, 50, g, 800);
    scene_call(&s, 60, 70, g, 800);
    scene_hit(&s, 110, ROLE_LEAVE, f, 900);
    assert_times(scene_row(&s, "f"), 100, 60);
    assert_times(scene_row(&s, "g"), 40, 40);
    assert_int_equal(s.profile->root->children.count, 1);
    assert_int_equal(s.profile->root->children.items[0]->children.items[0]->calls, 2);
    assert_int_equal(s.profile->events, 6);
}

static void recursion_counts_once_even_if_the_outermost_never_ends(void **state)
{
    (void)state;
    for (uint64_t open = 0; open < 2; open++) {
        SCENE(s);
        FUNCTION(r);

        for (uint64_t i = 0; i <= 10; i++)
            scene_hit(&s, i, ROLE_ENTER, r, 900 - 16 * i);
        for (uint64_t i = 11; i-- > open;)
            scene_hit(&s, 1000 - i, ROLE_LEAVE, r, 900 - 16 * i);
        scene_mark(&s, EVENT_STOP, 2000);
        assert_counts(scene_row(&s, "r"), 11 - open, 0, open, 0, 0);
        assert_times(scene_row(&s, "r"), 1000 - 2 * open, 1000 - 2 * open);
    }
}

static void an_exception_gives_its_time_to_the_catcher(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(catcher);
    FUNCTION(thrower);
    FUNCTION(leaf);

    scene_hit(&s, 0, ROLE_ENTER, catcher, 900);
    for (uint64_t at = 100; at <= 300; at += 100) {
        scene_hit(&s, at, ROLE_ENTER, thrower, 800);
        scene_call(&s, at + 10, at + 20, leaf, 700);
    }
    scene_hit(&s, 500, ROLE_LEAVE, catcher, 900);
    assert_counts(scene_row(&s, "thrower"), 0, 3, 0, 0, 0);
    assert_times(scene_row(&s, "catcher"), 500, 470);
}

static void a_tail_chain_ends_once_in_either_order(void **state)
{
    (void)state;
    for (int borrowed_first = 0; borrowed_first < 2; borrowed_first++) {
        SCENE(s);
        uint32_t f = tail_caller(&s, "f", 1, 2), g = tail_caller(&s, "g", 2, 0);

        for (uint64_t at = 0; at < 200; at += 100) {
            scene_hit(&s, at, ROLE_ENTER, f, 900);
            scene_hit(&s, at + 10, ROLE_ENTER, g, 900);
            scene_hit(&s, at + 50, borrowed_first ? ROLE_RETURNED : ROLE_LEAVE,
                      borrowed_first ? f : g, 900);
            scene_hit(&s, at + 50, borrowed_first ? ROLE_LEAVE : ROLE_RETURNED,
                      borrowed_first ? g : f, 900);
        }
        /* Called directly, it passes the borrowed site all the same. */
        scene_hit(&s, 300, ROLE_ENTER, g, 900);
        scene_hit(&s, 305, ROLE_RETURNED, f, 900);
        scene_hit(&s, 305, ROLE_LEAVE, g, 900);
        scene_mark(&s, EVENT_STOP, 400);
        assert_counts(scene_row(&s, "f"), 2, 0, 0, 0, 0);
        assert_counts(scene_row(&s, "g"), 3, 0, 0, 0, 0);
        assert_times(scene_row(&s, "f"), 100, 20);
    }
}

static void a_jump_to_the_entry_is_no_call(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);

    scene_hit(&s, 1, ROLE_REENTER, f, 900);
    scene_call(&s, 2, 3, f, 900);
    scene_hit(&s, 10, ROLE_ENTER, f, 900);
    scene_hit(&s, 20, ROLE_REENTER, f, 900);
    scene_call(&s, 21, 40, f, 900);
    scene_mark(&s, EVENT_STOP, 50);
    assert_counts(scene_row(&s, "f"), 1, 0, 0, 1, 0);
    assert_times(scene_row(&s, "f"), 30, 30);
}

static void a_block_holds_the_callee_that_shares_its_address(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);
    uint32_t block = scene_scope(&s, SCOPE_MARKER, "block");
    uint32_t second = scene_scope(&s, SCOPE_MARKER, "second");

    scene_hit(&s, 0, ROLE_BLOCK_BEGIN, block, 800);
    scene_call(&s, 10, 20, f, 800);
    scene_hit(&s, 30, ROLE_ENTER, f, 800); /* throws */
    s.next.probe.key = 808;
    scene_hit(&s, 40, ROLE_BLOCK_BEGIN, second, 800);
    scene_hit(&s, 45, ROLE_BLOCK_END, second, 800);
    s.next.probe.key = 0;
    scene_hit(&s, 50, ROLE_BLOCK_END, block, 800);
    assert_counts(scene_row(&s, "block"), 1, 0, 0, 0, 0);
    assert_counts(scene_row(&s, "f"), 1, 1, 0, 0, 0);
    assert_times(scene_row(&s, "block"), 50, 35);
}

static void a_block_left_by_longjmp_does_not_hold_the_next(void **state)
{
    (void)state;
    for (uint64_t frame = 0; frame <= 800; frame += 800) {
        SCENE(s);
        uint32_t block = scene_scope(&s, SCOPE_MARKER, "block");

        s.next.probe.key = 808;
        for (uint64_t at = 0; at < 5; at++)
            scene_hit(&s, at, ROLE_BLOCK_BEGIN, block, frame);
        scene_hit(&s, 10, ROLE_BLOCK_END, block, frame);
        assert_counts(scene_row(&s, "block"), 1, 4, 0, 0, 0);
        assert_int_equal(s.profile->root->children.items[0]->children.count, 0);
    }
}

static void a_fiber_is_revived_with_its_children(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(outer);
    FUNCTION(inner);
    FUNCTION(other);

    scene_hit(&s, 0, ROLE_ENTER, outer, 500);
    scene_hit(&s, 10, ROLE_ENTER, inner, 400);
    scene_call(&s, 20, 30, other, 9000);
    assert_counts(scene_row(&s, "outer"), 0, 1, 0, 0, 0);
    scene_hit(&s, 50, ROLE_LEAVE, inner, 400);
    scene_hit(&s, 70, ROLE_LEAVE, outer, 500);
    assert_counts(scene_row(&s, "outer"), 1, 0, 0, 0, 0);
    assert_int_equal(scene_row(&s, "outer")->unwound_revived, 1);
    assert_times(scene_row(&s, "inner"), 40, 40);
    assert_times(scene_row(&s, "outer"), 70, 30);
}

static void fibers_end_on_another_thread_whichever_is_heard_first(void **state)
{
    (void)state;
    for (uint32_t ends_first = 0; ends_first < 2; ends_first++) {
        SCENE(s);
        FUNCTION(f);

        for (uint32_t pass = 0; pass < 2; pass++) {
            bool ends = pass != ends_first;

            s.next.tid = SCENE_PID + 1 + ends;
            for (uint64_t at = 100; at <= 500; at += 100)
                scene_hit(&s, at + (ends ? 7 : 0), ends ? ROLE_LEAVE : ROLE_ENTER, f, 500);
        }
        scene_mark(&s, EVENT_STOP, 1000);
        assert_counts(scene_row(&s, "f"), 5, 0, 0, 0, 0);
        assert_times(scene_row(&s, "f"), 35, 35);
        assert_int_equal(row_cpu_ns(scene_row(&s, "f")).certainty, FIGURE_UNKNOWN);
    }
}

static void another_process_or_a_later_call_revives_nothing(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);

    scene_hit(&s, 0, ROLE_ENTER, f, 500);
    scene_call(&s, 10, 20, f, 500);
    scene_hit(&s, 30, ROLE_LEAVE, f, 500);
    scene_hit(&s, 40, ROLE_ENTER, f, 400);
    scene_thread(&s, 200, 200, "child");
    s.next.tid = 200;
    scene_hit(&s, 50, ROLE_LEAVE, f, 400);
    scene_mark(&s, EVENT_STOP, 100);
    assert_counts(scene_row(&s, "f"), 1, 1, 1, 2, 0);
}

static void a_loss_invents_no_duration(void **state)
{
    (void)state;
    for (uint32_t known = 0; known < 2; known++) {
        SCENE(s);
        FUNCTION(f);

        scene_hit(&s, 0, ROLE_ENTER, f, 400);
        scene_hit(&s, 10, ROLE_ENTER, f, 900);
        scene_put(&s, (struct event){.type = EVENT_LOSS, .tid = known * s.next.tid, .lost = 1200});
        scene_hit(&s, 20, ROLE_LEAVE, f, 400);
        scene_hit(&s, 30, ROLE_LEAVE, f, 900);
        scene_put(&s, (struct event){.type = EVENT_LOSS, .tid = s.next.tid, .lost = 34});
        scene_call(&s, 40, 45, f, 900);
        scene_mark(&s, EVENT_STOP, 100);
        assert_counts(scene_row(&s, "f"), 1, 1, 0, 2, 1);
        assert_int_equal(s.profile->lost_events, 1234);
        assert_int_equal(s.profile->warnings.count, 1);
        assert_int_equal(scene_count_warnings(&s, "1,234 events were lost"), 1);
    }
}

static void an_uncovered_call_of_a_moved_function_is_untimed(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);

    s.next.flags = EVENT_UNCOVERED;
    scene_hit(&s, 0, ROLE_ENTER, f, 500);
    scene_call(&s, 10, 20, f, 500);
    scene_put(&s, (struct event){.type = EVENT_SCOPE_MOVED, .scope = f});
    scene_hit(&s, 30, ROLE_ENTER, f, 500);
    scene_hit(&s, 40, ROLE_ENTER, f, 500);
    scene_hit(&s, 45, ROLE_RETURNED, f, 500);
    s.next.flags = 0;
    scene_hit(&s, 50, ROLE_ENTER, f, 500);
    scene_hit(&s, 55, ROLE_RETURNED, f, 500);
    s.next.flags = EVENT_UNCOVERED;
    scene_hit(&s, 60, ROLE_ENTER, f, 500);
    scene_mark(&s, EVENT_STOP, 100);
    assert_counts(scene_row(&s, "f"), 2, 1, 0, 0, 3);
    assert_times(scene_row(&s, "f"), 15, 15);
}

static void a_thread_end_unwinds_and_a_detach_leaves_untimed(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);
    FUNCTION(g);

    scene_hit(&s, 0, ROLE_ENTER, f, 900);
    scene_hit(&s, 10, ROLE_ENTER, g, 800);
    scene_put(&s, (struct event){.type = EVENT_SCOPE_DETACHED, .scope = g});
    scene_hit(&s, 20, ROLE_LEAVE, g, 800);
    scene_call(&s, 30, 40, g, 800);
    scene_mark(&s, EVENT_THREAD_END, 50);
    scene_mark(&s, EVENT_STOP, 100);
    assert_counts(scene_row(&s, "f"), 0, 1, 0, 0, 0);
    assert_counts(scene_row(&s, "g"), 0, 0, 0, 0, 1);
}

static void goroutines_keep_their_stacks_across_threads(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(f);

    s.next.tid = SCENE_PID + 2;
    s.next.probe.goroutine = 7;
    scene_hit(&s, 50, ROLE_LEAVE, f, 900);
    s.next.tid = SCENE_PID + 1;
    scene_hit(&s, 10, ROLE_ENTER, f, 900);
    s.next.probe.goroutine = 8;
    scene_hit(&s, 20, ROLE_ENTER, f, 900);
    scene_mark(&s, EVENT_TICK, 60);
    assert_counts(scene_row(&s, "f"), 1, 0, 0, 0, 0);
    assert_times(scene_row(&s, "f"), 40, 40);
    assert_int_equal(row_cpu_ns(scene_row(&s, "f")).certainty, FIGURE_UNKNOWN);
    for (s.next.tid = SCENE_PID; s.next.tid < SCENE_PID + 3; s.next.tid++)
        scene_mark(&s, EVENT_THREAD_END, 70);
    scene_mark(&s, EVENT_STOP, 100);
    assert_counts(scene_row(&s, "f"), 1, 1, 0, 0, 0);
}

static void past_the_depth_limit_the_counts_add_up(void **state)
{
    (void)state;
    SCENE(s);
    FUNCTION(r);
    uint64_t depth = PAIR_MAX_DEPTH + 10, top = 16 * (depth + 1);

    for (uint64_t i = 0; i < depth; i++)
        scene_hit(&s, i, ROLE_ENTER, r, top - 16 * i);
    for (uint64_t i = depth; i--;)
        scene_hit(&s, 2 * depth - i, ROLE_LEAVE, r, top - 16 * i);
    scene_mark(&s, EVENT_STOP, 3 * depth);
    assert_counts(scene_row(&s, "r"), PAIR_MAX_DEPTH, 0, 0, 10, 10);
    assert_times(scene_row(&s, "r"), 2 * depth - 20, 2 * depth - 20);
    assert_int_equal(scene_count_warnings(&s, "on one stack"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nesting_gives_self_time),
        cmocka_unit_test(recursion_counts_once_even_if_the_outermost_never_ends),
        cmocka_unit_test(an_exception_gives_its_time_to_the_catcher),
        cmocka_unit_test(a_tail_chain_ends_once_in_either_order),
        cmocka_unit_test(a_jump_to_the_entry_is_no_call),
        cmocka_unit_test(a_block_holds_the_callee_that_shares_its_address),
        cmocka_unit_test(a_block_left_by_longjmp_does_not_hold_the_next),
        cmocka_unit_test(a_fiber_is_revived_with_its_children),
        cmocka_unit_test(fibers_end_on_another_thread_whichever_is_heard_first),
        cmocka_unit_test(another_process_or_a_later_call_revives_nothing),
        cmocka_unit_test(a_loss_invents_no_duration),
        cmocka_unit_test(an_uncovered_call_of_a_moved_function_is_untimed),
        cmocka_unit_test(a_thread_end_unwinds_and_a_detach_leaves_untimed),
        cmocka_unit_test(goroutines_keep_their_stacks_across_threads),
        cmocka_unit_test(past_the_depth_limit_the_counts_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
