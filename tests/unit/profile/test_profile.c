/* Statistics: waiting, probe cost, counters, splits, limits and merging. */
#include "tests/unit/profile/scene.h"

#include <math.h>

static void off_cpu(struct scene *s, uint64_t time_ns, uint64_t blocked_ns, uint64_t runqueue_ns)
{
    scene_put(s, (struct event){.type = EVENT_OFF_CPU,
                                .tid = s->next.tid,
                                .time_ns = time_ns,
                                .off_cpu = {blocked_ns, runqueue_ns}});
}

static void waiting_is_taken_out_of_cpu_time_and_never_exceeds_it(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), g = scene_scope(&s, SCOPE_FUNCTION, "g");

    off_cpu(&s, 90, 50, 5);
    scene_hit(&s, 100, ROLE_ENTER, f, 900);
    off_cpu(&s, 150, 30, 10);
    scene_hit(&s, 160, ROLE_ENTER, g, 800);
    off_cpu(&s, 170, 8, 500);
    scene_hit(&s, 170, ROLE_LEAVE, g, 800);
    scene_hit(&s, 200, ROLE_LEAVE, f, 900);

    const struct row *row = scene_row(&s, "f");
    assert_int_equal(row->total.blocked_ns, 38);
    assert_int_equal(row->total.runqueue_ns, 12);
    assert_int_equal(row->self.blocked_ns, 30);
    assert_true(row_cpu_ns(row).value == 50);
    assert_true(row_cpu_ns(scene_row(&s, "g")).value == 0);
}

static void probe_cost_counts_each_side_of_the_stamp(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f"), g = scene_scope(&s, SCOPE_FUNCTION, "g");
    struct event costs = {.type = EVENT_COSTS};

    assert_false(s.profile->costs_known);
    costs.costs.before_ns[COST_EMULATED] = 30;
    costs.costs.after_ns[COST_EMULATED] = 20;
    scene_put(&s, costs);
    assert_true(s.profile->costs_known);
    scene_hit(&s, 1000, ROLE_ENTER, f, 900);
    scene_hit(&s, 2000, ROLE_NONE, f, 900);
    scene_call(&s, 3000, 3010, g, 800);
    scene_hit(&s, 9000, ROLE_LEAVE, f, 900);
    assert_int_equal(scene_row(&s, "g")->total.probe_ns, 10);
    assert_int_equal(scene_row(&s, "f")->total.probe_ns, 160);
    assert_true(row_is_distorted(scene_row(&s, "g")));
    assert_false(row_is_distorted(scene_row(&s, "f")));
}

static void a_few_cold_calls_do_not_distort_the_median(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");
    struct event costs = {.type = EVENT_COSTS};

    costs.costs.after_ns[COST_EMULATED] = 10;
    costs.costs.after_ns[COST_COLD_EMULATED] = 200;
    scene_put(&s, costs);
    for (uint64_t i = 1; i <= 120; i++) {
        bool cold = i > 100;

        s.next.cost = cold ? COST_COLD_EMULATED : COST_EMULATED;
        scene_call(&s, i * 10000, i * 10000 + (cold ? 1200 : 1000), f, 900);
        if (i == 102)
            assert_false(row_is_distorted(scene_row(&s, "f")));
    }
    assert_false(measures_are_distorted(&scene_row(&s, "f")->total));
    assert_true(row_distorts_duration(scene_row(&s, "f"), 1200));
    assert_false(row_distorts_duration(scene_row(&s, "f"), 2000));
}

static void counted_call(struct scene *s, uint32_t scope, const struct counter_reading *after)
{
    static const struct counter_reading zero[EVENT_MAX_COUNTERS];

    s->next.probe.counters = zero;
    scene_hit(s, 0, ROLE_ENTER, scope, 900);
    s->next.probe.counters = after;
    scene_hit(s, 100, ROLE_LEAVE, scope, 900);
    scene_mark(s, EVENT_STOP, 200);
}

static void assert_figure(struct figure figure, enum certainty certainty, double value)
{
    assert_int_equal(figure.certainty, certainty);
    assert_true(figure.value == value);
}

