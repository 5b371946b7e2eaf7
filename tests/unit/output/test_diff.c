/* Telling noise from change, and the rules of --fail. */
#include "tests/unit/profile/scene.h"

#include "output/diff/diff_rule.h"
#include "output/diff/diff_write.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

struct sides {
    struct scene scenes[DIFF_SIDES];
    struct diff diff;
    uint64_t seed, now_ns;
};

static void sides_free(struct sides *sides)
{
    diff_free(&sides->diff);
    scene_free(&sides->scenes[0]);
    scene_free(&sides->scenes[1]);
}

#define SIDES(name, before, after)                                                                 \
    AUTO(sides_free)                                                                               \
    struct sides name = {.scenes = {scene_new(SPLIT_NONE, before), scene_new(SPLIT_NONE, after)}}

/* Each takes `least_ns`, and on average `spread_ns` more, with a long tail. */
static void add_calls(struct sides *sides, enum diff_side side, const char *name, uint32_t count,
                      double least_ns, double spread_ns)
{
    struct scene *scene = &sides->scenes[side];
    uint32_t scope = scene_describe(scene, (struct scope_info){.name = name, .category = "db"});

    while (count--) {
        uint64_t begin_ns = sides->now_ns;
        double chance = (double)(1 + scene_random(&sides->seed, 1000000)) / 1000000;

        sides->now_ns += (uint64_t)(least_ns - spread_ns * log(chance));
        scene_call(scene, begin_ns, sides->now_ns, scope, 900);
    }
}

static void build(struct sides *sides)
{
    sides->diff = (struct diff){.profiles = {sides->scenes[0].profile, sides->scenes[1].profile},
                                .files = {"a", "b"},
                                .noise = DIFF_DEFAULT_NOISE};
    diff_build(&sides->diff);
}

static enum verdict verdict(const struct sides *sides, enum column_id id)
{
    const struct diff *diff = &sides->diff;

    return diff_change(diff, diff->scopes.items, &diff->columns.items[id], diff->noise).verdict;
}

/* How many scopes break it, or an error. */
static int broken(struct sides *sides, const char *text)
{
    size_t before = sides->diff.failures.count;
    struct diff_rule rule;
    struct error err;
    int status = diff_rule_parse(text, &rule, &err);

    status = status < 0 ? status : diff_rule_apply(&rule, &sides->diff, &err);
    return status < 0 ? status : (int)(sides->diff.failures.count - before);
}

static void chance_is_rarely_called_real_and_a_doubling_always(void **state)
{
    (void)state;
    static const uint32_t counts[] = {5, 10, 30, 100, 400};
    static const enum column_id tested[] = {COLUMN_TOTAL, COLUMN_MEAN, COLUMN_P50,
                                            COLUMN_P90,   COLUMN_P99,  COLUMN_MAX};
    uint32_t alarms = 0, trials = 0;

    for (uint64_t seed = 0; seed < 600; seed++) {
        SIDES(s, NULL, NULL);
        uint32_t count = counts[seed % ARRAY_LEN(counts)],
                 factor = count >= 100 && seed % 2 ? 2 : 1;

        s.seed = seed;
        add_calls(&s, DIFF_BEFORE, "q", count, 1000, 1000);
        add_calls(&s, DIFF_AFTER, "q", count, 1000 * factor, 1000 * factor);
        build(&s);
        for (size_t i = 0; factor == 1 && i < ARRAY_LEN(tested); i++, trials++)
            alarms += verdict(&s, tested[i]) == VERDICT_REAL;
        if (factor == 2)
            assert_true(verdict(&s, COLUMN_MEAN) == VERDICT_REAL &&
                        verdict(&s, COLUMN_P50) == VERDICT_REAL);
    }
    print_message("%u false alarms in %u\n", alarms, trials);
    assert_true(alarms < trials / 100);
}

static void a_slow_tail_is_real_or_needs_more_calls(void **state)
{
    (void)state;
    for (uint32_t slow = 3; slow <= 20; slow += 17) {
        SIDES(s, NULL, NULL);

        add_calls(&s, DIFF_BEFORE, "q", 200, 1000, 10);
        add_calls(&s, DIFF_AFTER, "q", 200 - slow, 1000, 10);
        add_calls(&s, DIFF_AFTER, "q", slow, 9000, 10);
        build(&s);
        assert_int_equal(verdict(&s, COLUMN_P99), slow == 3 ? VERDICT_UNSURE : VERDICT_REAL);
        assert_int_equal(broken(&s, "p99>10%"), 1);
        assert_int_equal(strstr(s.diff.failures.items[0].reason, "at least 1,000 on") != NULL,
                         slow == 3);
        assert_int_equal(broken(&s, "p99>5us"), 1);
    }
}

