/* Noticing that a file is rewritten. */
#include "linux/write_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

struct scene {
    char path[32];
    struct write_watch watch;
};

static int set_up(void **state)
{
    struct scene *scene = *state = calloc(1, sizeof *scene);

    memcpy(scene->path, "/tmp/scopetop-XXXXXX", sizeof "/tmp/scopetop-XXXXXX");
    int writer = mkstemp(scene->path);
    bool written = write(writer, "old", 3) == 3;

    close(writer);
    scene->watch = write_watch_start(open(scene->path, O_RDONLY | O_CLOEXEC));
    return !written;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;

    close(scene->watch.fd);
    unlink(scene->path);
    free(scene);
    return 0;
}

static void a_writer_waits_for_the_lease(void **state)
{
    struct scene *scene = *state;

    if (write_watch_lease(&scene->watch))
        skip(); /* this file system has no leases */
    assert_false(write_watch_tripped(&scene->watch));
    assert_int_equal(open(scene->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC), -1);
    assert_true(write_watch_tripped(&scene->watch));

    write_watch_end(&scene->watch);
    int writer = open(scene->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    assert_true(writer >= 0);
    assert_int_equal(write_watch_lease(&scene->watch), -EAGAIN);
    close(writer);
}

static void without_a_lease_a_change_shows_afterwards(void **state)
{
    struct scene *scene = *state;

    assert_int_equal(truncate(scene->path, 2), 0);
    assert_true(write_watch_tripped(&scene->watch));
}

static void removal_is_no_change(void **state)
{
    struct scene *scene = *state;

    assert_int_equal(chmod(scene->path, 0700), 0);
    assert_false(write_watch_tripped(&scene->watch));
    assert_int_equal(unlink(scene->path), 0);
    assert_false(write_watch_tripped(&scene->watch));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_writer_waits_for_the_lease, set_up, tear_down),
        cmocka_unit_test_setup_teardown(without_a_lease_a_change_shows_afterwards, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(removal_is_no_change, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
