#include "base/mem.h"
#include "pair/pair.h"
#include "profile/profile.h"
#include "recording/recording.h"
#include "recording/writer.h"
#include "stream/diagnostic.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void names_are_distinct_and_plain(void **state)
{
    (void)state;
    for (enum diagnostic code = DIAG_NONE + 1; code < DIAG_COUNT; code++) {
        const char *name = diagnostic_name(code);

        assert_int_equal(diagnostic_find(name), code);
        assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-"), strlen(name));
    }
    assert_null(diagnostic_name(DIAG_NONE));
    assert_int_equal(diagnostic_find("from-a-later-release"), DIAG_NONE);
}

static void the_manual_lists_each_code_once(void **state)
{
    AUTO_FCLOSE FILE *manual = fopen("docs/warnings.md", "r");
    int listed[DIAG_COUNT] = {0};
    char line[1024], name[64];

    (void)state;
    assert_non_null(manual);
    while (fgets(line, sizeof line, manual))
        if (sscanf(line, "| `%63[^`]", name) == 1 && ++listed[diagnostic_find(name)] &&
            !diagnostic_find(name))
            fail_msg("docs/warnings.md has '%s', which is no code", name);
    for (enum diagnostic code = DIAG_NONE + 1; code < DIAG_COUNT; code++)
        if (listed[code] != 1)
            fail_msg("docs/warnings.md has '%s' %d times", diagnostic_name(code), listed[code]);
}

static void a_text_is_new_only_once(void **state)
{
    struct diagnostic_set set = {0};

    (void)state;
    assert_true(diagnostic_set_add(&set, "a\x1b"));
    assert_true(diagnostic_set_add(&set, "b"));
    assert_false(diagnostic_set_add(&set, "a\x1b"));
    assert_false(diagnostic_set_add(&set, "a\\x1b"));
    diagnostic_set_free(&set);
}

static void codes_pass_through_a_recording_to_the_profile(void **state)
{
    const struct event events[] = {
        {.type = EVENT_START, .run = &(struct run_info){0}},
        {.type = EVENT_WARNING, .code = DIAG_PICKED_UP_LATE, .text = "late"},
        {.type = EVENT_WARNING, .text = "without a code"},
        {.type = EVENT_SKIPPED, .code = DIAG_NO_SIZE, .skipped = {"hash", "no size"}},
        {.type = EVENT_STOP},
    };
    FILE *file = tmpfile();
    struct recording_writer *writer = recording_writer_new(fileno(file), "codes");
    struct event_sink sink = recording_writer_sink(writer);
    struct profile *profile = profile_new(SPLIT_NONE);
    struct pairer *pairer = pair_new(profile_observer(profile));
    struct recording *recording;
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(events); i++)
        event_put(&sink, &events[i]);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    assert_int_equal(recording_open_stream(file, "codes", &recording, &err), 0);
    while (recording_step(recording, pair_sink(pairer)))
        continue;
    assert_int_equal(profile->warning_codes.count, 2);
    assert_int_equal(profile->warning_codes.items[0], DIAG_PICKED_UP_LATE);
    assert_int_equal(profile->warning_codes.items[1], DIAG_NONE);
    assert_int_equal(profile->skipped.items[0].code, DIAG_NO_SIZE);
    recording_close(recording);
    recording_writer_free(writer);
    pair_free(pairer);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_distinct_and_plain),
        cmocka_unit_test(the_manual_lists_each_code_once),
        cmocka_unit_test(a_text_is_new_only_once),
        cmocka_unit_test(codes_pass_through_a_recording_to_the_profile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
