/* What must hold of the plan of any function. */
#include "tests/unit/code/hex_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}

/* A function of two-byte instructions with a frame of one push, and random branches in it. */
static void make_random_function(struct file *file, uint64_t *seed)
{
    static const uint8_t plain[][2] = {{0xff, 0xc0}, {0xff, 0xd0}, {0x89, 0x07},
                                       {0xf7, 0xf6}, {0x5b, 0xc3}, {0x5b, 0xc3}};
    unsigned count = 2 + next_random(seed) % 24;

    memcpy(file->bytes, next_random(seed) % 2 ? "\x41\x54" : "\x6a\x00", 2);
    for (unsigned i = 1; i <= count; i++) {
        uint8_t *at = file->bytes + 2 * i;
        unsigned kind = i == count ? 4 : next_random(seed) % 10;

        if (kind < ARRAY_LEN(plain)) {
            memcpy(at, plain[kind], 2);
        } else {
            at[0] = kind == 9 ? 0xeb : 0x74 + kind % 2;
            at[1] = 2 * (1 + next_random(seed) % count) - (2 * i + 2);
        }
    }
    file->sizes[0] = 2 * count + 2;
}

/* Runs the function down a random path, as the probes would see it. */
static void run_random_path(const struct file *file, const struct code_plan *plan, uint64_t *seed)
{
    unsigned at = 0, entries = 0, exits = 0;
    int depth = 8;

    for (unsigned steps = 0; steps < 200; steps++) {
        uint8_t opcode = file->bytes[at];
        bool zero = next_random(seed) % 2;

        vec_each (site, &plan->sites) {
            if (site->vaddr != BASE + at ||
                (site->condition.kind == CONDITION_FLAGS && (site->condition.code == 4) != zero))
                continue;
            assert_int_equal(site->frame_offset, depth);
            entries += site->role == ROLE_ENTER;
            exits += site->role == ROLE_LEAVE;
            assert_true(entries == 1 && exits <= 1);
        }
        if (opcode == 0xc3) {
            assert_int_equal(exits, 1);
            return;
        }
        if (opcode == 0xf7 || (opcode == 0xff && file->bytes[at + 1] == 0xd0))
            assert_true(entries == 1 && exits == 0);
        depth += at == 0 ? 8 : opcode == 0x5b ? -8 : 0;
        if (opcode == 0xeb || opcode == (zero ? 0x74 : 0x75))
            at += (int8_t)file->bytes[at + 1];
        at += opcode == 0x5b ? 1 : 2;
    }
}

static void every_path_enters_once_and_leaves_once(void **state)
{
    uint64_t seed = 1;
    unsigned planned = 0;

    (void)state;
    for (unsigned round = 0; round < 10000; round++) {
        struct file file = {.arch = ARCH_X86_64};
        struct code_view image = hex_file_load(&file);
        struct code_plan plan;

        make_random_function(&file, &seed);
        if (code_plan_function(&image, &file.request, &plan))
            continue;
        planned++;
        for (unsigned path = 0; path < 10; path++)
            run_random_path(&file, &plan, &seed);
        code_plan_free(&plan);
    }
    assert_true(planned > 1000);
}

static void random_bytes_get_no_unsafe_site(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (unsigned round = 0; round < 20000; round++) {
        struct file file = {.arch = round % 2 ? ARCH_ARM64 : ARCH_X86_64, .request.go = round & 2};
        struct code_view image = hex_file_load(&file);
        struct code_calls calls = {0};
        struct code_plan plan;
        struct code_site in_caller;
        struct code_insn insn;

        for (size_t i = 0; i < 32; i++)
            file.bytes[i] = next_random(&seed);
        file.sizes[0] = round % 2 ? 32 : 1 + next_random(&seed) % 16;
        code_plan_function(&image, &file.request, &plan);
        if (code_plan_return(&image, BASE + 4, &in_caller))
            vec_push(&plan.sites, in_caller);
        code_plan_approach(&image, BASE + 4, (struct code_callee){0}, &plan);
        vec_each (site, &plan.sites) {
            assert_true(code_decode_at(&image, site->vaddr, &insn));
            assert_int_not_equal(insn.handling, HANDLING_UNSAFE);
        }
        code_find_calls(&image, BASE, &calls);
        vec_free(&calls.calls);
        code_plan_free(&plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_enters_once_and_leaves_once),
        cmocka_unit_test(random_bytes_get_no_unsafe_site),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
