#include "base/thread.h"
#include "base/truncation.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static void *read_byte(void *address)
{
    return (void *)(uintptr_t) * (volatile uint8_t *)address;
}

static void what_a_file_has_lost_reads_as_zeroes_in_any_thread(void **state)
{
    size_t page = (size_t)getpagesize();
    int fd = memfd_create("file", 0);
    pthread_t thread;
    void *found;

    (void)state;
    assert_int_equal(ftruncate(fd, (off_t)(3 * page)), 0);
    uint8_t *bytes = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    memset(bytes, 7, 3 * page);
    assert_int_equal(ftruncate(fd, (off_t)page), 0);

    truncation_survive();
    assert_int_equal((uintptr_t)read_byte(bytes + page + 1), 0);
    assert_int_equal(thread_start(&thread, read_byte, bytes + 2 * page), 0);
    pthread_join(thread, &found);
    assert_null(found);
    assert_int_equal(bytes[page - 1], 7);
    munmap(bytes, 3 * page);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_file_has_lost_reads_as_zeroes_in_any_thread),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