static void counters_are_exact_scaled_or_unknown(void **state)
{
    (void)state;
    const struct run_info run = {.counter_count = 7,
                                 .counters = {{"instructions", NULL},
                                              {"cpu-cycles:u", NULL},
                                              {"branches", NULL},
                                              {"branch-misses", "not here"},
                                              {"page-faults", NULL},
                                              {"LLC-loads:k", NULL},
                                              {"LLC-load-misses", NULL}}};
    const struct counter_reading after[7] = {{1000, 10, 5}, {500, 10, 10}, {9, 10, 10}, {0, 0, 0},
                                             {4, 0, 0},     {0, 10, 0},    {1, 10, 10}};
    AUTO(scene_free) struct scene s = scene_new(SPLIT_NONE, &run);

    counted_call(&s, scene_scope(&s, SCOPE_FUNCTION, "f"), after);
    const struct row *row = scene_row(&s, "f");
    assert_figure(row_counter(s.profile, row, 0, false), FIGURE_ESTIMATE, 2000);
    assert_figure(row_counter(s.profile, row, 3, false), FIGURE_UNKNOWN, 0);
    assert_figure(row_counter(s.profile, row, 4, true), FIGURE_EXACT, 4);
    assert_figure(row_counter(s.profile, row, 5, false), FIGURE_UNKNOWN, 0);
    assert_string_equal(profile_metric_name(0), "ipc");
    assert_figure(row_metric(s.profile, row, 0), FIGURE_ESTIMATE, 4);
    assert_true(profile_has_metric(s.profile, 2));
    assert_figure(row_metric(s.profile, row, 2), FIGURE_UNKNOWN, 0);
    assert_false(profile_has_metric(s.profile, 4));
    assert_int_equal(scene_count_warnings(&s, "LLC-loads:k never ran"), 1);
}

static void streams_merge_by_name(void **state)
{
    (void)state;
    const struct run_info first = {.counter_count = 2, .counters = {{"a", NULL}, {"b", NULL}}};
    const struct run_info second = {.counter_count = 2, .counters = {{"c", NULL}, {"a", NULL}}};
    const struct counter_reading after[2] = {{1, 0, 0}, {20, 0, 0}};
    AUTO(scene_free) struct scene s = scene_new(SPLIT_NONE, &first);

    counted_call(&s, scene_scope(&s, SCOPE_FUNCTION, "f"), after);
    scene_start(&s, &second);
    scene_scope(&s, SCOPE_FUNCTION, "g");
    counted_call(&s, scene_scope(&s, SCOPE_FUNCTION, "f"), after);

    const struct row *row = scene_row(&s, "f");
    assert_int_equal(row->calls, 2);
    assert_int_equal(s.profile->duration_ns, 400);
    assert_figure(row_counter(s.profile, row, 0, false), FIGURE_EXACT, 21);
    assert_figure(row_counter(s.profile, row, 1, false), FIGURE_UNKNOWN, 0);
    assert_figure(row_counter(s.profile, row, 2, false), FIGURE_UNKNOWN, 0);
}

static void the_slowest_keep_their_own_arguments(void **state)
{
    (void)state;
    SCENE(s);
    struct scope_info info = {.name = "q", .arg_count = 1, .arg_names = {"rows"}};
    char text[16];
    struct arg arg = {ARG_STRING, .text = text};

    scene_describe(&s, info);
    info.arg_names[0] = "sql";
    uint32_t q = scene_describe(&s, info);
    s.next.probe.args = &arg;
    s.next.probe.arg_count = 1;
    for (uint32_t i = 0; i < 20; i++) {
        snprintf(text, sizeof text, "%u\n", i * 7 % 20);
        scene_hit(&s, 100 * i, ROLE_BEGIN, q, 0);
        text[0] = '\0';
        scene_hit(&s, 100 * i + i * 7 % 20, ROLE_END, q, 0);
    }
    const struct row *row = scene_row(&s, "q");
    assert_int_equal(row->slowest_count, PROFILE_SLOWEST);
    assert_int_equal(row->slowest[4].duration_ns, 15);
    assert_string_equal(row->slowest[0].arg_names[0], "sql");
    assert_string_equal(row->slowest[0].args[0].text, "19\\x0a");
}

static void values_keep_their_range_and_the_latest(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t depth = scene_scope(&s, SCOPE_VALUE, "depth");
    const struct arg values[] = {
        {ARG_SIGNED, .i = -3}, {ARG_DOUBLE, .d = NAN}, {ARG_UNSIGNED, .u = UINT64_MAX}};

    s.next.probe.arg_count = 1;
    for (uint32_t i = 0; i < 3; i++) {
        s.next.tid = SCENE_PID + i;
        s.next.probe.args = &values[i];
        scene_hit(&s, 100 - i, ROLE_VALUE, depth, 0);
    }
    const struct point_row *point = s.profile->values.items[0];
    assert_int_equal(point->count, 3);
    assert_true(point->min.i == -3 && point->max.u == UINT64_MAX && point->last.i == -3);
}

static void samples_go_to_the_innermost_scope(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");
    char name[16] = "outside";
    struct event sample = {.type = EVENT_SAMPLE, .tid = s.next.tid, .text = name};

    scene_put(&s, sample);
    scene_hit(&s, 0, ROLE_ENTER, f, 900);
    for (uint32_t i = 0; i <= 2000; i++) {
        snprintf(name, sizeof name, "n%u", i % 2000);
        scene_put(&s, sample);
    }
    const struct row *row = scene_row(&s, "f");
    assert_string_equal(s.profile->hot.items[0].name, "outside");
    assert_int_equal(row->hot.items[0].samples, 2);
    assert_string_equal(vec_last(&row->hot)->name, PAIR_OTHER);
    assert_int_equal(vec_last(&row->hot)->samples, 2000 - PROFILE_MAX_HOT_PER_ROW);
}

