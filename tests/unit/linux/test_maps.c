/* /proc/PID/maps. */
#include "linux/maps.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/sysmacros.h>

#include <cmocka.h>

static void only_code_of_files_is_kept(void **state)
{
    static const char text[] =
        "00400000-00401000 r--p 00000000 fe:01 77    /opt/my app/server (deleted)\n"
        "00401000-00405000 r-xp 00001000 fe:01 77    /opt/my app/server (deleted)\n"
        "7f0000000000-7f0000001000 rwxp 00000000 00:00 0 \n"
        "7ffc00000000-7ffc00002000 r-xp 00000000 00:00 0    [vdso]\n"
        "nonsense\n"
        "7f1000000000-7f1000001000 r-xp 00002000 103:1a 9    /lib/cut";
    struct maps maps = {0};

    (void)state;
    maps_parse(text, strlen(text), &maps);
    assert_int_equal(maps.mappings.count, 2);
    assert_string_equal(maps_find_address(&maps, 0x404fff)->path, "/opt/my app/server");
    assert_null(maps_find_address(&maps, 0x405000));
    assert_string_equal(vec_last(&maps.special)->path, "[vdso]");
    assert_string_equal(maps_find_file(&maps, makedev(0x103, 0x1a), 9)->path, "/lib/cut");
    assert_int_equal(maps_address_of(&maps, makedev(0xfe, 1), 77, 0x1234), 0x401234);
    assert_int_equal(maps_address_of(&maps, makedev(0xfe, 1), 77, 0x234), 0);
    maps_free(&maps);
}

static void a_process_finds_its_own_code(void **state)
{
    struct maps maps = {0};
    struct error err;

    (void)state;
    assert_int_equal(maps_read(getpid(), &maps, &err), 0);
    assert_non_null(strstr(maps_find_address(&maps, (uintptr_t)maps_read)->path, "test_maps"));
    maps_free(&maps);
    assert_int_equal(maps_read(INT32_MAX, &maps, &err), -ESRCH);
    assert_non_null(strstr(err.text, "no such process"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_code_of_files_is_kept),
        cmocka_unit_test(a_process_finds_its_own_code),
    };

    return cmocka_run_group_tests_name("maps", tests, NULL, NULL);
}