static void a_stall_in_one_call_of_ninety_breaks_the_gate(void **state)
{
    (void)state;
    SIDES(s, NULL, NULL);

    add_calls(&s, DIFF_BEFORE, "q", 2000, 1e5, 1e4);
    add_calls(&s, DIFF_AFTER, "q", 1978, 1e5, 1e4);
    add_calls(&s, DIFF_AFTER, "q", 22, 5e6, 1e4);
    build(&s);
    assert_int_equal(verdict(&s, COLUMN_P99), VERDICT_REAL);
    assert_int_equal(broken(&s, "p99>10%"), 1);
    assert_int_equal(broken(&s, "p99>+1ms"), 1);
    assert_int_equal(broken(&s, "p90>10%"), 0);
}

static void drift_and_one_outlier_break_no_gate(void **state)
{
    (void)state;
    SIDES(s, NULL, NULL);

    add_calls(&s, DIFF_BEFORE, "q", 2000, 1e5, 1e4);
    add_calls(&s, DIFF_AFTER, "q", 1999, 1.07e5, 1e4);
    add_calls(&s, DIFF_AFTER, "q", 1, 5e6, 0);
    build(&s);
    assert_int_equal(verdict(&s, COLUMN_P50), VERDICT_REAL);
    assert_int_equal(broken(&s, "max>10%"), 0);
    assert_int_equal(vec_last(&s.diff.warnings)->code, DIAG_PASSED_AS_NOISE);
    assert_non_null(strstr(vec_last(&s.diff.warnings)->text, "give a limit such as 'max>20ms'"));
}

static void sums_of_slices_are_scaled_and_never_exact(void **state)
{
    (void)state;
    for (uint32_t seen = 260; seen <= 520; seen *= 2) {
        SIDES(s, NULL, NULL);
        struct scene *after = &s.scenes[DIFF_AFTER];

        add_calls(&s, DIFF_BEFORE, "q", 1000, 1000, 0);
        s.now_ns = 0;
        add_calls(&s, DIFF_AFTER, "q", seen, 1000, 0);
        scene_put(after, (struct event){.type = EVENT_SCOPE_PAUSED,
                                        .scope = after->scope_count - 1,
                                        .time_ns = 1000000});
        scene_mark(after, EVENT_STOP, 4000000);
        build(&s);

        struct change calls =
            diff_change(&s.diff, s.diff.scopes.items, &s.diff.columns.items[COLUMN_CALLS], 0);
        assert_int_equal(calls.figures[DIFF_AFTER].certainty, FIGURE_ESTIMATE);
        assert_true(calls.figures[DIFF_AFTER].value == 4 * seen);
        assert_int_equal(calls.verdict, seen == 260 ? VERDICT_NOISE : VERDICT_UNTESTED);
        assert_int_equal(broken(&s, "calls<1%") + broken(&s, "total<1%"), 0);
        assert_int_equal(broken(&s, "total>1%"), seen != 260);
    }
}

static void an_outlier_hides_no_doubling(void **state)
{
    (void)state;
    SIDES(s, NULL, NULL);

    add_calls(&s, DIFF_BEFORE, "q", 199, 1000, 10);
    add_calls(&s, DIFF_BEFORE, "q", 1, 90000, 0);
    add_calls(&s, DIFF_AFTER, "q", 200, 2000, 10);
    build(&s);
    assert_int_equal(broken(&s, "p99>10%"), 1);
    assert_int_equal(broken(&s, "mean>10%"), 1);
}

