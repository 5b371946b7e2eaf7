/* --slower-than and --last. */
#include "base/clock.h"
#include "recording/filter/slow.h"
#include "recording/filter/window.h"
#include "tests/unit/recording/tape.h"

#define ROUNDS 30
#define PLENTY (64U << 20)
#define TAPE(name) AUTO(tape_free) struct tape name = tape_new()
#define RESULT(name, tape) AUTO(scene_free) struct scene name = result(&(tape))

static struct scene result(struct tape *tape)
{
    tape_finish(tape);

    struct scene scene = tape_scene(tape->bytes, tape->size);
    assert_int_equal(scene.profile->lost_events, 0);
    vec_each (row, &scene.profile->rows)
        assert_int_equal((*row)->unmatched_ends + (*row)->untimed, 0);
    return scene;
}

static struct slow_filter *slower_than(uint64_t ns, size_t max_bytes, struct event_sink next)
{
    return slow_filter_new((struct slow_options){ns, 0, max_bytes}, next);
}

static void keeps_slow_calls_whole_and_no_others(void **state)
{
    TAPE(tape);
    struct slow_filter *filter = slower_than(NS_PER_MS, PLENTY, tape.sink);

    (void)state;
    traffic_play(slow_filter_sink(filter), 1, ROUNDS);
    assert_int_equal(slow_filter_counts(filter).kept, 31);
    assert_int_equal(slow_filter_counts(filter).seen, 1 + ROUNDS * 15);
    slow_filter_free(filter);

    RESULT(scene, tape);
    const struct row *request = scene_row(&scene, "request");
    assert_counts(request, 10, 0, 0, 0, 0);
    assert_times(request, 10 * TRAFFIC_SLOW_NS, 10 * (TRAFFIC_SLOW_NS - 1000));
    assert_int_equal(request->total.blocked_ns, 10 * 30000);
    assert_int_equal(request->hot.items[0].samples, 10);
    assert_counts(scene_row(&scene, "step"), 20, 0, 0, 0, 0);
    assert_times(scene_row(&scene, "job"), 10 * TRAFFIC_SLOW_NS, 10 * TRAFFIC_SLOW_NS);
    assert_times(scene_row(&scene, "go"), 10 * TRAFFIC_SLOW_NS, 10 * TRAFFIC_SLOW_NS);
    assert_counts(scene_row(&scene, "main"), 0, 0, 1, 0, 0);
    assert_counts(scene_row(&scene, "straddle"), 0, 0, 0, 0, 0);
    assert_int_equal(scene.profile->instants.items[0]->count, 10);
    assert_int_equal(scene.profile->duration_ns, ROUNDS * TRAFFIC_ROUND_NS);
}

static void put_hit(struct event_sink sink, uint64_t time_ns, enum role role, uint32_t scope,
                    uint64_t place)
{
    event_put(&sink, &(struct event){.role = role,
                                     .scope = scope,
                                     .tid = 1,
                                     .time_ns = time_ns,
                                     .probe = {.frame = place, .key = place}});
}

static void put_time(struct event_sink sink, enum event_type type, uint64_t time_ns)
{
    event_put(&sink, &(struct event){.type = type, .time_ns = time_ns});
}

/* Scope 0 is "outer", 1 is "inner" and 2 is "async". */
static struct event_sink started(struct event_sink sink)
{
    static const struct scope_info scopes[] = {{SCOPE_FUNCTION, .name = "outer"},
                                               {SCOPE_FUNCTION, .name = "inner"},
                                               {SCOPE_ASYNC, .name = "async"}};

    event_put(&sink, &(struct event){.type = EVENT_START, .run = &(struct run_info){0}});
    for (uint32_t i = 0; i < ARRAY_LEN(scopes); i++)
        event_put(&sink, &(struct event){.type = EVENT_SCOPE, .scope = i, .info = &scopes[i]});
    return sink;
}

static void a_hang_is_written_while_it_lasts(void **state)
{
    TAPE(tape);
    struct slow_filter *filter = slower_than(NS_PER_MS, PLENTY, tape.sink);
    struct event_sink sink = started(slow_filter_sink(filter));

    (void)state;
    put_hit(sink, 1, ROLE_ENTER, 0, 900);
    put_hit(sink, 2, ROLE_ASYNC_BEGIN, 2, 7);
    put_hit(sink, 3, ROLE_ASYNC_END, 2, 7);
    put_time(sink, EVENT_TICK, NS_PER_S);
    slow_filter_free(filter);

    RESULT(scene, tape);
    assert_counts(scene_row(&scene, "outer"), 0, 0, 1, 0, 0);
    assert_counts(scene_row(&scene, "async"), 1, 0, 0, 0, 0);
}

