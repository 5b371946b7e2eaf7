/* The table, JSON, CSV and metrics, from written scenes. */
#include "output/bins.h"
#include "output/prometheus/metrics.h"
#include "output/table/summary.h"
#include "tests/unit/profile/scene.h"

#include <jansson.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

#define HOSTILE "=\"q\\\033[2J\xff\n;</script>\xe2\x82"

#define assert_has(text, part)                                                                     \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("no '%s' in:\n%s", part, text);                                               \
    } while (0)

static char *render(void (*write)(FILE *, const struct profile *, const struct view *),
                    const struct scene *scene, struct view view)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    write(out, scene->profile, &view);
    fclose(out);
    return text;
}

static char *scrape(struct metrics *metrics, const struct scene *scene)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    metrics_update(metrics, scene->profile, 1);
    metrics_write(metrics, out);
    fclose(out);
    return text;
}

/* `name` for 1 ms with "inner" in it for 250 us; "idle" never; "stuck" is open at the stop. */
static void play(struct scene *scene, const char *name)
{
    uint32_t outer = scene_scope(scene, SCOPE_FUNCTION, name),
             inner = scene_scope(scene, SCOPE_FUNCTION, "inner");

    scene_scope(scene, SCOPE_FUNCTION, "idle");
    scene_hit(scene, 1000, ROLE_ENTER, outer, 900);
    scene_call(scene, 2000, 252000, inner, 800);
    scene_hit(scene, 1001000, ROLE_LEAVE, outer, 900);
    scene_hit(scene, 2000000, ROLE_ENTER, scene_scope(scene, SCOPE_FUNCTION, "stuck"), 900);
    scene_mark(scene, EVENT_STOP, 5000000);
}

static void the_table_accounts_for_everything(void **state)
{
    SCENE(scene);

    (void)state;
    play(&scene, "outer");
    AUTO_FREE char *text = render(summary_write_table, &scene,
                                  (struct view){.tree = true, .width = 50, .ascii = true});
    assert_has(text, "5 events in 5.00 ms, none lost\n");
    assert_has(text, "SCOPE  CALLS    TOTAL    SELF      P99      CPU\n"
                     "outer      1  1.00 ms  750 us  1.00 ms  1.00 ms\n"
                     "inner      1   250 us  250 us   250 us   250 us\n"
                     "stuck      0        -       -        -        -\n");
    assert_has(text, "`- inner       1   250 us  250 us   25.0%\n");
    assert_has(text, "NOT IN CALLS  OPEN\nstuck            1\n");
    assert_has(text, "stuck         3.00 ms     101\n");
    assert_has(text, "No calls: idle.\n");
}

static void no_line_is_wider_than_the_terminal(void **state)
{
    char name[6001] = {0};
    SCENE(scene);

    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (char *at = name; at < name + sizeof name - 1;)
        at = stpcpy(at, "名前::a b_");
    play(&scene, name);
    for (uint32_t width = 1; width < 140; width++) {
        AUTO_FREE char *text =
            render(summary_write_table, &scene, (struct view){true, true, .width = width});
        wchar_t wide[200];

        for (char *rest = text, *line; width >= 40 && (line = strsep(&rest, "\n"));) {
            size_t length = mbstowcs(wide, line, ARRAY_LEN(wide));

            assert_in_range(length, 0, ARRAY_LEN(wide) - 1);
            assert_in_range(wcswidth(wide, length), 0, width);
        }
    }
    AUTO_FREE char *piped = render(summary_write_table, &scene, (struct view){0});
    assert_has(piped, name);
}

static void a_targets_text_is_inert(void **state)
{
    SCENE(scene);
    struct metrics *metrics = metrics_new();

    (void)state;
    play(&scene, HOSTILE);
    AUTO_FREE char *table =
        render(summary_write_table, &scene, (struct view){true, true, .width = 0});
    AUTO_FREE char *csv = render(summary_write_csv, &scene, (struct view){0});
    AUTO_FREE char *exported = scrape(metrics, &scene);
    assert_null(strpbrk(table, "\033\xff"));
    assert_has(csv, "\n\"'=\"\"q\\\\x1b[2J\\xff\\x0a;</"
                    "script>\\xe2\\x82\",,,function,1,0,0,0,0,1000000,750000,");
    assert_has(exported,
               "_count{scope=\"=\\\"q\\\\\\\\x1b[2J\\\\xff\\\\x0a;</script>\\\\xe2\\\\x82\"} 1\n");
    metrics_free(metrics);
}

static void json_has_null_for_what_was_not_measured(void **state)
{
    SCENE(scene);
    json_int_t total_ns, child_ns;
    const char *first;

    (void)state;
    play(&scene, "outer");
    AUTO_FREE char *text = render(summary_write_json, &scene, (struct view){.sort = "NAME"});
    json_auto_t *root = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(json_unpack(root, "{s:[{s:s, s:n, s:n, s:n, s:{s:n}}], s:[{s:I, s:[{s:I}]}]}",
                                 "scopes", "name", &first, "group", "p99_ns", "probe_cost_ns",
                                 "metrics", "ipc", "tree", "total_ns", &total_ns, "children",
                                 "total_ns", &child_ns),
                     0);
    assert_string_equal(first, "idle");
    assert_int_equal(total_ns, 1000000);
    assert_int_equal(child_ns, 250000);
}

