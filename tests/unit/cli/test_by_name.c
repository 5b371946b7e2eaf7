#include "cli/naming/by_name.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct process_entry entries[] = {
    {1, 0, 0, 0, "init", "/sbin/init", "/sbin/init"},
    {10, 1, 0, 0, "nginx", "/usr/sbin/nginx", "nginx: master process"},
    {11, 10, 0, 0, "sh", "/bin/dash", "sh -c nginx"},
    {12, 11, 0, 0, "nginx", "/usr/sbin/nginx", "nginx: worker process"},
    {20, 1, 0, 0, "redis-server", "/usr/bin/redis-check-rdb", "/usr/bin/redis-server *:6379"},
    {30, 1, 0, 0, "worker", "/opt/worker", "worker a"},
    {31, 1, 0, 0, "worker", "/opt/worker", "worker b"},
    {40, 1, 0, 0, "a-very-long-scr", "/bin/dash", "/bin/sh ./a-very-long-script.sh"},
};
static const struct process_table table = {{entries, ARRAY_LEN(entries), 0}};

static void assert_finds(const char *name, bool each, const pid_t *expected, size_t count)
{
    struct pids pids = {0};
    struct error err;

    assert_int_equal(by_name_find(&table, name, each, &pids, &err), 0);
    assert_int_equal(pids.count, count);
    assert_memory_equal(pids.items, expected, count * sizeof *expected);
    vec_free(&pids);
}

static void assert_refuses(const char *name, int code, const char *words)
{
    struct pids pids = {0};
    struct error err;

    assert_int_equal(by_name_find(&table, name, false, &pids, &err), code);
    assert_int_equal(pids.count, 0);
    assert_non_null(strstr(err.text, words));
}

static void a_family_is_taken_by_its_eldest(void **state)
{
    (void)state;
    assert_finds("nginx", false, (pid_t[]){10}, 1);
    assert_finds("nginx", true, (pid_t[]){10, 12}, 2);
}

static void any_of_its_names_finds_a_process(void **state)
{
    (void)state;
    assert_finds("redis-server", false, (pid_t[]){20}, 1);
    assert_finds("redis-check-rdb", false, (pid_t[]){20}, 1);
    assert_finds("/usr/bin/redis-check-rdb", false, (pid_t[]){20}, 1);
    assert_finds("a-very-long-script.sh", false, (pid_t[]){40}, 1);
    assert_finds("init", false, (pid_t[]){1}, 1);
}

static void what_is_unclear_is_refused(void **state)
{
    (void)state;
    assert_refuses("worker", -ENOTUNIQ, "30 (worker a), 31 (worker b)");
    assert_refuses("ngnix", -ESRCH, "did you mean 'nginx'?");
    assert_refuses("Redis", -ESRCH, "did you mean 'redis-server'?");
    assert_refuses("a-very-long-screed", -ESRCH, "no process");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_family_is_taken_by_its_eldest),
        cmocka_unit_test(any_of_its_names_finds_a_process),
        cmocka_unit_test(what_is_unclear_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
