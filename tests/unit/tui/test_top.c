#include "tests/unit/profile/scene.h"
#include "tests/unit/tui/stage.h"

#include <string.h>

enum {
    SERVE,
    PARSE,
    QUERY,
    IDLE,
};

/* 10 requests of 10 ms: 2 ms of their own, 1 ms in ten parses, and a query of 7 ms. */
static void serve_requests(struct stage *stage)
{
    for (int i = 0; i < 10; i++) {
        stage_enter(stage, SERVE, 0);
        stage_calls(stage, PARSE, 1, 10, 100 * NS_PER_US);
        stage_calls(stage, QUERY, 1, 1, 7 * NS_PER_MS);
        stage_leave(stage, SERVE, 0, 2 * NS_PER_MS);
    }
}

static void open_shop(struct stage *stage)
{
    stage_describe(stage, (struct scope_info){.kind = SCOPE_FUNCTION,
                                              .name = "serve",
                                              .source_file = "shop.c",
                                              .source_line = 42});
    stage_function(stage, "parse");
    stage_function(stage, "query");
    stage_function(stage, "idle");
    stage_describe(stage, (struct scope_info){.kind = SCOPE_MARKER, .name = "(end)"});
    serve_requests(stage);
    stage_tick(stage);
}

static void test_every_main_figure_fits_in_80_columns(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    assert_string_equal(stage_line(stage, "SCOPE "),
                        "SCOPE CALLS/s SHARE ▼TOTAL SELF P50 P99 MAX CPU›");
    assert_string_equal(stage_line(stage, "serve"),
                        "serve 10.0 100% ■■■■■ 100ms 20.0ms 10.0ms 10.0ms 10.0ms 100%");
    assert_string_equal(stage_line(stage, "parse"),
                        "parse 100 10.0% ■ 10.0ms 10.0ms 100µs 100µs 100µs 100%");
    assert_string_equal(stage_line(stage, "idle"), "idle 0 0.0% 0ns 0ns - - - -");
    assert_string_equal(stage_line(stage, "scopetop"), "scopetop shop (100) last 1.0 s 0:01");
    assert_shows(stage, "Events 240/s   Lost 0   Overhead -");
    assert_shows(stage, "Scopes 4");
    assert_shows(stage, "? Help q Quit");
}

static void test_an_interval_forgets_the_one_before(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_calls(stage, QUERY, 0, 4, 50);
    stage_tick(stage);
    assert_string_equal(stage_line(stage, "query"),
                        "query 4.00 100% ■■■■■ 200ns 200ns 50ns 50ns 50ns 100%");
    stage_type(stage, "i");
    assert_non_null(strstr(stage_line(stage, "query"), "query 14 70.0%"));
    assert_non_null(strstr(stage_line(stage, "query"), "7.00ms 100%"));
}

static void test_a_new_probe_is_rated_over_its_own_time(void **state)
{
    STAGE(stage);

    (void)state;
    stage->now_ns += 750 * NS_PER_MS;
    stage_put(stage, (struct event){.type = EVENT_TICK});
    stage_calls(stage, stage_function(stage, "late"), 0, 10, 100);
    stage_tick(stage);
    assert_non_null(strstr(stage_line(stage, "late "), "late 40.0 "));
}

static void test_pause_freezes_and_loses_nothing(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_type(stage, "ip");
    AUTO_FREE char *frozen = mem_strdup(stage_screen(stage));
    serve_requests(stage);
    stage_tick(stage);
    assert_string_equal(stage_screen(stage), frozen);
    assert_shows(stage, "PAUSED");
    stage_type(stage, "p");
    stage_tick(stage);
    assert_non_null(strstr(stage_line(stage, "serve"), "serve 20 "));

    stage_type(stage, "r");
    stage_calls(stage, SERVE, 0, 3, 10);
    stage_tick(stage);
    assert_string_equal(stage_line(stage, "serve"),
                        "serve 3 100% ■■■■■ 30ns 30ns 10ns 10ns 10ns 100%");
}

