/* Containers and text. */
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "stream/scope.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void the_map_agrees_with_an_array(void **state)
{
    static char present[512];
    struct map map = {0};
    unsigned seed = 1;
    size_t count = 0;

    (void)state;
    for (int step = 0; step < 100000; step++) {
        size_t key = (size_t)rand_r(&seed) % sizeof present;

        assert_ptr_equal(map_get(&map, key / 8, key % 8), present[key] ? &present[key] : NULL);
        count -= present[key];
        present[key] = (char)(rand_r(&seed) % 2);
        count += present[key];
        if (present[key])
            map_put(&map, key / 8, key % 8, &present[key]);
        else
            map_remove(&map, key / 8, key % 8);
        assert_int_equal(map.count, count);
    }
    map_each (entry, &map)
        count--;
    assert_int_equal(count, 0);
    map_free(&map);
}

static void text_from_a_target_is_made_inert(void **state)
{
    static const char *const cases[][2] = {
        {"größe \"a\\b\"", "größe \"a\\b\""},
        {"\033[2J\n", "\\x1b[2J\\x0a"},
        {"a\xff", "a\\xff"},
        {"cut \xe2\x82", "cut \\xe2\\x82"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *clean = text_clean(cases[i][0]);

        assert_string_equal(clean, cases[i][1]);
    }
}

static void durations_have_three_digits(void **state)
{
    static const struct {
        double ns;
        const char *text;
    } cases[] = {{0, "0 ns"},        {999, "999 ns"},  {999.6, "1.00 µs"}, {9996, "10.0 µs"},
                 {123456, "123 µs"}, {4e7, "40.0 ms"}, {7.2e12, "7200 s"}};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct short_text text = text_duration(cases[i].ns);

        assert_string_equal(text.text, cases[i].text);
    }
    struct short_text count = text_count(UINT64_MAX);
    assert_string_equal(count.text, "18,446,744,073,709,551,615");
}

static void a_copied_scope_needs_nothing_of_the_first(void **state)
{
    char name[] = "query";
    uint64_t tails[] = {4, 5};
    AUTO_FREE struct scope_info *copy = scope_info_copy(&(struct scope_info){
        .name = name, .arg_count = 1, .arg_names = {name}, .tail_codes = tails, .tail_count = 2});

    (void)state;
    name[0] = 'x';
    tails[1] = 0;
    assert_string_equal(copy->name, "query");
    assert_string_equal(copy->arg_names[0], "query");
    assert_null(copy->category);
    assert_int_equal(copy->tail_codes[1], 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_map_agrees_with_an_array),
        cmocka_unit_test(text_from_a_target_is_made_inert),
        cmocka_unit_test(durations_have_three_digits),
        cmocka_unit_test(a_copied_scope_needs_nothing_of_the_first),
    };

    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
