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
    assert_int_equal(near.distance, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_find_their_name),
        cmocka_unit_test(the_longest_name_is_compared_and_a_longer_is_not),
    };

    return cmocka_run_group_tests_name("near", tests, NULL, NULL);
}