static void a_call_too_big_to_hold_is_kept_with_a_warning(void **state)
{
    TAPE(tape);
    struct slow_filter *filter = slower_than(NS_PER_S, 10000, tape.sink);
    struct event_sink sink = started(slow_filter_sink(filter));

    (void)state;
    put_hit(sink, 1, ROLE_ENTER, 0, 900);
    for (uint64_t i = 0; i < 1000; i++)
        put_hit(sink, 2 + i, i % 2 ? ROLE_LEAVE : ROLE_ENTER, 1, 800);
    put_hit(sink, 2000, ROLE_LEAVE, 0, 900);
    put_time(sink, EVENT_STOP, 3000);
    slow_filter_free(filter);

    RESULT(scene, tape);
    assert_counts(scene_row(&scene, "inner"), 500, 0, 0, 0, 0);
    assert_int_equal(scene_count_warnings(&scene, "lower --slower-than"), 1);
}

static void an_idle_day_takes_little_room(void **state)
{
    TAPE(tape);
    struct slow_filter *filter =
        slow_filter_new((struct slow_options){NS_PER_MS, 60 * NS_PER_S, PLENTY}, tape.sink);
    struct event_sink sink = started(slow_filter_sink(filter));

    (void)state;
    for (uint64_t ns = 0; ns < 86400 * NS_PER_S; ns += NS_PER_S) {
        put_hit(sink, ns + 1, ROLE_ENTER, 0, 900);
        put_hit(sink, ns + 2, ROLE_LEAVE, 0, 900);
        put_time(sink, EVENT_TICK, ns + NS_PER_S);
    }
    slow_filter_free(filter);
    assert_in_range(recording_writer_size(tape.writer).bytes, 1, 200000);
}

static void the_window_holds_the_last_rounds(void **state)
{
    TAPE(tape);
    struct window *window = window_new(10 * TRAFFIC_ROUND_NS, PLENTY);

    (void)state;
    traffic_play(window_sink(window), 1, ROUNDS);
    window_write(window, tape.writer);
    window_free(window);

    RESULT(scene, tape);
    assert_int_equal(scene.profile->duration_ns, 10 * TRAFFIC_ROUND_NS);
    assert_counts(scene_row(&scene, "request"), 120, 0, 0, 0, 0);
    assert_counts(scene_row(&scene, "job"), 10, 0, 0, 0, 0);
    assert_counts(scene_row(&scene, "go"), 10, 0, 0, 0, 0);
    assert_counts(scene_row(&scene, "straddle"), 9, 0, 1, 0, 0);
    assert_counts(scene_row(&scene, "main"), 0, 0, 1, 0, 0);
    assert_int_equal(scene.profile->open_calls[0].age_ns, ROUNDS * TRAFFIC_ROUND_NS - 1);
    assert_int_equal(scene.profile->skipped.count, 1);
    assert_int_equal(scene_count_warnings(&scene, ""), 1);
}

static void a_long_window_holds_everything(void **state)
{
    TAPE(tape);
    TAPE(early);
    struct window *window = window_new(3600 * NS_PER_S, PLENTY);

    (void)state;
    traffic_play(window_sink(window), 1, ROUNDS);
    window_write(window, early.writer);
    window_write(window, tape.writer);
    window_free(window);

    RESULT(scene, tape);
    assert_counts(scene_row(&scene, "request"), 12 * ROUNDS, 0, 0, 0, 0);
    assert_counts(scene_row(&scene, "straddle"), ROUNDS - 1, 0, 1, 0, 0);
    assert_counts(scene_row(&scene, "main"), 0, 0, 1, 0, 0);
}

static void a_full_window_says_so(void **state)
{
    TAPE(tape);
    struct window *window = window_new(20 * TRAFFIC_ROUND_NS, 5000);

    (void)state;
    traffic_play(window_sink(window), 1, ROUNDS);
    window_write(window, tape.writer);
    window_free(window);

    RESULT(scene, tape);
    assert_in_range(tape.size, 1, 7000);
    assert_int_equal(scene_count_warnings(&scene, "--last-memory"), 1);
}

static void both_together(void **state)
{
    TAPE(tape);
    struct window *window = window_new(9 * TRAFFIC_ROUND_NS, PLENTY);
    struct slow_filter *filter = slower_than(NS_PER_MS, PLENTY, window_sink(window));

    (void)state;
    traffic_play(slow_filter_sink(filter), 1, ROUNDS);
    window_write(window, tape.writer);
    slow_filter_free(filter);
    window_free(window);

    RESULT(scene, tape);
    assert_counts(scene_row(&scene, "request"), 3, 0, 0, 0, 0);
    assert_counts(scene_row(&scene, "main"), 0, 0, 1, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_slow_calls_whole_and_no_others),
        cmocka_unit_test(a_hang_is_written_while_it_lasts),
        cmocka_unit_test(a_call_too_big_to_hold_is_kept_with_a_warning),
        cmocka_unit_test(an_idle_day_takes_little_room),
        cmocka_unit_test(the_window_holds_the_last_rounds),
        cmocka_unit_test(a_long_window_holds_everything),
        cmocka_unit_test(a_full_window_says_so),
        cmocka_unit_test(both_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
