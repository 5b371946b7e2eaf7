/* Pairing without addresses: begin and end, USDT pairs, async spans, and their labels. */
#include "tests/unit/profile/scene.h"

#include "pair/sql.h"

#include <string.h>

static void an_end_closes_the_innermost_begin_selected_or_not(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t a = scene_scope(&s, SCOPE_MARKER, "a"), end = scene_scope(&s, SCOPE_MARKER, "(end)");
    uint32_t hidden = scene_describe(&s, (struct scope_info){.name = "h", .flags = SCOPE_HIDDEN});

    scene_hit(&s, 0, ROLE_BEGIN, hidden, 0);
    scene_hit(&s, 10, ROLE_BEGIN, a, 0);
    scene_hit(&s, 20, ROLE_BEGIN, hidden, 0);
    for (uint64_t at = 30; at <= 50; at += 10)
        scene_hit(&s, at, ROLE_END, end, 0);
    assert_times(scene_row(&s, "a"), 30, 30);
    assert_int_equal(s.profile->rows.count, 1);
    scene_hit(&s, 60, ROLE_END, end, 0);
    assert_counts(scene_row(&s, "(end)"), 0, 0, 0, 1, 0);
}

static void the_end_of_a_detached_begin_closes_no_other(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t a = scene_scope(&s, SCOPE_MARKER, "a"), b = scene_scope(&s, SCOPE_MARKER, "b");

    scene_hit(&s, 0, ROLE_BEGIN, a, 0);
    scene_hit(&s, 10, ROLE_BEGIN, b, 0);
    scene_put(&s, (struct event){.type = EVENT_SCOPE_DETACHED, .scope = b});
    scene_hit(&s, 20, ROLE_BEGIN, b, 0);
    for (uint64_t at = 30; at <= 50; at += 10)
        scene_hit(&s, at, ROLE_END, a, 0);
    assert_times(scene_row(&s, "a"), 50, 50);
}

static void a_begin_outlives_its_function(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), a = scene_scope(&s, SCOPE_MARKER, "a");

    scene_hit(&s, 0, ROLE_ENTER, f, 900);
    scene_hit(&s, 10, ROLE_BEGIN, a, 800);
    scene_hit(&s, 20, ROLE_LEAVE, f, 900);
    scene_call(&s, 30, 35, f, 900);
    scene_hit(&s, 50, ROLE_END, a, 950);
    assert_times(scene_row(&s, "f"), 25, 15);
    assert_times(scene_row(&s, "a"), 40, 35);
}

static void overlapping_calls_of_one_label_count_their_union(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t a = scene_scope(&s, SCOPE_MARKER, "a");

    scene_hit(&s, 0, ROLE_BLOCK_BEGIN, a, 900);
    scene_hit(&s, 10, ROLE_BEGIN, a, 0);
    scene_hit(&s, 30, ROLE_BLOCK_END, a, 900);
    assert_int_equal(scene_row(&s, "a")->total.wall_ns, 30);
    scene_hit(&s, 50, ROLE_END, a, 0);
    assert_times(scene_row(&s, "a"), 50, 50);
}

static void failed_queries_do_not_hold_later_ones(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t query = scene_scope(&s, SCOPE_USDT, "query");
    uint32_t execute = scene_scope(&s, SCOPE_USDT, "execute");

    for (uint64_t i = 0; i < 40; i++) {
        scene_hit(&s, 100 * i, ROLE_PAIR_BEGIN, query, 900);
        scene_hit(&s, 100 * i + 10, ROLE_PAIR_BEGIN, execute, 800);
        if (i % 4 == 3) {
            scene_hit(&s, 100 * i + 20, ROLE_PAIR_END, execute, 800);
            scene_hit(&s, 100 * i + 30, ROLE_PAIR_END, query, 900);
        }
    }
    assert_counts(scene_row(&s, "query"), 10, 30, 0, 0, 0);
    assert_times(scene_row(&s, "query"), 300, 200);
    assert_int_equal(s.profile->root->children.items[0]->calls, 10);
}

static void a_pair_prefers_the_begin_at_its_own_depth(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t execute = scene_scope(&s, SCOPE_USDT, "execute");

    scene_hit(&s, 0, ROLE_PAIR_BEGIN, execute, 900);
    scene_hit(&s, 10, ROLE_PAIR_BEGIN, execute, 700);
    scene_hit(&s, 20, ROLE_PAIR_END, execute, 700);
    scene_hit(&s, 30, ROLE_PAIR_BEGIN, execute, 700); /* fails, and the error is caught */
    scene_hit(&s, 50, ROLE_PAIR_END, execute, 900);
    assert_counts(scene_row(&s, "execute"), 2, 1, 0, 0, 0);
    assert_times(scene_row(&s, "execute"), 50, 50);
}

