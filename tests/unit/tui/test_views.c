/* The views that are drawn from stacks, and what slices and predicted costs add to the screen. */
#include "tests/unit/tui/stage.h"

#include <string.h>

#define TRUNK "start main run loop serve@10 "

/* 400 ms in all. */
static void sample_shop(struct stage *stage)
{
    stage_sample(stage, TRUNK "query@20 +hash@30", NULL, 160 * NS_PER_MS);
    stage_sample(stage, TRUNK "query@20 +hash@31", NULL, 40 * NS_PER_MS);
    stage_sample(stage, TRUNK "query@22", NULL, 40 * NS_PER_MS);
    stage_sample(stage, TRUNK "parse@40 +hash@30", NULL, 40 * NS_PER_MS);
    stage_sample(stage, TRUNK "save@50", "fsync", 100 * NS_PER_MS);
    stage_sample(stage, TRUNK "parse@41", NULL, 20 * NS_PER_MS);
    stage_tick(stage);
}

static void the_first_screen_has_findings_and_the_hot_path(void **state)
{
    STAGE(stage);

    (void)state;
    sample_shop(stage);
    assert_shows(stage, "80% of running time in hash (shop.c:30) under query");
    assert_shows(stage, "25% of active time in fsync");
    assert_string_equal(stage_line(stage, "loop"), "100% ■■■■□ start › main › run › loop › serve");
    assert_string_equal(stage_names(stage), "serve query hash save parse hash");
    assert_string_equal(stage_line(stage, "(inlined)"), "50.0% ■■■ 50.0% │ └ hash (inlined)");
    assert_string_equal(stage_line(stage, "├ save"), "25.0% □ 25.0% ├ save › [fsync]");
    assert_string_equal(top_selected(stage->top)->name, "hash");

    stage_type(stage, "m");
    assert_string_equal(stage_names(stage), "serve query hash parse hash");
    stage_type(stage, "m");
    assert_string_equal(stage_names(stage), "save");
}

static void branches_fold_and_chains_unfold(void **state)
{
    STAGE(stage);

    (void)state;
    sample_shop(stage);
    stage_type(stage, "--");
    assert_string_equal(stage_names(stage), "serve query save parse hash");
    assert_shows(stage, "query ▸");
    stage_type(stage, "+g+");
    assert_string_equal(stage_names(stage), "start main run loop serve query hash save parse hash");
    stage_type(stage, "/sav\n");
    assert_string_equal(top_selected(stage->top)->name, "save");
    assert_hides(stage, "parse");
}

static void the_end_of_a_deep_hot_path_is_in_sight(void **state)
{
    STAGE(stage);
    char path[512] = "main";

    (void)state;
    for (int depth = 0; depth < 30; depth++) {
        snprintf(path + strlen(path), sizeof path - strlen(path), " f%d", depth);
        stage_sample(stage, path, NULL, (depth == 29 ? 300 : 20) * NS_PER_MS);
    }
    stage_tick(stage);
    assert_string_equal(top_selected(stage->top)->name, "f29");
    assert_int_equal(stage->top->cursors[TAB_TREE].scroll, 0);
}

static void callers_and_lines_are_of_the_selected_function(void **state)
{
    STAGE(stage);

    (void)state;
    sample_shop(stage);
    stage_type(stage, "b");
    assert_non_null(strstr(stage_line(stage, "hash (inlined)"), "60.0%"));
    assert_non_null(strstr(stage_line(stage, "query"), "50.0%"));
    assert_non_null(strstr(stage_line(stage, "parse"), "10.0%"));
    stage_type(stage, "jn");
    assert_shows(stage, "60.0% of the time is in query");
    assert_string_equal(stage_line(stage, "shop.c:20"), "83.3% ■■■■■ 0.0% shop.c:20 → hash");
    assert_string_equal(stage_line(stage, "shop.c:22"), "16.7% ■ 16.7% shop.c:22 (its own code)");
}

static void flame_boxes_are_as_wide_as_their_time(void **state)
{
    STAGE(stage);

    (void)state;
    sample_shop(stage);
    stage_type(stage, "f");
    assert_int_equal(top_selected(stage->top)->width, 40);
    stage_press(stage, PRESS_UP);
    stage_press(stage, PRESS_RIGHT);
    assert_string_equal(top_selected(stage->top)->name, "save");
    assert_int_equal(top_selected(stage->top)->x, 48);
    assert_int_equal(top_selected(stage->top)->width, 20);
    stage_type(stage, "\n");
    assert_int_equal(top_selected(stage->top)->width, 80);
    assert_hides(stage, "query");
    stage_press(stage, PRESS_ESCAPE);
    assert_shows(stage, "query");
}

static void old_samples_leave_the_recent_window(void **state)
{
    STAGE(stage);

    (void)state;
    for (int second = 0; second < 40; second++) {
        stage_sample(stage, second < 10 ? "main early" : "main late", NULL, 500 * NS_PER_MS);
        stage_tick(stage);
    }
    assert_shows(stage, "100% of running time in late");
    assert_hides(stage, "early");
    stage_type(stage, "i");
    assert_shows(stage, "75% of running time in late");
    stage_type(stage, "p");
    stage_sample(stage, "main other", NULL, 900 * NS_PER_MS);
    stage_type(stage, "6");
    assert_string_equal(stage_names(stage), "late early main");
}

