/* The trial of stores, on made-up stores and on the kernel's. */
#include "linux/remote/store_trial.h"

#include "code/patch/form.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define PAGE_BYTES 4096
#define ALIGNED_OFFSET 64
#define CHANGES 2000

static bool store_nothing(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES])
{
    return (void)memory, (void)address, (void)bytes, false;
}

static bool store_whole(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES])
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the trial's own page */
    char *word = (char *)address;
    uint64_t value;

    (void)memory;
    memcpy(&value, bytes, sizeof value);
    if (mprotect(word - ALIGNED_OFFSET, PAGE_BYTES, PROT_READ | PROT_WRITE))
        return false;
    atomic_store((_Atomic uint64_t *)word, value);
    return true;
}

/* With time for the watcher to look, even on one CPU. */
static bool store_in_two(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES])
{
    return remote_write(memory, address, bytes, 1) && !usleep(1000) &&
           remote_write(memory, address + 1, bytes + 1, REMOTE_STORE_BYTES - 1);
}

static void only_whole_stores_pass(void **state)
{
    (void)state;
    assert_true(store_trial_passes(store_whole, ALIGNED_OFFSET, CHANGES));
    assert_false(store_trial_passes(store_in_two, ALIGNED_OFFSET, CHANGES));
    assert_false(store_trial_passes(store_nothing, ALIGNED_OFFSET, CHANGES));
}

static void try_line(size_t first)
{
    for (size_t at = first; at % CACHE_LINE_BYTES + REMOTE_STORE_BYTES <= CACHE_LINE_BYTES; at++)
        if (!store_trial_passes(remote_store, at, CHANGES))
            fail_msg("a store at byte %zu of a page was torn", at);
}

static void the_verdict_holds_at_both_ends_of_a_page(void **state)
{
    (void)state;
    if (!store_trial_verdict()) {
        print_message("this kernel refuses or tears stores, so nothing is patched\n");
        skip();
    }
    try_line(REMOTE_STORE_MARGIN);
    try_line(PAGE_BYTES - CACHE_LINE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_stores_pass),
        cmocka_unit_test(the_verdict_holds_at_both_ends_of_a_page),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