static void test_sort_by_key_menu_and_mouse(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    assert_string_equal(stage_names(stage), "serve query parse idle");
    stage_type(stage, ">");
    assert_string_equal(stage_names(stage), "query serve parse idle");
    stage_click(stage, "P99");
    stage_click(stage, "P99");
    assert_string_equal(stage_names(stage), "parse query serve idle");
    stage_type(stage, "sg\n");
    assert_string_equal(stage_names(stage), "idle parse query serve");
    stage_type(stage, "s");
    stage_click(stage, "calls a second");
    assert_string_equal(stage_names(stage), "parse query serve idle");
    /* A column that would not fit is shown when it is the one sorted by. */
    stage_type(stage, "sG\n");
    assert_shows(stage, "▼PROBE");
}

static void test_the_selection_follows_its_scope(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_type(stage, "jj");
    stage_calls(stage, PARSE, 0, 1, NS_PER_MS);
    stage_tick(stage);
    assert_string_equal(top_selected(stage->top)->name, "parse");
    assert_int_equal(stage->top->cursors[TAB_SCOPES].index, 0);
    stage_click(stage, "query");
    stage_type(stage, "3");
    assert_string_equal(top_selected(stage->top)->name, "query");
}

static void test_filter(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_type(stage, "/QU");
    assert_string_equal(stage_names(stage), "query");
    stage_type(stage, "\nt");
    assert_string_equal(stage_names(stage), "serve query");
    stage_type(stage, "/é\n");
    assert_shows(stage, "Nothing here matches the filter");
    stage_type(stage, "dx\nz-j");
    assert_string_equal(stage->asked, "");
    stage_type(stage, "/\x7f\n");
    assert_string_equal(stage->top->filter, "QU");
    stage_press(stage, PRESS_ESCAPE);
    assert_string_equal(stage_names(stage), "serve query parse");
}

static void test_tree(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_calls(stage, QUERY, 0, 1, NS_PER_MS);
    serve_requests(stage);
    stage_tick(stage);
    stage_type(stage, "t");
    /* Its calls came by two paths, and only the scope has a histogram. */
    assert_string_equal(stage_line(stage, "├ query"),
                        "├ query 10.0 69.3% ■■■ 70.0ms 70.0ms - - - 100%");
    assert_non_null(strstr(stage_line(stage, "└ parse"), "100µs 100µs 100µs"));
    stage_type(stage, "-");
    assert_string_equal(stage_names(stage), "serve query");
    stage_type(stage, "+");
    assert_string_equal(stage_names(stage), "serve query parse query");
}

static void test_threads(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage->tid = 102;
    stage_calls(stage, QUERY, 0, 3, NS_PER_MS);
    stage_tick(stage);
    stage_type(stage, "i3/query\n");
    assert_non_null(strstr(stage_line(stage, "alpha"), "101 alpha query 10 "));
    assert_non_null(strstr(stage_line(stage, "beta"), "102 beta query 3 "));
}

static void test_threads_that_come_and_go_still_add_up(void **state)
{
    STAGE(stage);
    uint32_t scope = stage_function(stage, "work"), threads = 3 * MODEL_MAX_THREAD_ENTRIES;
    uint64_t calls = 0;

    (void)state;
    for (stage->tid = 1000; stage->tid < 1000 + threads; stage->tid++) {
        stage_thread(stage, stage->tid, "worker");
        stage_calls(stage, scope, 0, 1, 10);
        stage_put(stage, (struct event){.type = EVENT_THREAD_END});
        if (stage->tid % 3000 == 0)
            stage_tick(stage);
    }
    stage_tick(stage);
    vec_each (entry, &stage->top->model->threads)
        calls += (*entry)->sums[WINDOW_ALL].calls;
    assert_int_equal(calls, threads);
    assert_true(stage->top->model->threads.count <= MODEL_MAX_THREAD_ENTRIES + 1);
}

static void test_drill_add_and_remove(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_enter(stage, SERVE, 0);
    for (int i = 0; i < 6; i++)
        stage_put(stage, (struct event){.type = EVENT_SAMPLE,
                                        .text = i < 3   ? "serve"
                                                : i < 5 ? "hash"
                                                        : "copy"});
    stage_leave(stage, SERVE, 0, 1000);
    stage_type(stage, "d");
    assert_string_equal(stage->asked, "drill serve hash copy");
    assert_int_equal(stage->top->tab, TAB_PATHS);
    stage_put(stage, (struct event){.type = EVENT_NOTICE, .text = "probing 2 more"});
    assert_shows(stage, "probing 2 more");

    stage_type(stage, "aread");
    stage_press(stage, PRESS_DOWN);
    stage_type(stage, "\n");
    assert_string_equal(stage->asked, "add read_row");
    stage_type(stage, "a*_row\n");
    assert_string_equal(stage->asked, "add *_row");

    stage_type(stage, "1jx");
    assert_string_equal(stage->asked, "remove query");
    stage_put(stage, (struct event){.type = EVENT_SCOPE_DETACHED, .scope = QUERY});
    assert_string_equal(stage_names(stage), "serve parse idle");
    stage_type(stage, "i");
    assert_shows(stage, "query (off)");

    stage_tick(stage);
    stage_type(stage, "6j\n");
    assert_string_equal(stage->asked, "add hash");
}