static void a_surplus_end_shows_that_a_pair_nests(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), p = scene_scope(&s, SCOPE_USDT, "p");

    scene_hit(&s, 0, ROLE_ENTER, f, 1000);
    for (uint64_t at = 100; at <= 200; at += 100) {
        for (uint64_t i = 0; i < 3; i++)
            scene_hit(&s, at + i, ROLE_PAIR_BEGIN, p, 900);
        assert_int_equal(scene_row(&s, "p")->unwound, at == 100 ? 2 : 0);
        for (uint64_t i = 3; i--;)
            scene_hit(&s, at + 50 - i, ROLE_PAIR_END, p, 900);
    }
    scene_hit(&s, 300, ROLE_LEAVE, f, 1000);
    assert_counts(scene_row(&s, "p"), 6, 0, 0, 0, 0);
    assert_times(scene_row(&s, "p"), 100, 100);
    assert_times(scene_row(&s, "f"), 300, 200);
}

static void an_end_on_another_thread_is_counted_apart(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t p = scene_scope(&s, SCOPE_USDT, "p");

    scene_hit(&s, 10, ROLE_PAIR_BEGIN, p, 900);
    s.next.tid++;
    scene_hit(&s, 20, ROLE_PAIR_END, p, 900);
    scene_mark(&s, EVENT_STOP, 100);
    assert_counts(scene_row(&s, "p"), 0, 0, 1, 1, 0);
    assert_int_equal(s.profile->open_call_count, 1);
    assert_int_equal(s.profile->open_calls[0].age_ns, 90);
}

static void a_guarded_end_needs_its_frame_armed(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t span = scene_scope(&s, SCOPE_SPAN, "span");

    scene_hit(&s, 0, ROLE_PAIR_BEGIN, span, 900);
    scene_hit(&s, 10, ROLE_ARM, span, 800);
    s.next.flags = EVENT_GUARDED;
    scene_hit(&s, 20, ROLE_PAIR_END, span, 700);
    scene_hit(&s, 30, ROLE_PAIR_END, span, 800);
    scene_hit(&s, 40, ROLE_PAIR_END, span, 800);
    assert_counts(scene_row(&s, "span"), 1, 0, 0, 0, 0);
    assert_times(scene_row(&s, "span"), 30, 30);
}

static void async_keys_are_reused_and_arrive_out_of_order(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t begin = scene_scope(&s, SCOPE_ASYNC, "a"), end = scene_scope(&s, SCOPE_ASYNC, "a");

    for (uint64_t at = 100; at <= 300; at += 100)
        scene_hit(&s, at + 5, ROLE_ASYNC_END, end, 1);
    s.next.tid++;
    for (uint64_t at = 100; at <= 400; at += 100)
        scene_hit(&s, at, ROLE_ASYNC_BEGIN, begin, 1);
    scene_mark(&s, EVENT_TICK, 250);
    assert_int_equal(scene_row(&s, "a")->calls, 2);
    scene_mark(&s, EVENT_STOP, 500);
    assert_counts(scene_row(&s, "a"), 3, 0, 1, 0, 0);
    assert_times(scene_row(&s, "a"), 15, 15);
}

static void a_loss_spoils_only_the_async_calls_that_touch_its_gap(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t a = scene_scope(&s, SCOPE_ASYNC, "a");

    scene_hit(&s, 10, ROLE_ASYNC_BEGIN, a, 1);
    scene_hit(&s, 20, ROLE_ASYNC_END, a, 1);
    scene_hit(&s, 30, ROLE_ASYNC_BEGIN, a, 2);
    scene_mark(&s, EVENT_LOSS, 0);
    scene_hit(&s, 100, ROLE_ASYNC_BEGIN, a, 3);
    s.next.tid++;
    scene_hit(&s, 50, ROLE_ASYNC_BEGIN, a, 4);
    scene_hit(&s, 60, ROLE_ASYNC_END, a, 4);
    scene_hit(&s, 110, ROLE_ASYNC_END, a, 2);
    scene_hit(&s, 120, ROLE_ASYNC_END, a, 3);
    scene_mark(&s, EVENT_STOP, 500);
    assert_counts(scene_row(&s, "a"), 2, 0, 0, 2, 2);
    assert_times(scene_row(&s, "a"), 30, 30);
}

static void async_limits_keep_the_counts(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t a = scene_scope(&s, SCOPE_ASYNC, "a");
    uint64_t count = PAIR_MAX_QUEUED + 10;

    for (uint64_t i = 1; i <= count; i++)
        scene_hit(&s, i, ROLE_ASYNC_BEGIN, a, i);
    s.next.tid++;
    scene_hit(&s, 5, ROLE_ASYNC_BEGIN, a, 0);
    scene_mark(&s, EVENT_STOP, 2 * count);
    assert_counts(scene_row(&s, "a"), 0, 0, PAIR_MAX_ASYNC, 0, count + 1 - PAIR_MAX_ASYNC);
    assert_int_equal(s.profile->warnings.count, 2);
}

static void a_duration_is_reported_afterwards(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t load = scene_scope(&s, SCOPE_MARKER, "load");

    s.next.probe.key = 300;
    scene_hit(&s, 1000, ROLE_DURATION, load, 400);
    assert_times(scene_row(&s, "load"), 300, 300);
    assert_int_equal(scene_row(&s, "load")->slowest[0].begin_ns, 600);
    assert_int_equal(row_cpu_ns(scene_row(&s, "load")).certainty, FIGURE_UNKNOWN);
    assert_int_equal(s.profile->events, 1);
}

