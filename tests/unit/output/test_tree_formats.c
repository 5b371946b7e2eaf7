/* The formats that are drawn from a finished profile: folded, pprof and html. */
#include "tests/unit/profile/scene.h"

#include "output/tree/folded.h"
#include "output/tree/html.h"
#include "output/tree/pprof.h"
#include "pprof.pb-c.h"

#include <jansson.h>
#include <string.h>
#include <zlib.h>

#define HOSTILE "a;b\"\\\x1b\xff\n</script><!-- 7"
#define CLEANED "a;b\"\\\\x1b\\xff\\x0a</script><!-- 7"

static char *written(void (*write)(FILE *, const struct profile *, const struct view *),
                     const struct scene *scene, size_t *size)
{
    AUTO_FREE char *text = NULL;
    FILE *out = open_memstream(&text, size);

    write(out, scene->profile, &(struct view){0});
    fclose(out);
    return mem_copy(text, *size + 1);
}

/* A root that never ends, around two scopes of one name and a hostile one. */
static struct scene example(enum profile_split split)
{
    const struct run_info run = {
        .target = HOSTILE, .counter_count = 1, .counters = {{"cycles", "no PMU"}}};
    struct scene s = scene_new(split, &run);
    uint32_t db = scene_describe(&s, (struct scope_info){.name = "read", .category = "db"});
    uint32_t net = scene_describe(&s, (struct scope_info){.name = "read", .category = "net"});

    scene_hit(&s, 0, ROLE_ENTER,
              scene_describe(&s, (struct scope_info){.name = "main", .category = "app"}), 900);
    scene_hit(&s, 10, ROLE_ENTER, db, 800);
    scene_call(&s, 20, 50, scene_scope(&s, SCOPE_FUNCTION, HOSTILE), 700);
    scene_hit(&s, 110, ROLE_LEAVE, db, 800);
    scene_call(&s, 120, 125, net, 800);
    scene_mark(&s, EVENT_STOP, 200);
    return s;
}

static void folded_has_a_line_of_self_time_for_each_path(void **state)
{
    (void)state;
    AUTO(scene_free) struct scene whole = example(SPLIT_NONE), split = example(SPLIT_THREAD);
    size_t size;
    AUTO_FREE char *text = written(folded_write, &whole, &size);
    AUTO_FREE char *by_thread = written(folded_write, &split, &size);

    assert_string_equal(text, "main;db:read 70\n"
                              "main;db:read;a:b\"\\\\x1b\\xff\\x0a</script><!--_7 30\n"
                              "main;net:read 5\n");
    assert_non_null(strstr(by_thread, "\nworker (101);main;net:read 5\n"));
}

static void pprof_leaves_out_what_was_not_measured(void **state)
{
    (void)state;
    AUTO(scene_free) struct scene s = example(SPLIT_THREAD);
    size_t size;
    AUTO_FREE char *packed = written(pprof_write, &s, &size);
    uint8_t plain[4096];
    z_stream gzip = {.next_in = (uint8_t *)packed,
                     .avail_in = size,
                     .next_out = plain,
                     .avail_out = sizeof plain};

    assert_int_equal(inflateInit2(&gzip, 15 + 16), Z_OK);
    assert_int_equal(inflate(&gzip, Z_FINISH), Z_STREAM_END);
    inflateEnd(&gzip);

    Pprof__Profile *read = pprof__profile__unpack(NULL, gzip.total_out, plain);
    assert_int_equal(read->n_sample_types, 5);
    assert_string_equal(read->strings[read->comments[0]], "cycles was not measured");
    assert_string_equal(read->strings[read->default_sample_type], "wall");
    assert_int_equal(read->n_samples, 3);

    const Pprof__Sample *sample = read->samples[1];
    assert_int_equal(sample->n_location_ids, 3);
    assert_int_equal(sample->values[1], 30);
    assert_string_equal(read->strings[read->functions[sample->location_ids[0] - 1]->name], CLEANED);
    assert_string_equal(read->strings[sample->labels[0]->text], "worker (101)");
    pprof__profile__free_unpacked(read, NULL);
}

static void html_keeps_a_name_inside_its_data(void **state)
{
    (void)state;
    AUTO(scene_free) struct scene s = example(SPLIT_NONE);
    size_t size;
    AUTO_FREE char *page = written(html_write, &s, &size);
    const char *data = strchr(strstr(page, "id=\"data\""), '{'), *title;
    json_auto_t *parsed = json_loadb(data, strcspn(data, "<"), 0, NULL);

    assert_int_equal(json_unpack(parsed, "{s[{} {} {} {ss}]}", "rows", "title", &title), 0);
    assert_string_equal(title, CLEANED);
    assert_null(strstr(page, "<!--"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_has_a_line_of_self_time_for_each_path),
        cmocka_unit_test(pprof_leaves_out_what_was_not_measured),
        cmocka_unit_test(html_keeps_a_name_inside_its_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