static void test_details(void **state)
{
    STAGE(stage);
    uint32_t lookup;

    (void)state;
    open_shop(stage);
    lookup = stage_describe(
        stage, (struct scope_info){
                   .kind = SCOPE_FUNCTION, .name = "lookup", .arg_count = 1, .arg_names = {"key"}});
    stage_type(stage, "\n");
    assert_shows(stage, "serve  function  shop.c:42");
    assert_shows(stage, "70.0% → query");
    assert_shows(stage, "p50 10.0 ms  p99 10.0 ms");
    stage_type(stage, "j");
    assert_shows(stage, "100% ← serve");

    stage_put(stage, (struct event){.type = EVENT_PROBE,
                                    .role = ROLE_ENTER,
                                    .scope = lookup,
                                    .probe = {.frame = 0x100000,
                                              .args = &(struct arg){ARG_STRING, .text = "a\033b"},
                                              .arg_count = 1}});
    stage_put(stage, (struct event){.type = EVENT_SAMPLE, .text = "memcmp"});
    stage->now_ns += 4 * NS_PER_MS;
    stage_put(stage, (struct event){.type = EVENT_OFF_CPU, .off_cpu = {3 * NS_PER_MS, 0}});
    stage_leave(stage, lookup, 0, 0);
    stage_tick(stage);
    stage_type(stage, "g");
    assert_shows(stage, "running 25.0%  wants a CPU 0.0%  asleep 75.0%");
    assert_shows(stage, "■□□□□");
    assert_shows(stage, "4.00 ms key=\"a\\x1bb\"");
    assert_shows(stage, "100% memcmp");
}

static void test_a_hang_is_visible_and_stays_at_the_end(void **state)
{
    STAGE(stage);

    (void)state;
    open_shop(stage);
    stage_enter(stage, SERVE, 0);
    stage_tick(stage);
    stage_enter(stage, QUERY, 1);
    stage_tick(stage);
    assert_shows(stage, "Oldest 2.00 s serve");
    assert_shows(stage, "serve (open)");
    stage_type(stage, "4");
    assert_string_equal(stage_names(stage), "serve query");

    stage_put(stage, (struct event){.type = EVENT_STOP});
    top_end(stage->top, "TARGET ENDED");
    assert_string_equal(stage_line(stage, "query"), "1.00 s 101 alpha query");
    stage_type(stage, "1rd");
    assert_shows(stage, "TARGET ENDED");
    assert_non_null(strstr(stage_line(stage, "parse"), "parse 100 "));
    assert_string_equal(stage->asked, "");
}

static void test_values_losses_and_overhead(void **state)
{
    STAGE(stage);
    uint32_t depth =
        stage_describe(stage, (struct scope_info){.kind = SCOPE_VALUE, .name = "depth"});
    uint32_t gc = stage_describe(stage, (struct scope_info){.kind = SCOPE_INSTANT, .name = "gc"});

    (void)state;
    for (int64_t value = 9; value > 0; value -= 4)
        stage_put(stage, (struct event){.type = EVENT_PROBE,
                                        .role = ROLE_VALUE,
                                        .scope = depth,
                                        .probe = {.args = &(struct arg){ARG_SIGNED, .i = value},
                                                  .arg_count = 1}});
    stage_put(stage, (struct event){.type = EVENT_PROBE, .role = ROLE_INSTANT, .scope = gc});
    stage_put(stage, (struct event){.type = EVENT_LOSS, .lost = 1234});
    stage_put(stage, (struct event){.type = EVENT_OVERHEAD, .overhead = {31, 1000}});
    stage_tick(stage);
    stage_type(stage, "v");
    assert_string_equal(stage_line(stage, "depth"), "depth 3 3.00 1 1 9");
    assert_string_equal(stage_line(stage, "gc "), "gc 1 1.00 - - -");
    assert_shows(stage, "Lost 1,234   Overhead 3.1%");
    assert_shows(stage, "warning: events were lost");
}

