#include "elf/binary.h"
#include "elf/demangle.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void symbols_become_known_names(void **state)
{
    static const char *const cases[][2] = {
        {"parse", "parse"},
        {"parse.isra.0", "parse"},
        {"parse.constprop.0.isra.0", "parse"},
        {"parse.llvm.1234567", "parse"},
        {"parse.lto_priv.0", "parse"},
        {"main._omp_fn.0", "main._omp_fn"},
        {"_Zbroken", "_Zbroken"},
        {"_ZNK3app6Worker3runEi.cold", "app::Worker::run"},
        {"_Z5twiceIiET_S0_", "twice<int>"},
        {"_ZN3app4nameB5cxx11Ev", "app::name"},
        {"_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"},
        {"_ZN4shop4cart5total17h0123456789abcdefE.llvm.77", "shop::cart::total"},
        {"_ZN40_$LT$T$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE",
         "<T as core::clone::Clone>::clone"},
        {"_RNvNtCs1234_4shop4cart5total", "shop::cart::total"},
        {"_RNvMCs1234_4shopNtCs1234_4shop4Cart5total", "shop::Cart::total"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *name = name_demangle(cases[i][0], false);

        assert_string_equal(name, cases[i][1]);
    }
    AUTO_FREE char *full = name_demangle("_ZNK3app6Worker3runEi.isra.0", true);
    assert_string_equal(full, "app::Worker::run(int) const");
    assert_int_equal(name_clone_flags("f.part.0.cold"), FUNCTION_PART | FUNCTION_COLD);
    assert_int_equal(name_clone_flags("f.isra.0") | name_clone_flags("pkg.partition"), 0);
}

static void a_long_name_is_demangled_and_a_bomb_is_not(void **state)
{
    char symbol[8192];
    char *at = symbol + sprintf(symbol, "_Z6000");

    (void)state;
    memcpy((char *)memset(at, 'x', 6000) + 6000, "v", 2);
    AUTO_FREE char *name = name_demangle(symbol, false);
    assert_int_equal(strlen(name), 6000);

    /* Each parameter is a pair of the one before: 2^34 letters. */
    at = symbol + sprintf(symbol, "_Z1f1PIiiE");
    for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUVWX"; *id; id++)
        at += sprintf(at, "S_IS%c_S%c_E", *id, *id);
    AUTO_FREE char *bomb = name_demangle(symbol, true);
    assert_string_equal(bomb, symbol);
}

static void templates_are_dropped_but_operators_stay(void **state)
{
    static const char *const cases[][2] = {
        {"Box<std::pair<int, int> >::get<char>", "Box::get"},
        {"Box<int>::operator<<", "Box::operator<<"},
        {"Box<int>::operator->", "Box::operator->"},
        {"shop::apply::<fn(u8) -> u8>::inner", "shop::apply::inner"},
        {"<Vec<T> as Drop>::drop", "<Vec as Drop>::drop"},
        {"cut<int", "cut"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *name = mem_strdup(cases[i][0]);

        assert_true(name_drop_templates(name));
        assert_string_equal(name, cases[i][1]);
    }
}

static void escapes_are_decoded(void **state)
{
    static const char *const rust[][2] = {
        {"_ZN4shop14gr$uf6$$udf$en17h0123456789abcdefE", "shop::größen"},
        {"_ZN4shop23$u4ef7$$LT$a..b$GT$$C$x17h0123456789abcdefE", "shop::价<a::b>,x"},
        {"_ZN4shop9a$u1f600$17h0123456789abcdefE", "shop::a😀"},
        {"_ZN4shop13a$u9f$$ud800$17h0123456789abcdefE", "shop::a$u9f$$ud800$"},
    };
    static const char *const go[][3] = {
        {"gopkg.in/yaml%2ev3.(*T).Load", "gopkg.in/yaml.v3.(*T).Load",
         "gopkg.in/yaml.v3.(*T).Load"},
        {"caf%c3%a9.F[...]", "café.F[...]", "café.F"},
        {"a%00%2.(*Box[map[int]int]).Get", "a%00%2.(*Box[map[int]int]).Get", "a%00%2.(*Box).Get"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(rust); i++) {
        AUTO_FREE char *name = name_demangle(rust[i][0], false);

        assert_string_equal(name, rust[i][1]);
    }
    for (size_t i = 0; i < ARRAY_LEN(go); i++) {
        AUTO_FREE char *name = name_of_go(go[i][0]);

        assert_string_equal(name, go[i][1]);
        name_drop_go_generics(name);
        assert_string_equal(name, go[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_become_known_names),
        cmocka_unit_test(a_long_name_is_demangled_and_a_bomb_is_not),
        cmocka_unit_test(templates_are_dropped_but_operators_stay),
        cmocka_unit_test(escapes_are_decoded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