static void groups_are_named_by_their_values(void **state)
{
    (void)state;
    static const struct {
        struct arg arg;
        const char *group;
    } cases[] = {
        {{ARG_SIGNED, .i = -5}, "-5"},
        {{ARG_UNSIGNED, .u = UINT64_MAX}, "18446744073709551615"},
        {{ARG_POINTER, .u = 255}, "0xff"},
        {{ARG_DOUBLE, .d = 0.1}, "0.1"},
        {{ARG_STRING, .text = "select 1\x1b"}, "select ?\\x1b"},
        {{ARG_MISSING, .u = 0}, "(unknown)"},
    };
    SCENE(s);
    uint32_t f = scene_describe(
        &s,
        (struct scope_info){.name = "f", .flags = SCOPE_GROUP_SQL, .arg_count = 1, .group_arg = 1});

    assert_int_equal(s.profile->rows.count, 0);
    s.next.probe.arg_count = 1;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        s.next.probe.args = &cases[i].arg;
        scene_call(&s, 10 * i, 10 * i + 1, f, 900);
        assert_int_equal(scene_row(&s, cases[i].group)->calls, 1);
    }
}

static void unbounded_names_and_groups_share_one_row(void **state)
{
    (void)state;
    for (uint32_t grouped = 0; grouped < 2; grouped++) {
        SCENE(s);
        uint32_t f = scene_describe(&s, (struct scope_info){.name = "f",
                                                            .flags = grouped ? 0 : SCOPE_DYNAMIC,
                                                            .group_arg = grouped});
        char name[32];
        struct arg arg = {ARG_STRING, .text = name};

        s.next.probe.name = name;
        s.next.probe.args = &arg;
        s.next.probe.arg_count = 1;
        for (uint32_t i = 0; i <= 5000; i++) {
            snprintf(name, sizeof name, "n%u", i % 5000);
            scene_hit(&s, i, ROLE_BLOCK_BEGIN, f, 900);
            scene_hit(&s, i + 1, ROLE_BLOCK_END, f, 900);
        }
        assert_int_equal(s.profile->rows.count, PAIR_MAX_LABELS_PER_SCOPE + 1);
        assert_int_equal(scene_row(&s, PAIR_OTHER)->calls, 5000 - PAIR_MAX_LABELS_PER_SCOPE);
        assert_int_equal(scene_row(&s, "n0")->calls, 2);
        assert_int_equal(s.profile->warnings.count, 1);
    }
}

static void sql_keeps_its_shape(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" SELECT a1,\n\t t2.b FROM t WHERE id = 42; ", "SELECT a1, t2.b FROM t WHERE id = ?;"},
        {"SET x = x + -12, y = y - 3, z=-.5e-3", "SET x = x + ?, y = y - ?, z=?"},
        {"'it''s' 'a\\' E'b\\'c' x'ff' 0x1e+2", "? ? ? ? ?+?"},
        {"$1 $$a'b$$ $t$ $$ $t$ a$2", "$1 ? ? a$2"},
        {"\"it's 1\" /* id 7 */ a -- 8\n b", "\"it's 1\" a b"},
        {"a = 'cut", "a = ?"},
        {"a /* cut", "a"},
        {"", ""},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char out[128];

        sql_normalise(cases[i][0], out, sizeof out);
        assert_string_equal(out, cases[i][1]);
        /* Cut anywhere, in or out, it stays inside both. */
        for (size_t size = 1; size <= strlen(cases[i][0]); size++) {
            AUTO_FREE char *cut = strndup(cases[i][0], size), *small = mem_alloc(size, 1);

            sql_normalise(cut, small, size);
            assert_true(strlen(small) < size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_end_closes_the_innermost_begin_selected_or_not),
        cmocka_unit_test(the_end_of_a_detached_begin_closes_no_other),
        cmocka_unit_test(a_begin_outlives_its_function),
        cmocka_unit_test(overlapping_calls_of_one_label_count_their_union),
        cmocka_unit_test(failed_queries_do_not_hold_later_ones),
        cmocka_unit_test(a_pair_prefers_the_begin_at_its_own_depth),
        cmocka_unit_test(a_surplus_end_shows_that_a_pair_nests),
        cmocka_unit_test(an_end_on_another_thread_is_counted_apart),
        cmocka_unit_test(a_guarded_end_needs_its_frame_armed),
        cmocka_unit_test(async_keys_are_reused_and_arrive_out_of_order),
        cmocka_unit_test(a_loss_spoils_only_the_async_calls_that_touch_its_gap),
        cmocka_unit_test(async_limits_keep_the_counts),
        cmocka_unit_test(a_duration_is_reported_afterwards),
        cmocka_unit_test(groups_are_named_by_their_values),
        cmocka_unit_test(unbounded_names_and_groups_share_one_row),
        cmocka_unit_test(sql_keeps_its_shape),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
