#include "cli/files/outfile.h"
#include "cli/request.h"
#include "output/prometheus/http_server.h"
#include "tests/unit/profile/scene.h"

#include "base/clock.h"

#include <inttypes.h>
#include <string.h>

static void quantities_as_people_type_them(void **state)
{
    static const struct {
        enum quantity quantity;
        const char *text;
        uint64_t wanted;
    } cases[] = {
        {QUANTITY_DURATION, "10s", 10 * NS_PER_S},
        {QUANTITY_DURATION, " 10 S ", 10 * NS_PER_S},
        {QUANTITY_DURATION, ".5ms", 500000},
        {QUANTITY_DURATION, "3µs", 3000},
        {QUANTITY_DURATION, "1m30s", 90 * NS_PER_S},
        {QUANTITY_DURATION, "2 minutes", 120 * NS_PER_S},
        {QUANTITY_DURATION, "0", 0},
        {QUANTITY_SECONDS, "0.1", 100 * NS_PER_MS},
        {QUANTITY_SIZE, "1.5MB", 3 << 19},
        {QUANTITY_SIZE, "4 kib", 4096},
        {QUANTITY_RATE, "4kHz", 4000},
        {QUANTITY_COUNT, "20", 20},
    };
    struct error err;
    uint64_t value;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_int_equal(units_parse(cases[i].quantity, cases[i].text, &value, &err), 0);
        assert_int_equal(value, cases[i].wanted);
    }
}

static void bad_quantities_are_quoted_back(void **state)
{
    static const char *const texts[] = {"",    "5",     "-1s",  "s",    "1.2.3s", "1m30",
                                        "nan", "0x10s", "1e3s", "1,5s", "5 s s",  "999999999d"};
    struct error err;
    uint64_t value;
    double share;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        assert_true(units_parse(QUANTITY_DURATION, texts[i], &value, &err) < 0);
        assert_non_null(strstr(err.text, texts[i]));
    }
    assert_true(units_parse(QUANTITY_COUNT, "1.5", &value, &err) < 0);
    assert_true(units_parse_percent("0.05", &share, &err) < 0);
    assert_int_equal(units_parse_percent("0.5 %", &share, &err), 0);
    assert_float_equal(share, 0.005, 1e-9);
}

static void any_duration_reads_back_exactly(void **state)
{
    uint64_t seed = 1, value;
    struct error err;

    (void)state;
    for (int i = 0; i < 2000; i++) {
        uint64_t ns = scene_random(&seed, 1000000) * NS_PER_S + scene_random(&seed, NS_PER_S);
        AUTO_FREE char *text =
            mem_printf("%" PRIu64 ".%09" PRIu64 "s", ns / NS_PER_S, ns % NS_PER_S);

        assert_int_equal(units_parse(QUANTITY_DURATION, text, &value, &err), 0);
        assert_int_equal(value, ns);
    }
}

struct settings {
    int before; /* so that the groups have an offset */
    struct trace_request trace;
};

static const struct command command = {
    .name = "try",
    .groups = (const struct option_group[]){TRACE_GROUPS(struct settings, trace), {0}}};

static void parse(struct settings *settings, char **argv, int argc)
{
    AUTO(options_free) struct arguments arguments = {0};

    assert_int_equal(options_parse(&command, argc, argv, settings, &arguments), OPTIONS_PARSED);
    assert_int_equal(request_finish(&settings->trace, &command, &arguments), OPTIONS_PARSED);
}

static void values_may_span_words(void **state)
{
    char *argv[] = {"try",
                    "-p",
                    "1,2",
                    "3\n2",
                    "-d",
                    "10",
                    "s",
                    "-p4",
                    "--buffer=2",
                    "MB",
                    "-e",
                    "a,b",
                    "-ec",
                    "--markers",
                    "TRAP",
                    "--max-overhead",
                    "5",
                    "%",
                    "--returns=fast",
                    NULL};
    struct settings settings = {0};
    const struct session_options *session = &settings.trace.session;

    (void)state;
    parse(&settings, argv, ARRAY_LEN(argv) - 1);
    assert_int_equal(session->pid_count, 4);
    assert_memory_equal(session->pids, ((pid_t[]){1, 2, 3, 4}), 4 * sizeof(pid_t));
    assert_int_equal(settings.trace.duration_ns, 10 * NS_PER_S);
    assert_int_equal(session->buffer_bytes, 2 << 20);
    assert_string_equal(session->counters, "a,b,c");
    assert_int_equal(session->markers, MARKERS_TRAP);
    assert_float_equal(session->max_overhead, 0.05, 1e-9);
    assert_true(session->fast_returns);
    request_free(&settings.trace);
}

