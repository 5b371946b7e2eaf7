/* What version 2 of the format added, whole and through the filters. */
#include "profile/stacks/findings.h"
#include "recording/filter/replay_filter.h"
#include "recording/filter/slow.h"
#include "recording/filter/window.h"
#include "recording/format.h"
#include "recording/recording.h"
#include "tests/unit/recording/sampled_run.h"
#include "tests/unit/recording/tape.h"

#define ROUNDS 12
#define PLENTY (64U << 20)
#define SLOWEST "38.0 of 40.0 ms in futex under save > lock, woken by flusher in write_batch"
#define TAPE(name) AUTO(tape_free) struct tape name = tape_new()
#define RESULT(name, tape)                                                                         \
    AUTO(scene_free) struct scene name = tape_scene((tape).bytes, (tape).size)

static void assert_sampled_ms(const struct profile *profile, uint64_t cpu, uint64_t blocked,
                              uint64_t idle)
{
    struct sampled_times total = stacks_total(profile->stacks);

    assert_int_equal(total.ns[TIME_CPU], cpu * NS_PER_MS);
    assert_int_equal(total.ns[TIME_BLOCKED], blocked * NS_PER_MS);
    assert_int_equal(total.ns[TIME_IDLE], idle * NS_PER_MS);
}

static void assert_explains_the_slowest(const struct scene *scene)
{
    const struct row *save = scene_row(scene, "save");
    AUTO_FREE char *text = findings_explain_call(scene->profile, save, save->slowest);

    assert_string_equal(text, SLOWEST);
}

static void gives_back_every_field(void **state)
{
    AUTO(transcript_free) struct transcript expected = {0};
    AUTO(transcript_free) struct transcript found = {0};
    struct error err;
    TAPE(tape);

    (void)state;
    sampled_run_play(transcript_start(&expected), ROUNDS);
    sampled_run_play(tape.sink, ROUNDS);
    tape_finish(&tape);
    assert_int_equal(tape_play(tape.bytes, tape.size, transcript_start(&found), &err), 0);
    assert_string_equal(transcript_text(&found), transcript_text(&expected));
    assert_int_equal(recording_writer_size(tape.writer).samples, 3 * ROUNDS + ROUNDS / 3);
}

static void opens_the_sample_of_version_2(void **state)
{
    AUTO(transcript_free) struct transcript expected = {0};
    AUTO(transcript_free) struct transcript found = {0};
    struct error err;

    (void)state;
    sampled_run_play(transcript_start(&expected), SAMPLED_SAMPLE_ROUNDS);
    assert_int_equal(
        recording_replay("tests/samples/version-2.scopetop", transcript_start(&found), &err), 0);
    assert_string_equal(transcript_text(&found), transcript_text(&expected));
}

/* The first chunk has the first descriptions, the patching and the pause. */
static void later_chunks_need_nothing_from_the_first(void **state)
{
    AUTO(transcript_free) struct transcript found = {0};
    AUTO_FREE char *patched = mem_printf("\n %d 0 0 0 0 0\n", EVENT_SCOPE_PATCHED);
    AUTO_FREE char *paused = mem_printf("\n %d 0 0 0 0 1\n", EVENT_SCOPE_PAUSED);
    struct error err;
    TAPE(tape);

    (void)state;
    sampled_run_play(tape.sink, ROUNDS);
    tape_finish(&tape);
    tape.bytes[sizeof(struct recording_header)]++;
    RESULT(scene, tape);
    assert_explains_the_slowest(&scene);
    assert_int_equal(scene.profile->stacks->deadlocks.count, 1);

    assert_int_equal(tape_play(tape.bytes, tape.size, transcript_start(&found), &err), 0);
    assert_non_null(strstr(transcript_text(&found), patched));
    assert_non_null(strstr(transcript_text(&found), paused));
}

static void slower_than_keeps_only_the_stacks_of_slow_calls(void **state)
{
    TAPE(tape);
    struct slow_filter *filter =
        slow_filter_new((struct slow_options){10 * NS_PER_MS, 0, PLENTY}, tape.sink);

    (void)state;
    sampled_run_play(slow_filter_sink(filter), ROUNDS);
    slow_filter_free(filter);
    tape_finish(&tape);
    RESULT(scene, tape);
    assert_sampled_ms(scene.profile, 4 * 2, 4 * 38, 0);
    assert_explains_the_slowest(&scene);
}

static void a_window_has_its_own_stacks_and_no_older_time(void **state)
{
    TAPE(tape);
    struct window *window = window_new(4 * SAMPLED_ROUND_NS, PLENTY);

    (void)state;
    sampled_run_play(window_sink(window), ROUNDS);
    window_write(window, tape.writer);
    window_free(window);
    tape_finish(&tape);
    RESULT(scene, tape);
    assert_int_equal(scene_row(&scene, "save")->calls, 4);
    assert_sampled_ms(scene.profile, 4 * 3, 38, 400);
    assert_explains_the_slowest(&scene);
}

static void ignore(void *context, const struct event *event)
{
    (void)context, (void)event;
}

static void assert_filtered_ms(struct replay_selection selection, uint64_t cpu, uint64_t blocked,
                               uint64_t idle)
{
    struct profile *profile = profile_new(SPLIT_NONE);
    struct replay_filter *filter = replay_filter_new(&selection, profile_observer(profile),
                                                     (struct event_sink){.put = ignore});

    sampled_run_play(replay_filter_sink(filter, (struct replay_place){0}), ROUNDS);
    assert_sampled_ms(profile, cpu, blocked, idle);
    replay_filter_free(filter);
    profile_free(profile);
}

static void a_report_filters_stacks_too(void **state)
{
    const char *save = "save", *pool = "pool";

    (void)state;
    assert_filtered_ms((struct replay_selection){0}, 12 * 3, 4 * 38, 1200);
    assert_filtered_ms((struct replay_selection){.scopes = {&save, 1}}, 12 * 2, 4 * 38, 0);
    assert_filtered_ms((struct replay_selection){.threads = {&pool, 1}}, 0, 0, 1200);
    /* The range ends 18 ms into a wait. */
    assert_filtered_ms(
        (struct replay_selection){.from_ns = 150 * NS_PER_MS, .to_ns = 330 * NS_PER_MS}, 2 * 3, 18,
        180);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_back_every_field),
        cmocka_unit_test(opens_the_sample_of_version_2),
        cmocka_unit_test(later_chunks_need_nothing_from_the_first),
        cmocka_unit_test(slower_than_keeps_only_the_stacks_of_slow_calls),
        cmocka_unit_test(a_window_has_its_own_stacks_and_no_older_time),
        cmocka_unit_test(a_report_filters_stacks_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