static void test_counters_get_columns(void **state)
{
    struct run_info run = {.counter_count = 2,
                           .counters = {{"page-faults", NULL}, {"cycles", "no PMU"}}};
    AUTO(stage_free) struct stage *stage = stage_new(false, &run);
    uint32_t scope = stage_function(stage, "touch");

    (void)state;
    for (uint64_t i = 0; i < 4; i++) {
        stage_put(stage, (struct event){.type = EVENT_PROBE,
                                        .role = i % 2 ? ROLE_LEAVE : ROLE_ENTER,
                                        .scope = scope,
                                        .probe = {.frame = 64,
                                                  .counters = (struct counter_reading[2]){
                                                      {.count = i * i * 1000}}}});
        stage->now_ns += 100;
        if (i % 2)
            stage_tick(stage);
    }
    assert_non_null(strstr(stage_line(stage, "SCOPE "), "SELF PAGE-FAULTS CYCLES"));
    assert_non_null(strstr(stage_line(stage, "touch"), "100ns 5,000 -"));
}

static void test_a_recording_has_one_history_for_all_of_it(void **state)
{
    AUTO(stage_free) struct stage *stage = stage_new(true, NULL);
    uint32_t scope = stage_function(stage, "work");

    (void)state;
    for (int second = 0; second < 300; second++) {
        stage_calls(stage, scope, 0, second < 100, 10);
        stage_tick(stage);
    }
    stage_put(stage, (struct event){.type = EVENT_STOP});
    stage_resize(stage, 140, 24);
    assert_non_null(strstr(stage_line(stage, "work"), "work 100 "));
    assert_shows(stage, "▆▆▃▁▁▁▁▁▁▁");
    stage_type(stage, "a");
    assert_shows(stage, "This is a recording");
}

static void test_plain_text(void **state)
{
    STAGE(stage);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    stage_put(stage, (struct event){.type = EVENT_NOTICE, .text = "told before"});
    stage_put(stage, (struct event){.type = EVENT_SKIPPED,
                                    .code = DIAG_NO_SIZE,
                                    .skipped = {"tiny", "no size"}});
    open_shop(stage);
    top_print(stage->top, 0, true, 1, out);
    fclose(out);
    assert_non_null(strstr(text, "\nskipped: tiny: no size\n"));
    assert_non_null(strstr(text, "100 us"));
    assert_null(strstr(text, "told before"));
    assert_null(strstr(text, "idle"));
}

static void test_ten_thousand_rows(void **state)
{
    STAGE(stage);

    (void)state;
    for (int i = 0; i < 10000; i++) {
        AUTO_FREE char *name = mem_printf("f%05d", i);

        stage_calls(stage, stage_function(stage, name), 0, 1, (uint64_t)i + 1);
    }
    stage_tick(stage);
    assert_shows(stage, "f09999");
    stage_press(stage, PRESS_END);
    assert_shows(stage, "f00000");
    assert_shows(stage, "10000/10000");
    stage_type(stage, "/f0123");
    assert_int_equal(stage->top->page.lines.count, 10);
}

static void check_cells(const struct screen *screen)
{
    for (int i = 0; i < screen->width * screen->height; i++) {
        wchar_t glyph = screen->cells[i].glyph;

        if (screen->ascii)
            assert_in_range(glyph, 0x20, 0x7e);
        else if (glyph)
            assert_true((glyph >= 0x20 && glyph < 0x7f) || (glyph >= 0xa0 && glyph != 0x202e));
        else
            assert_true(i % screen->width && screen->cells[i - 1].glyph > 0x1000);
    }
}