static void a_commands_options_are_its_own(void **state)
{
    char *argv[] = {"try", "-f", "a*", "--", "app", "--help", "--", "it's", NULL};
    struct settings settings = {0};

    (void)state;
    parse(&settings, argv, ARRAY_LEN(argv) - 1);
    assert_ptr_equal(settings.trace.session.command, argv + 4);
    assert_string_equal(settings.trace.session.command_line,
                        "scopetop try -f 'a*' -- app --help -- 'it'\\''s'");
    request_free(&settings.trace);
}

static void no_command_has_an_option_twice(void **state)
{
    (void)state;
    for (size_t i = 0; commands[i]; i++) {
        VEC(const struct option_spec *) seen = {0};

        for (const struct option_group *group = commands[i]->groups; group->options; group++) {
            for (const struct option_spec *spec = group->options; spec->name; spec++) {
                vec_each (other, &seen) {
                    assert_string_not_equal((*other)->name, spec->name);
                    assert_true(!spec->letter || (*other)->letter != spec->letter);
                }
                assert_int_not_equal(spec->letter, 'h');
                vec_push(&seen, spec);
            }
        }
        vec_free(&seen);
    }
}

static void an_address_is_loopback_unless_given(void **state)
{
    static const char *const good[][3] = {
        {"9100", "127.0.0.1", "9100"}, {":0", "127.0.0.1", "0"}, {"0.0.0.0:80", "0.0.0.0", "80"},
        {"[::1]:9", "::1", "9"},       {"[::1]", "::1", "9747"}, {"localhost", "localhost", "9747"},
    };
    static const char *const bad[] = {"",       ":",   "::1",     "[::1",
                                      "[::1]x", "a:b", "a:65536", "http://a:1"};
    struct listen_address address;
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        assert_int_equal(http_server_parse_address(good[i][0], &address, &err), 0);
        assert_string_equal(address.host, good[i][1]);
        assert_string_equal(address.port, good[i][2]);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_true(http_server_parse_address(bad[i], &address, &err) < 0);
}

static void a_file_is_untouched_until_it_is_begun(void **state)
{
    char path[] = "/tmp/scopetop-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    struct outfile out;
    struct error err;

    (void)state;
    assert_int_equal(write(fd, "earlier", 7), 7);
    assert_int_equal(outfile_open(&out, path, &err), 0);
    assert_true(outfile_is(&out, path));
    outfile_free(&out);
    assert_int_equal(lseek(fd, 0, SEEK_END), 7);

    assert_int_equal(outfile_open(&out, path, &err), 0);
    assert_int_equal(outfile_begin(&out, &err), 0);
    fputs("new", out.file);
    assert_int_equal(outfile_close(&out, &err), 0);
    assert_int_equal(lseek(fd, 0, SEEK_END), 3);

    assert_int_equal(unlink(path), 0);
    assert_int_equal(outfile_open(&out, path, &err), 0);
    outfile_free(&out);
    assert_int_equal(access(path, F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_as_people_type_them),
        cmocka_unit_test(bad_quantities_are_quoted_back),
        cmocka_unit_test(any_duration_reads_back_exactly),
        cmocka_unit_test(values_may_span_words),
        cmocka_unit_test(a_commands_options_are_its_own),
        cmocka_unit_test(no_command_has_an_option_twice),
        cmocka_unit_test(an_address_is_loopback_unless_given),
        cmocka_unit_test(a_file_is_untouched_until_it_is_begun),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