static void count_in_call(struct scene *scene, uint32_t scope, uint64_t time_ns,
                          struct counter_reading reading)
{
    scene->next.probe.counters = (struct counter_reading[2]){{0}};
    scene_hit(scene, time_ns, ROLE_ENTER, scope, 900);
    scene->next.probe.counters = (struct counter_reading[2]){reading};
    scene_hit(scene, time_ns + 100, ROLE_LEAVE, scope, 900);
    scene->next.probe.counters = NULL;
}

static void estimates_are_marked_and_never_fall(void **state)
{
    struct run_info run = {.counter_count = 2,
                           .counters = {{"cycles", NULL}, {"instructions", "no PMU"}}};
    AUTO(scene_free) struct scene scene = scene_new(SPLIT_NONE, &run);
    uint32_t scope = scene_scope(&scene, SCOPE_FUNCTION, "f");
    struct metrics *metrics = metrics_new();

    (void)state;
    count_in_call(&scene, scope, 100, (struct counter_reading){1000, 10, 5});
    AUTO_FREE char *table = render(summary_write_table, &scene, (struct view){0});
    AUTO_FREE char *csv = render(summary_write_csv, &scene, (struct view){0});
    assert_has(table, "COUNTERS  CYCLES\nf         ~2,000\n");
    assert_has(csv, ",2000,2000,,,,,1,1\n");

    free(scrape(metrics, &scene));
    count_in_call(&scene, scope, 300, (struct counter_reading){0, 90, 90});
    AUTO_FREE char *exported = scrape(metrics, &scene);
    assert_has(exported, "perf_events_total{scope=\"f\",event=\"cycles\"} 2000\n");
    assert_has(exported, "estimated{event=\"cycles\"} 1\n");
    assert_null(strstr(exported, "instructions"));
    metrics_free(metrics);
}

static void series_are_bounded_and_add_up(void **state)
{
    SCENE(scene);
    struct metrics *metrics = metrics_new();
    uint64_t calls = 0, series = 0;

    (void)state;
    for (uint32_t i = 0; i < METRICS_MOST_SERIES + 202; i++) {
        /* The first three differ only past the cut, which falls inside a character. */
        AUTO_FREE char *name = mem_printf("%*sµ%u", i < 3 ? METRICS_LABEL_BYTES - 1 : 0, "", i);

        scene_call(&scene, 100 * i, 100 * i + 50, scene_scope(&scene, SCOPE_FUNCTION, name), 900);
        if (i % 500 == 0)
            free(scrape(metrics, &scene));
    }
    AUTO_FREE char *text = scrape(metrics, &scene);
    assert_has(text, "_count{scope=\"(other)\"} 200\n");
    assert_has(text, "  \"} 3\n");
    assert_has(text, "\nscopetop_folded_scopes 200\n");
    for (char *line = text; *line; line = (char *)rawmemchr(line, '\n') + 1) {
        if (strncmp(line, "scopetop_scope_duration_seconds_count", 37) == 0) {
            calls += strtoull((char *)rawmemchr(line, '}') + 1, NULL, 10);
            series++;
        }
    }
    assert_int_equal(series, METRICS_MOST_SERIES + 1);
    assert_int_equal(calls, METRICS_MOST_SERIES + 202);
    metrics_free(metrics);
}

static void bins_add_up(void **state)
{
    uint64_t seed = 7;

    (void)state;
    for (int round = 0; round < 300; round++) {
        struct histogram histogram = {0};
        uint64_t calls = 0;

        for (uint64_t left = scene_random(&seed, 20); left; left--)
            histogram_add(&histogram,
                          UINT64_MAX >> scene_random(&seed, 64) >> scene_random(&seed, 2));
        struct bins bins = bins_of(&histogram);
        vec_each (bin, &bins) {
            assert_true(bin->from_ns < bin->to_ns);
            calls += bin->calls;
        }
        assert_int_equal(calls, histogram.count);
        assert_true(!bins.count || (bins.items[0].calls && vec_last(&bins)->calls));
        vec_free(&bins);
        histogram_free(&histogram);
    }
}

static void the_probes_share_is_marked(void **state)
{
    static const char *const names[] = {"tiny", "brief", "long"};
    struct event costs = {.type = EVENT_COSTS};
    SCENE(scene);

    (void)state;
    costs.costs.after_ns[COST_EMULATED] = 90;
    scene_put(&scene, costs);
    for (uint64_t i = 0, ns = 100; i < ARRAY_LEN(names); i++, ns *= 5) {
        uint32_t scope = scene_scope(&scene, SCOPE_FUNCTION, names[i]);

        scene.next.cost = COST_EMULATED;
        scene_call(&scene, 10 * ns, 11 * ns, scope, 900);
    }
    scene_mark(&scene, EVENT_STOP, 100000);

    AUTO_FREE char *text = render(summary_write_table, &scene, (struct view){0});
    assert_has(text, "tiny ** ");
    assert_has(text, "brief * ");
    assert_null(strstr(text, "long *"));
    assert_has(text, "upper bounds");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_accounts_for_everything),
        cmocka_unit_test(the_probes_share_is_marked),
        cmocka_unit_test(no_line_is_wider_than_the_terminal),
        cmocka_unit_test(a_targets_text_is_inert),
        cmocka_unit_test(json_has_null_for_what_was_not_measured),
        cmocka_unit_test(estimates_are_marked_and_never_fall),
        cmocka_unit_test(series_are_bounded_and_add_up),
        cmocka_unit_test(bins_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