static void test_any_keys_at_any_size_with_any_names(void **state)
{
    static const char typed[] =
        "12345678\n\n\n\t\033\033\033 /?adisxzrtttbnfTwmyjjjkG<>I-+\x7f\xff";
    static const char *const names[] = {"\033[2J\a",
                                        "\xff\xe2\x82",
                                        "a\nb\xe2\x80\xae",
                                        "",
                                        "処理を実行する長い名前の関数処理を実行する長い名前",
                                        "e\xcc\x81"};
    static const char *const paths[] = {"main serve@3 query@9", "main serve@4 +parse@1 \033[2J",
                                        "main a a a a a a a a a a a a a a b<c<(d> [x]",
                                        "thread 処理を実行する長い名前 operator<<"};
    STAGE(stage);
    uint64_t seed = 5;

    (void)state;
    open_shop(stage);
    stage->top->tracing.output_path = "log";
    top_set_output(stage->top, "a\tb\r\n\033[1m\0\nlast", 15);
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        stage_function(stage, names[i]);
        stage_put(stage, (struct event){.type = EVENT_WARNING, .text = names[i]});
    }
    for (int step = 0; step < 4000; step++) {
        uint64_t choice = scene_random(&seed, 20);
        uint32_t depth = 1 + (uint32_t)scene_random(&seed, 80);
        int width = stage->screen.width, height = stage->screen.height;

        if (choice == 0) {
            bool tiny = scene_random(&seed, 2);

            stage->screen.ascii = scene_random(&seed, 2);
            stage_resize(stage, 1 + (int)scene_random(&seed, tiny ? 12 : 200),
                         1 + (int)scene_random(&seed, tiny ? 12 : 50));
        } else if (choice == 1) {
            for (uint32_t i = 0; i < depth; i++)
                stage_enter(stage, (depth / 20 + i) % stage->scope_count, i);
            stage_put(stage, (struct event){.type = EVENT_SAMPLE, .text = names[depth % 6]});
            if (step > 1000)
                stage_sample(stage, paths[depth % ARRAY_LEN(paths)], depth % 3 ? NULL : "futex",
                             depth * NS_PER_MS);
            if (step > 2000)
                stage_deadlock(stage, paths[depth % ARRAY_LEN(paths)], paths[0]);
            stage->cost = depth % 2;
            for (uint32_t i = depth; i-- > depth % 2;)
                stage_leave(stage, (depth / 20 + i) % stage->scope_count, i, depth);
            stage_tick(stage);
        } else if (choice < 5) {
            stage_press(stage, stage->screen.cells[scene_random(&seed, width * height)].click);
        } else if (choice < 8) {
            stage_press(stage, PRESS_UP + (int)(depth % (PRESS_WHEEL_DOWN - PRESS_UP + 1)));
        } else {
            stage_press(stage, (unsigned char)typed[scene_random(&seed, sizeof typed - 1)]);
        }
        stage_screen(stage);
        check_cells(&stage->screen);
    }
}

static void test_text_is_fitted_by_its_width(void **state)
{
    struct screen screen;
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    screen_init(&screen, 9, 4, false);
    pen_put(&(struct pen){&screen, 0, 0, 6}, STYLE_PLAIN, "日本語です");
    pen_put_name(&(struct pen){&screen, 0, 1, 9}, STYLE_PLAIN, "space::Class::method");
    assert_int_equal(
        screen_wrap(&screen, (struct box){0, 2, 9, 2}, STYLE_PLAIN, "one two three four five"), 3);
    for (int y = 0; y < 4; y++)
        screen_print_line(&screen, y, out);
    fclose(out);
    assert_string_equal(text, "日本…\nspac…thod\none two\nthree fo…\n");
    screen_free(&screen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_main_figure_fits_in_80_columns),
        cmocka_unit_test(test_an_interval_forgets_the_one_before),
        cmocka_unit_test(test_a_new_probe_is_rated_over_its_own_time),
        cmocka_unit_test(test_pause_freezes_and_loses_nothing),
        cmocka_unit_test(test_sort_by_key_menu_and_mouse),
        cmocka_unit_test(test_the_selection_follows_its_scope),
        cmocka_unit_test(test_filter),
        cmocka_unit_test(test_tree),
        cmocka_unit_test(test_threads),
        cmocka_unit_test(test_threads_that_come_and_go_still_add_up),
        cmocka_unit_test(test_drill_add_and_remove),
        cmocka_unit_test(test_details),
        cmocka_unit_test(test_a_hang_is_visible_and_stays_at_the_end),
        cmocka_unit_test(test_values_losses_and_overhead),
        cmocka_unit_test(test_counters_get_columns),
        cmocka_unit_test(test_a_recording_has_one_history_for_all_of_it),
        cmocka_unit_test(test_plain_text),
        cmocka_unit_test(test_ten_thousand_rows),
        cmocka_unit_test(test_any_keys_at_any_size_with_any_names),
        cmocka_unit_test(test_text_is_fitted_by_its_width),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