static void rules_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *rule;
        int result;
    } cases[] = {
        {"p99>10%", 1},
        {" P99 > +10 % ", 1},
        {"p99_ns>100%", 0},
        {"p99>=100%", 1},
        {"mean<10%", 1},
        {"mean<-60%", 0},
        {"max>1.5ms", 2},
        {"max > 2 ms", 1},
        {"mean>+0.5ms", 1},
        {"mean>+1ms", 0},
        {"calls<2", 3},
        {"unwound>0", 0},
        {"p99>10% in db:slow*", 1},
        {"p99>10% IN faster", 0},
        {"new", 1},
        {"New in x", 0},
        {"vanished in g*", 1},
        {"p99>10% in nothing", -ENODATA},
        {"vanished in nothing", -ENODATA},
        {"probe_cost_ns>1%", -ENODATA},
        {"p99", -EINVAL},
        {"p99>", -EINVAL},
        {">5%", -EINVAL},
        {"p99>10", -EINVAL},
        {"calls>1ms", -EINVAL},
        {"p99>-5%", -EINVAL},
        {"p98>5%", -EINVAL},
        {"p99>5%,mean>5%", -EINVAL},
        {"p99>5 apples", -EINVAL},
        {"p99>nan%", -EINVAL},
        {"", -EINVAL},
    };
    SIDES(s, NULL, NULL);

    add_calls(&s, DIFF_BEFORE, "slower", 1, 1e6, 0);
    add_calls(&s, DIFF_BEFORE, "faster", 1, 2e6, 0);
    add_calls(&s, DIFF_BEFORE, "gone", 1, 1e6, 0);
    add_calls(&s, DIFF_AFTER, "gone", 0, 0, 0);
    add_calls(&s, DIFF_AFTER, "added", 1, 3e6, 0);
    add_calls(&s, DIFF_AFTER, "faster", 1, 1e6, 0);
    add_calls(&s, DIFF_AFTER, "slower", 1, 2e6, 0);
    build(&s);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (broken(&s, cases[i].rule) != cases[i].result)
            fail_msg("'%s' gave %d", cases[i].rule, broken(&s, cases[i].rule));
}

static void counters_are_matched_by_name_in_table_and_json(void **state)
{
    (void)state;
    const struct run_info runs[] = {
        {.host = "one", .counter_count = 1, .counters = {{"faults", NULL}}},
        {.host = "two", .counter_count = 2, .counters = {{"cycles:u", NULL}, {"faults", NULL}}}};
    const struct counter_reading zero[2] = {{0}}, after[2] = {{10, 0, 0}, {15, 0, 0}};
    SIDES(s, &runs[0], &runs[1]);
    AUTO_FREE char *text = NULL;
    size_t size;

    for (struct scene *scene = s.scenes; scene < s.scenes + DIFF_SIDES; scene++) {
        scene->next.probe.counters = zero;
        scene_hit(scene, 0, ROLE_ENTER, scene_scope(scene, SCOPE_FUNCTION, "f\x1b"), 900);
        scene->next.probe.counters = after;
        scene_put(scene, (struct event){.type = EVENT_OFF_CPU,
                                        .tid = scene->next.tid,
                                        .time_ns = 9,
                                        .off_cpu.runqueue_ns = scene == s.scenes ? 0 : 4});
        scene_hit(scene, 10, ROLE_LEAVE, 0, 900);
    }
    build(&s);
    assert_int_equal(broken(&s, "faults>40%"), 1);
    assert_int_equal(broken(&s, "cycles:u>40%"), -ENODATA);

    AUTO_FCLOSE FILE *out = open_memstream(&text, &size);
    diff_write_json(out, &s.diff);
    diff_write_table(out, &s.diff, false);
    fflush(out);
    assert_non_null(strstr(text, "\nf\\x1b\n"));
    assert_non_null(strstr(text, "10            15    +50.0%  untested\n"));

    json_auto_t *report = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    const char *status, *reason, *warning;
    double change;
    assert_int_equal(json_unpack(report, "{s[{ss s{s{sf} s{sn}}}] s[{ss}] s[s]}", "scopes",
                                 "status", &status, "counters", "faults", "change", &change,
                                 "cycles:u", "before", "failures", "reason", &reason, "warnings",
                                 &warning),
                     0);
    assert_string_equal(status, "changed");
    assert_true(change == 0.5);
    assert_string_equal(reason, "faults 10 -> 15 (+50.0%)");
    assert_non_null(strstr(warning, "b: 40% of the scopes' time went on waiting"));

    const char *codes[2], *coded;
    assert_int_equal(json_unpack(report, "{s[{ss ss} {ss}!]}", "diagnostics", "code", &codes[0],
                                 "text", &coded, "code", &codes[1]),
                     0);
    assert_string_equal(codes[0], "cpu-contended");
    assert_string_equal(coded, warning);
    assert_string_equal(codes[1], "different-hosts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chance_is_rarely_called_real_and_a_doubling_always),
        cmocka_unit_test(a_slow_tail_is_real_or_needs_more_calls),
        cmocka_unit_test(a_stall_in_one_call_of_ninety_breaks_the_gate),
        cmocka_unit_test(drift_and_one_outlier_break_no_gate),
        cmocka_unit_test(sums_of_slices_are_scaled_and_never_exact),
        cmocka_unit_test(an_outlier_hides_no_doubling),
        cmocka_unit_test(rules_are_read_as_people_write_them),
        cmocka_unit_test(counters_are_matched_by_name_in_table_and_json),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
