#include "base/mem.h"
#include "base/near.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static const char *nearest(const char *wanted)
{
    static const char *const names[] = {"cs", "cycles", "cpu-cycles", "branches", "branch-misses"};
    struct near near = {.wanted = wanted};

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        near_offer(&near, names[i]);
    return near.best ? near.best : "nothing";
}

static void slips_find_their_name(void **state)
{
    (void)state;
    assert_string_equal(nearest("CYCLES"), "cycles");
    assert_string_equal(nearest("cylces"), "cycles");
    assert_string_equal(nearest("cpucycle"), "cpu-cycles");
    assert_string_equal(nearest("branch_miss"), "branch-misses");
    assert_string_equal(nearest("instructions"), "nothing");
    assert_string_equal(nearest(""), "nothing");
}

static void the_longest_name_is_compared_and_a_longer_is_not(void **state)
{
    char name[NEAR_MAX_NAME + 2] = "";
    struct near near = {.wanted = name};

    (void)state;
    memset(name, 'a', NEAR_MAX_NAME + 1);
    near_offer(&near, name);
    assert_null(near.best);
    name[NEAR_MAX_NAME] = '\0';
    near_offer(&near, name);
    assert_ptr_equal(near.best, name);
    assert_int_equal(near.nearest[0].distance, 0);
}

static void near_names_are_suggested(void **state)
{
    static const char *const names[] = {"getCommand", "getexCommand", "app::Worker::run",
                                        "main.serve", "setCommand",   "unrelated"};
    static const char *const cases[][2] = {
        {"getcomand", "did you mean 'getCommand', 'setCommand' or 'getexCommand'?"},
        {"run", "did you mean 'app::Worker::run'?"},
        {"serve", "did you mean 'main.serve'?"},
        {"worker", "did you mean 'app::Worker::run'?"},
        {"zebra", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct near near = {.wanted = cases[i][0]};

        for (size_t j = 0; j < 2 * ARRAY_LEN(names); j++)
            near_offer_qualified(&near, names[j % ARRAY_LEN(names)]);
        AUTO_FREE char *text = near_question(&near);
        assert_string_equal(text ? text : "", cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_find_their_name),
        cmocka_unit_test(the_longest_name_is_compared_and_a_longer_is_not),
        cmocka_unit_test(near_names_are_suggested),
    };

    return cmocka_run_group_tests_name("near", tests, NULL, NULL);
}
