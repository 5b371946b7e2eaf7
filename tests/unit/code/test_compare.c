/* A process's code beside its file's. */
#include "code/compare.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* endbr64; push %rbp; mov %rsp,%rbp */
static const uint8_t prologue[] = {0xf3, 0x0f, 0x1e, 0xfa, 0x55, 0x48, 0x89, 0xe5};

static void any_other_byte_is_a_change_and_a_trap_is_not(void **state)
{
    (void)state;
    for (size_t at = 0; at < sizeof prologue; at++) {
        for (unsigned byte = 0; byte < 256; byte++) {
            uint8_t memory[sizeof prologue];
            size_t trap_at = SIZE_MAX;

            memcpy(memory, prologue, sizeof memory);
            memory[at] = (uint8_t)byte;
            assert_int_equal(code_compare(ARCH_X86_64, prologue, memory, sizeof memory, &trap_at),
                             byte == prologue[at] ? CODE_SAME
                             : byte == 0xcc       ? CODE_TRAPPED
                                                  : CODE_CHANGED);
            assert_int_equal(trap_at, byte == 0xcc ? at : SIZE_MAX);
        }
    }
}

static void a_trap_does_not_hide_a_change(void **state)
{
    const uint8_t memory[] = {0xcc, 0x0f, 0x1e, 0xfa, 0x55, 0x48, 0x89, 0x00};

    (void)state;
    assert_int_equal(code_compare(ARCH_X86_64, prologue, memory, sizeof memory, &(size_t){0}),
                     CODE_CHANGED);
}

static void arm64_compares_whole_instructions(void **state)
{
    const uint32_t file[] = {0xd503201f, 0xa9bf7bfd}, probed[] = {0xd503201f, 0xd42000a0};
    const uint32_t debugged[] = {0xd503201f, 0xd4200000};
    size_t trap_at = 0;

    (void)state;
    assert_int_equal(
        code_compare(ARCH_ARM64, (const void *)file, (const void *)probed, 8, &trap_at),
        CODE_TRAPPED);
    assert_int_equal(trap_at, 4);
    assert_int_equal(
        code_compare(ARCH_ARM64, (const void *)file, (const void *)debugged, 8, &trap_at),
        CODE_CHANGED);
    assert_int_equal(code_site_bytes(ARCH_ARM64, (const void *)file, 8), 4);
    assert_int_equal(code_probe_bytes(ARCH_ARM64, (const void *)file, 3), 0);
}

static void a_site_is_its_instruction(void **state)
{
    const uint8_t long_nop[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    const uint8_t call[] = {0xe8, 1, 2, 3, 4, 0x90};

    (void)state;
    assert_int_equal(code_site_bytes(ARCH_X86_64, prologue, 8), 4);
    assert_int_equal(code_site_bytes(ARCH_X86_64, prologue + 4, 4), 1);
    assert_int_equal(code_site_bytes(ARCH_X86_64, call, sizeof call), 5);
    assert_int_equal(code_probe_bytes(ARCH_X86_64, call, sizeof call), 1);
    assert_int_equal(code_site_bytes(ARCH_X86_64, long_nop, sizeof long_nop), 0);
    assert_int_equal(code_probe_bytes(ARCH_X86_64, long_nop, sizeof long_nop), sizeof long_nop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_other_byte_is_a_change_and_a_trap_is_not),
        cmocka_unit_test(a_trap_does_not_hide_a_change),
        cmocka_unit_test(arm64_compares_whole_instructions),
        cmocka_unit_test(a_site_is_its_instruction),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
