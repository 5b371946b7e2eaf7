#include "base/clock.h"
#include "base/mem.h"
#include "session/overflow.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define MB (UINT64_C(1) << 20)

/* `text` is part of the advice, or NULL if there must be none. */
static void step(struct overflow *overflow, uint64_t ms, uint32_t full, uint64_t lost_bytes,
                 const char *text)
{
    overflow->full_rings |= full;

    AUTO_FREE char *advice = overflow_step(overflow, ms * NS_PER_MS, lost_bytes, false);

    assert_int_equal(advice != NULL, text != NULL);
    assert_true(!advice || !text || strstr(advice, text));
}

static void a_burst_gets_a_size_once_it_is_over(void **state)
{
    struct overflow overflow = {.ring_bytes = 16 * MB, .ring_count = 2};

    (void)state;
    step(&overflow, 1000, 1, 20 * MB, NULL);
    step(&overflow, 1100, 0, 10 * MB, NULL);
    step(&overflow, 1700, 0, 0, "--buffer 128MB");
    /* Only a larger one is news. */
    step(&overflow, 5000, 3, 60 * MB, NULL);
    step(&overflow, 6000, 0, 0, NULL);
    step(&overflow, 7000, 2, 60 * MB, NULL);
    step(&overflow, 8000, 0, 0, "--buffer 256MB");
}

static void a_lasting_flood_gets_no_size(void **state)
{
    struct overflow overflow = {.ring_bytes = 32 * MB, .ring_count = 1, .could_add_readers = true};

    (void)state;
    for (uint64_t ms = 1000; ms < 9000; ms += 100)
        step(&overflow, ms, 1, MB, ms == 3000 ? "--readers" : NULL);
    step(&overflow, 20000, 0, 0, NULL);
}

static void nor_does_a_burst_that_no_buffer_holds(void **state)
{
    struct overflow overflow = {.ring_bytes = 32 * MB, .ring_count = 1, .full_rings = 1};
    AUTO_FREE char *advice = overflow_step(&overflow, NS_PER_S, 1 << 30, true);

    (void)state;
    assert_non_null(strstr(advice, "--max-overhead"));
    assert_null(strstr(advice, "--readers"));
}

static void a_loss_with_room_in_the_rings_gets_no_advice(void **state)
{
    struct overflow overflow = {.ring_bytes = 32 * MB, .ring_count = 1};

    (void)state;
    step(&overflow, 1000, 0, MB, NULL);
    assert_null(overflow_step(&overflow, 2 * NS_PER_S, MB, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_gets_a_size_once_it_is_over),
        cmocka_unit_test(a_lasting_flood_gets_no_size),
        cmocka_unit_test(nor_does_a_burst_that_no_buffer_holds),
        cmocka_unit_test(a_loss_with_room_in_the_rings_gets_no_advice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
