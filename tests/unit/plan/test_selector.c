#include "bpf/probe.h"
#include "plan/selector.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct selector *add(struct selection *selection, enum selector_kind kind, const char *text)
{
    struct error err;

    if (selection_add(selection, kind, text, &err) < 0)
        fail_msg("%s", err.text);
    return vec_last(&selection->selectors);
}

static void assert_says(int status, const struct error *err, const char *words)
{
    assert_true(status < 0);
    if (!strstr(err->text, words))
        fail_msg("'%s' lacks '%s'", err->text, words);
}

static void file_is_told_from_a_names_own_colons(void **state)
{
    static const char *const cases[][3] = {
        {"malloc", "", "malloc"},
        {"libc:malloc", "libc", "malloc"},
        {"app::Worker::run", "", "app::Worker::run"},
        {"/opt/a b/c:d:app::run*", "/opt/a b/c:d", "app::run*"},
        {"server:Map::operator[]", "server", "Map::operator[]"},
        {"name[abi:cxx11]", "", "name[abi:cxx11]"},
        {"f::{shim:vtable#0}", "", "f::{shim:vtable#0}"},
        {"get[[:upper:]]*", "", "get[[:upper:]]*"},
        {"main.(*T).M", "", "main.(*T).M"},
        {"type:.eq.main.T", "", "type:.eq.main.T"},
        {" libc : read ", "libc", "read"},
    };
    AUTO(selection_free) struct selection selection = {0};

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct selector *selector = add(&selection, SELECT_FUNCTIONS, cases[i][0]);

        assert_string_equal(selector->file ? selector->file : "", cases[i][1]);
        assert_string_equal(selector->pattern, cases[i][2]);
    }
}

static void spans_have_points_and_keys(void **state)
{
    AUTO(selection_free) struct selection selection = {0};
    const struct selector *span =
        add(&selection, SELECT_SPAN,
            "r = open[retval] .. p:done[ int(arg1) ] | ../a.so:T::operator||%return[retval]");
    const struct span_point *points = span->points.items;

    (void)state;
    assert_string_equal(span->pattern, "r");
    assert_int_equal(span->points.count, 3);
    assert_true(points[0].at_return && !points[0].ends && !points[0].prefix);
    assert_string_equal(points[1].prefix, "p");
    assert_string_equal(points[1].name, "done");
    assert_true(points[1].ends && points[1].key.value.index == 1 && points[1].key.size == 4);
    assert_string_equal(points[2].prefix, "../a.so");
    assert_string_equal(points[2].name, "T::operator||");

    points = add(&selection, SELECT_SPAN, "g=main.F[...]..main.F[...]%return")->points.items;
    assert_string_equal(points[0].name, "main.F[...]");
    assert_true(points[1].at_return && !points[1].key.text);
}

static void bad_selectors_are_explained(void **state)
{
    static const struct {
        enum selector_kind kind;
        const char *text, *words;
    } cases[] = {
        {SELECT_FUNCTIONS, "", "lacks a name"},
        {SELECT_FUNCTIONS, "libc:", "lacks a name"},
        {SELECT_MARKERS, "db:", "CATEGORY:NAME"},
        {SELECT_USDT, "query", "PROVIDER:NAME"},
        {SELECT_ENABLE, ":line", "PROVIDER:NAME"},
        {SELECT_SPAN, "a..b", "NAME=POINT..POINT"},
        {SELECT_SPAN, "=a..b", "no name"},
        {SELECT_SPAN, "n=a..", "a point is"},
        {SELECT_SPAN, "n=a[arg0]..b", "every point a key"},
        {SELECT_SPAN, "n=a[arg99]..b[arg0]", "a key is"},
        {SELECT_SPAN, "n=a[arg0]..b%return[arg0]", "[retval]"},
        {SELECT_SPAN, "n=a[str(arg0)]..b[arg0]", "not text"},
        {SELECT_SPAN, "n=a..a%ret", "only %return"},
        {SELECT_SPAN, "n=a..b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q", "16 points"},
        {SELECT_SPAN, "taken=c..d", "two spans"},
    };
    AUTO(selection_free) struct selection selection = {0};
    struct error err;

    (void)state;
    add(&selection, SELECT_SPAN, "taken=a..b");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_says(selection_add(&selection, cases[i].kind, cases[i].text, &err), &err,
                    cases[i].words);
    assert_int_equal(selection.selectors.count, 1);
}

static void arguments_attach_to_the_last_selector(void **state)
{
    AUTO(selection_free) struct selection selection = {0};
    struct error err;

    (void)state;
    assert_says(selection_add_arg(&selection, "arg0", true, &err), &err, "before it");
    const struct selector *selector = add(&selection, SELECT_FUNCTIONS, "f");
    assert_int_equal(selection_add_arg(&selection, "STR( arg1, arg2 )", false, &err), 0);
    assert_int_equal(selection_add_arg(&selection, "sql(arg3)", true, &err), 0);
    assert_int_equal(selector->args.items[0].format, OPERAND_SIZED_STRING);
    assert_int_equal(selector->args.items[0].length.index, 2);
    assert_true(selector->group_arg == 2 && selector->args.items[1].sql);

    assert_says(selection_add_arg(&selection, "arg0", true, &err), &err, "already has a --by");
    assert_says(selection_add_arg(&selection, "two words", false, &err), &err, "arg0 to arg15");
    assert_says(selection_add_arg(&selection, "int(arg0,arg1)", false, &err), &err, "understood");
    assert_int_equal(selection_add_arg(&selection, "str(arg4,arg5)", false, &err), 0);
    assert_says(selection_add_arg(&selection, "str(arg6,arg7)", false, &err), &err, "at most 6");
    assert_int_equal(selector->args.count, 3);

    selector = add(&selection, SELECT_MARKERS, "db:*");
    assert_int_equal(selection_add_arg(&selection, "sql(query text)", true, &err), 0);
    assert_string_equal(selector->args.items[0].value.name, "query text");
}

static void markers_are_on_unless_something_else_is_chosen(void **state)
{
    AUTO(selection_free) struct selection selection = {0};

    (void)state;
    assert_true(selection_has_markers(&selection));
    add(&selection, SELECT_ENABLE, "a:b");
    assert_true(selection_has_markers(&selection));
    add(&selection, SELECT_FUNCTIONS, "f");
    assert_false(selection_has_markers(&selection));
    add(&selection, SELECT_MARKERS, "*");
    assert_true(selection_has_markers(&selection));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(file_is_told_from_a_names_own_colons),
        cmocka_unit_test(spans_have_points_and_keys),
        cmocka_unit_test(bad_selectors_are_explained),
        cmocka_unit_test(arguments_attach_to_the_last_selector),
        cmocka_unit_test(markers_are_on_unless_something_else_is_chosen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