static void a_deadlock_leads_the_findings_and_the_threads(void **state)
{
    STAGE(stage);

    (void)state;
    stage_deadlock(stage, "main pay lock@7", "thread refund lock@7");
    stage_tick(stage);
    assert_shows(stage, "Deadlock");
    assert_shows(stage, "pay > lock");
    stage_type(stage, "Tj");
    assert_shows(stage, "beta (102): deadlock in futex, lock held by alpha (101)");
    assert_string_equal(stage_line(stage, "shop.c:7"), "lock shop.c:7");
}

static void a_slow_call_is_explained(void **state)
{
    STAGE(stage);
    uint32_t save = stage_function(stage, "save");

    (void)state;
    stage_enter(stage, save, 0);
    stage_sample(stage, "main save flush", "fsync", 38 * NS_PER_MS);
    stage_leave(stage, save, 0, 2 * NS_PER_MS);
    stage_tick(stage);
    assert_non_null(strstr(stage_line(stage, "› save"), "1.00 40.0ms 40.0ms"));
    stage_type(stage, "w");
    assert_shows(stage, "38.0 of 40.0 ms in fsync under save > flush");
}

static void sliced_figures_are_scaled_and_marked(void **state)
{
    STAGE(stage);
    uint32_t hot = stage_function(stage, "hot");

    (void)state;
    stage_calls(stage, hot, 0, 100, NS_PER_MS);
    stage_put(stage, (struct event){.type = EVENT_SCOPE_PAUSED, .scope = hot});
    stage_tick(stage);
    assert_non_null(strstr(stage_line(stage, "SCOPE "), "CALLS/s COVER SHARE"));
    assert_shows(stage, "~1.00k 10.0% ~100%");
    assert_shows(stage, "~1.00s");
}

static void a_dear_probe_is_added_only_when_agreed(void **state)
{
    STAGE(stage);

    (void)state;
    sample_shop(stage);
    stage_type(stage, "\n");
    assert_shows(stage, "hash is inlined here");
    stage->cost = -1;
    stage_type(stage, "k\n");
    assert_string_equal(stage->asked, "estimate query");
    stage->cost = 2.4;
    assert_shows(stage, "query would add about 240%");
    stage_press(stage, PRESS_ESCAPE);
    assert_string_equal(stage->asked, "estimate query");
    stage_type(stage, "\ny");
    assert_string_equal(stage->asked, "add query");
    stage->cost = 0.003;
    stage_type(stage, "k\n");
    assert_string_equal(stage->asked, "add serve");
    assert_shows(stage, "predicted cost of serve: 0.3%");
}

static void patching_is_turned_on_only_when_agreed(void **state)
{
    STAGE(stage);

    (void)state;
    stage_type(stage, "P");
    assert_shows(stage, "cannot be patched");
    stage->top->tracing.can_patch = true;
    stage_type(stage, "P");
    assert_shows(stage, "writes jumps");
    stage_type(stage, "P");
    assert_string_equal(stage->asked, "");
    stage_type(stage, "Py");
    assert_string_equal(stage->asked, "patch all");
    stage_type(stage, "P");
    assert_shows(stage, "on already");
}

static void a_sliced_scope_takes_no_share_of_the_tree(void **state)
{
    STAGE(stage);
    uint32_t wrapper = stage_function(stage, "wrapper");

    (void)state;
    stage_enter(stage, wrapper, 0);
    stage_sample(stage, "main work", NULL, 100 * NS_PER_MS);
    stage_leave(stage, wrapper, 0, NS_PER_MS);
    stage_put(stage, (struct event){.type = EVENT_SCOPE_PAUSED, .scope = wrapper});
    stage_sample(stage, "main work", NULL, 700 * NS_PER_MS);
    stage_tick(stage);
    assert_string_equal(stage_names(stage), "work");
}

static void long_names_keep_what_tells_them_apart(void **state)
{
    STAGE(stage);
    uint32_t at =
        stage_function(stage, "std::map<std::string, std::vector<long>>::at(std::string)");
    uint32_t shift =
        stage_function(stage, "operator<<(std::ostream&, std::pair<int, long> const&)");

    (void)state;
    stage_calls(stage, at, 0, 1, 10);
    stage_enter(stage, shift, 0);
    stage_calls(stage, shift, 1, 1, 10);
    stage_leave(stage, shift, 0, 10);
    stage_tick(stage);
    assert_shows(stage, "std::map<…>::at(…)");
    assert_shows(stage, "operator<<(…) (recursive)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_screen_has_findings_and_the_hot_path),
        cmocka_unit_test(branches_fold_and_chains_unfold),
        cmocka_unit_test(the_end_of_a_deep_hot_path_is_in_sight),
        cmocka_unit_test(callers_and_lines_are_of_the_selected_function),
        cmocka_unit_test(flame_boxes_are_as_wide_as_their_time),
        cmocka_unit_test(old_samples_leave_the_recent_window),
        cmocka_unit_test(a_deadlock_leads_the_findings_and_the_threads),
        cmocka_unit_test(a_slow_call_is_explained),
        cmocka_unit_test(sliced_figures_are_scaled_and_marked),
        cmocka_unit_test(a_dear_probe_is_added_only_when_agreed),
        cmocka_unit_test(patching_is_turned_on_only_when_agreed),
        cmocka_unit_test(a_sliced_scope_takes_no_share_of_the_tree),
        cmocka_unit_test(long_names_keep_what_tells_them_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
