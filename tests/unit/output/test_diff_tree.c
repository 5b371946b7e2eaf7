/* Comparing the stacks of two runs. */
#include "tests/unit/profile/stack_scene.h"

#include "base/clock.h"
#include "output/diff/diff_tree_table.h"

#include <string.h>

#define MS NS_PER_MS

static void run(struct scene *scene, uint64_t samples, const char *functions)
{
    while (samples--)
        scene_run(scene, 1, MS, functions);
}

/* With single spaces for the padding. The caller frees it. */
static char *compared(const struct scene *before, const struct scene *after)
{
    struct diff diff = {.profiles = {before->profile, after->profile}, .noise = DIFF_DEFAULT_NOISE};
    AUTO(diff_tree_free) struct diff_tree tree = {0};
    char *text = NULL;
    size_t size, kept = 0;
    FILE *out = open_memstream(&text, &size);

    assert_true(diff_tree_build(&tree, &diff));
    diff_tree_write_table(out, &tree, false);
    fclose(out);
    for (size_t i = 0; i <= size; i++)
        if (text[i] != ' ' || text[i + 1] != ' ')
            text[kept++] = text[i];
    return text;
}

static void time_that_moves_shows_though_the_total_stays(void **state)
{
    SCENE(before);
    SCENE(after);

    (void)state;
    run(&before, 400, "main serve parse");
    run(&before, 100, "main serve old");
    run(&before, 100, "main log");
    run(&after, 200, "main serve parse");
    run(&after, 290, "main serve new");
    run(&after, 110, "main log");

    AUTO_FREE char *text = compared(&before, &after);
    assert_string_equal(text, "\nRunning (sampled) before after change\n"
                              "all threads 600 ms 600 ms\n"
                              " main > serve 500 ms 490 ms -2.0% noise\n"
                              " new 0 290 ms from 0 real\n"
                              " parse 400 ms 200 ms -50.0% real\n"
                              " old 100 ms 0 -100% real\n");
}

static void one_longer_wait_is_shown_but_untested(void **state)
{
    SCENE(before);
    SCENE(after);

    (void)state;
    scene_wait(&before, SCENE_PID, 0, 100 * MS, "fsync", "main commit", false);
    scene_wait(&after, SCENE_PID, 0, 300 * MS, "fsync", "main commit", false);

    AUTO_FREE char *text = compared(&before, &after);
    assert_non_null(strstr(text, " main > commit > [fsync] 100 ms 300 ms +200% untested\n"));
}

static void chance_alone_is_rarely_called_real(void **state)
{
    unsigned alarms = 0;

    (void)state;
    for (uint64_t round = 0, seed = 1; round < 40; round++) {
        SCENE(before);
        SCENE(after);

        for (int i = 0; i < 1000; i++) {
            AUTO_FREE char *stack = mem_printf("main f%u", (unsigned)scene_random(&seed, 10));

            run(i % 2 ? &before : &after, 1, stack);
        }
        AUTO_FREE char *text = compared(&before, &after);
        alarms += strstr(text, "real") != NULL;
    }
    assert_in_range(alarms, 0, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_that_moves_shows_though_the_total_stays),
        cmocka_unit_test(one_longer_wait_is_shown_but_untested),
        cmocka_unit_test(chance_alone_is_rarely_called_real),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