static void a_split_survives_renames_and_churn(void **state)
{
    (void)state;
    AUTO(scene_free) struct scene s = scene_new(SPLIT_THREAD, NULL);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");

    scene_call(&s, 0, 1, f, 900);
    scene_thread(&s, SCENE_PID, s.next.tid, "renamed\n");
    assert_int_equal(s.profile->rows.count, 1);
    assert_int_equal(scene_row(&s, "f")->tid, s.next.tid);
    assert_string_equal(scene_row(&s, "f")->thread_name, "renamed\\x0a");
    for (s.next.tid = 1000; s.next.tid < 1009 + PROFILE_MAX_SPLIT_ROWS; s.next.tid++) {
        scene_thread(&s, SCENE_PID, s.next.tid, "brief");
        scene_call(&s, 0, 1, f, 900);
        scene_mark(&s, EVENT_THREAD_END, 2);
    }
    assert_int_equal(s.profile->rows.count, PROFILE_MAX_SPLIT_ROWS + 1);
    assert_int_equal((*vec_last(&s.profile->rows))->calls, 10);
    assert_int_equal((*vec_last(&s.profile->rows))->tid, 0);
}

static void a_deep_tree_ends_in_one_node(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t r = scene_scope(&s, SCOPE_MARKER, "r");

    for (uint64_t i = 0; i < 300; i++)
        scene_hit(&s, i, i < 150 ? ROLE_BEGIN : ROLE_END, r, 0);
    const struct node *node = s.profile->root;
    while (node->children.count)
        node = node->children.items[0];
    assert_int_equal(node->depth, PROFILE_MAX_DEPTH + 1);
    assert_string_equal(node->row->name, PAIR_OTHER);
    assert_int_equal(node->calls, 50);
    assert_times(node, 99, 99);
}

static void count_open(void *context, const struct call *call)
{
    *(uint64_t *)context += call->end_ns - call->begin_ns;
}

static void a_reset_zeroes_the_figures_and_keeps_open_calls(void **state)
{
    (void)state;
    SCENE(s);
    uint32_t f = scene_scope(&s, SCOPE_FUNCTION, "f");
    uint64_t age_ns = 0;

    scene_put(&s, (struct event){.type = EVENT_LOSS, .lost = 1});
    scene_call(&s, 0, 500, f, 900);
    scene_hit(&s, 600, ROLE_ENTER, f, 900);
    scene_mark(&s, EVENT_TICK, 610);
    profile_reset(s.profile);
    pair_each_open(s.pairer, count_open, &age_ns);
    assert_int_equal(age_ns, 10);
    scene_hit(&s, 620, ROLE_LEAVE, f, 900);
    scene_mark(&s, EVENT_TICK, 700);
    assert_times(scene_row(&s, "f"), 20, 20);
    assert_int_equal(scene_row(&s, "f")->durations.max_ns, 20);
    assert_int_equal(s.profile->root->children.items[0]->calls, 1);
    assert_int_equal(s.profile->duration_ns, 90);
    assert_int_equal(s.profile->warnings.count, 0);
}

static void warnings_neither_repeat_nor_pile_up(void **state)
{
    (void)state;
    SCENE(s);

    for (uint32_t i = 0; i < 1000; i++) {
        AUTO_FREE char *text = mem_printf("warning %u", i / 2);

        scene_put(&s, (struct event){.type = EVENT_WARNING, .text = text});
    }
    assert_int_equal(scene_count_warnings(&s, "warning 0"), 1);
    assert_int_equal(s.profile->warnings.count, PROFILE_MAX_WARNINGS + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_is_taken_out_of_cpu_time_and_never_exceeds_it),
        cmocka_unit_test(probe_cost_counts_each_side_of_the_stamp),
        cmocka_unit_test(a_few_cold_calls_do_not_distort_the_median),
        cmocka_unit_test(counters_are_exact_scaled_or_unknown),
        cmocka_unit_test(streams_merge_by_name),
        cmocka_unit_test(the_slowest_keep_their_own_arguments),
        cmocka_unit_test(values_keep_their_range_and_the_latest),
        cmocka_unit_test(samples_go_to_the_innermost_scope),
        cmocka_unit_test(a_split_survives_renames_and_churn),
        cmocka_unit_test(a_deep_tree_ends_in_one_node),
        cmocka_unit_test(a_reset_zeroes_the_figures_and_keeps_open_calls),
        cmocka_unit_test(warnings_neither_repeat_nor_pile_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
