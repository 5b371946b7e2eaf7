#include "cli/presets/shelf.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void the_forms_that_people_save_are_read(void **state)
{
    static const char text[] = "\xef\xbb\xbf# mine\r\n\r\n  Description\t=  A shop \r\n"
                               "function = 'get*'  # all of them\r\nBY=str(arg0)\r\n"
                               "span = s=open..close";
    AUTO(preset_free) struct preset preset = {0};
    struct error err;

    (void)state;
    assert_int_equal(preset_parse(text, strlen(text), "f", &preset, &err), 0);
    assert_string_equal(preset.description, "A shop");
    assert_int_equal(preset.selection.selectors.count, 2);
    assert_string_equal(preset.selection.selectors.items[0].pattern, "get*");
    assert_string_equal(preset.selection.selectors.items[0].args.items[0].text, "str(arg0)");
    assert_string_equal(preset.selection.selectors.items[1].text, "s=open..close");
}

static void a_fault_names_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"function = a\nfunction b\n", "f:2: 'function b' is not"},
        {"\n\nusdt =\n", "f:3: usdt has no value"},
        {"by = arg0\n", "f:1: "},
        {"function = a\nspan = nonsense\n", "f:2: "},
        {"library = a\nlibrary = b\n", "f:2: library is given twice"},
        {"function = a\rfunction = b\r", "f:1: this is not a line"},
        {"symbol = a\n", "f:1: the preset selects nothing"},
        {"", "f:1: the preset selects nothing"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(preset_free) struct preset preset = {0};
        struct error err;

        assert_true(preset_parse(cases[i][0], strlen(cases[i][0]), "f", &preset, &err) < 0);
        assert_memory_equal(err.text, cases[i][1], strlen(cases[i][1]));
    }
}

static void every_built_in_preset_can_be_recognised(void **state)
{
    static const char *const names[] = {"postgres", "Redis", "nginx", "mariadb", "python", "JVM"};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO(preset_free) struct preset preset = {0};
        struct error err;

        assert_int_equal(shelf_find(names[i], &preset, &err), 0);
        assert_non_null(preset.description);
        assert_true(preset.symbols.count > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_forms_that_people_save_are_read),
        cmocka_unit_test(a_fault_names_its_line),
        cmocka_unit_test(every_built_in_preset_can_be_recognised),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
