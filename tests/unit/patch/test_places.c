/* Plans made-up functions, of which it is known what each byte is, and checks what each patch would
 * overwrite. */
#include "code/code.h"
#include "patch/install.h"
#include "patch/trampoline.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define BASE_VADDR 0x1f00 /* so that some functions lie across a page's end */
#define FUNCTIONS 6
#define MOST_BYTES 4096
#define ROUNDS 300

enum use {
    USE_INSIDE, /* of an instruction */
    USE_MOVABLE,
    USE_FIXED, /* an instruction that must stay where it is */
    USE_DEAD,
};

struct program {
    uint8_t bytes[MOST_BYTES], uses[MOST_BYTES];
    size_t size;
    struct code_range functions[FUNCTIONS];
    size_t count;
    unsigned seed;
};

static const uint8_t *get_bytes(void *context, uint64_t vaddr, size_t *size)
{
    const struct program *program = context;

    *size = vaddr - BASE_VADDR < program->size ? program->size - (vaddr - BASE_VADDR) : 0;
    return *size ? program->bytes + (vaddr - BASE_VADDR) : NULL;
}

static bool get_extent(void *context, uint64_t vaddr, struct code_range *range)
{
    const struct program *program = context;

    for (size_t i = 0; i < program->count; i++)
        if (code_range_holds(*range = program->functions[i], vaddr))
            return true;
    return false;
}

static const char *get_symbol(void *context, uint64_t vaddr)
{
    struct code_range range;

    return get_extent(context, vaddr, &range) && range.vaddr == vaddr ? "work" : NULL;
}

static const char *no_import(void *context, uint64_t vaddr)
{
    return (void)context, (void)vaddr, NULL;
}

static bool no_plt(void *context, uint64_t vaddr)
{
    return (void)context, (void)vaddr, false;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the view's type */
static bool no_frame(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    return (void)context, (void)vaddr, (void)reg, (void)offset, false;
}

/* Every other function has a table, of two kinds of row that alternate. */
static uint64_t get_unwind_row(void *context, uint64_t vaddr, uint64_t *end)
{
    struct code_range range;

    *end = vaddr + 1;
    return get_extent(context, vaddr, &range) && range.size % 2 ? 1 + vaddr / 32 % 2 : 0;
}

static void put(struct program *program, enum use use, const char *bytes, size_t size)
{
    memcpy(program->bytes + program->size, bytes, size);
    memset(program->uses + program->size, use == USE_DEAD ? USE_DEAD : USE_INSIDE, size);
    program->uses[program->size] = use;
    program->size += size;
}

#define PUT(program, use, bytes) put(program, use, bytes, sizeof(bytes) - 1)

static unsigned below(struct program *program, unsigned limit)
{
    return (unsigned)rand_r(&program->seed) % limit;
}

static void put_padding(struct program *program, enum use use, size_t size)
{
    static const char *const nops[] = {
        "", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00"};

    for (size_t step; size; size -= step)
        put(program, use, nops[step = size < 5 ? size : 5], size < 5 ? size : 5);
}

static void put_work(struct program *program)
{
    for (unsigned count = below(program, 4); count; count--) {
        switch (below(program, 6)) {
        case 0:
            PUT(program, USE_MOVABLE, "\x31\xc0"); /* xor %eax, %eax */
            break;
        case 1:
            PUT(program, USE_MOVABLE, "\xb9\x01\x02\x03\x04"); /* mov $.., %ecx */
            break;
        case 2:
            PUT(program, USE_FIXED, "\x48\x8b\x87\x10\x01\x01\x01"); /* mov ..(%rdi), %rax */
            break;
        case 3:
            PUT(program, USE_FIXED, "\x48\xf7\xf1"); /* div */
            break;
        case 4:
            put_padding(program, USE_MOVABLE, 2 + below(program, 9)); /* it is run */
            break;
        default:
            PUT(program, USE_MOVABLE, "\x99"); /* cltd */
        }
    }
}

/* Branches lead over early returns, to the end of their padding or into it. */
static void put_function(struct program *program)
{
    size_t start = program->size;

    if (below(program, 2))
        PUT(program, USE_FIXED, "\xf3\x0f\x1e\xfa");
    for (unsigned exits = below(program, 3); put_work(program), exits; exits--) {
        PUT(program, USE_MOVABLE, "\x75\x00");
        size_t branch_end = program->size;
        put_work(program);
        PUT(program, USE_MOVABLE, "\xc3");
        put_padding(program, USE_DEAD, below(program, 12));
        program->bytes[branch_end - 1] = (uint8_t)(program->size - branch_end);
        put_padding(program, USE_MOVABLE, below(program, 2) * 5);
    }
    PUT(program, USE_MOVABLE, "\xc3");
    program->functions[program->count++] =
        (struct code_range){BASE_VADDR + start, program->size - start};
}

static bool plan(struct program *program, size_t function, struct code_plan *out)
{
    const struct code_view view = {.arch = ARCH_X86_64,
                                   .context = program,
                                   .bytes = get_bytes,
                                   .extent = get_extent,
                                   .symbol = get_symbol,
                                   .import = no_import,
                                   .is_plt = no_plt,
                                   .frame = no_frame,
                                   .unwind_row = get_unwind_row};

    return !code_plan_function(
        &view, &(struct code_request){.vaddr = program->functions[function].vaddr, .patch = true},
        out);
}

/* `owners` has, for each byte, the site whose patch has taken it. */
static void check_write(struct program *program, uint64_t *owners, uint64_t site, uint64_t vaddr,
                        size_t size)
{
    size_t at = vaddr - BASE_VADDR;
    uint64_t end, row = get_unwind_row(program, vaddr, &end);

    assert_true(!row || row == get_unwind_row(program, site, &end));
    assert_int_equal(vaddr / CACHE_LINE_BYTES, (vaddr + size - 1) / CACHE_LINE_BYTES);
    assert_int_equal(vaddr / 4096, site / 4096);
    assert_in_range(vaddr % 4096, PATCH_PAGE_MARGIN, 4095);
    assert_int_equal(program->uses[at], vaddr == site ? USE_MOVABLE : USE_DEAD);
    for (size_t i = at; i < at + size; i++) {
        assert_true(i == at || program->uses[i] == USE_INSIDE || program->uses[i] == USE_DEAD);
        assert_true(i < program->size && (!owners[i] || owners[i] == site));
        owners[i] = site;
    }
}

static void a_patch_takes_only_its_instruction_and_dead_padding(void **state)
{
    size_t forms[PATCH_HOP + 1] = {0};

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct program program = {.seed = round};

        while (program.count < FUNCTIONS) {
            put_function(&program);
            put_padding(&program, USE_DEAD, below(&program, 16));
        }
        for (size_t function = 0; function < FUNCTIONS; function++) {
            AUTO(code_plan_free) struct code_plan planned = {0};
            uint64_t owners[MOST_BYTES] = {0};

            plan(&program, function, &planned);
            vec_each (site, &planned.sites) {
                forms[site->patch.form]++;
                if (site->patch.form)
                    check_write(&program, owners, site->vaddr, site->vaddr,
                                patch_size(site->patch));
                if (site->patch.form == PATCH_HOP)
                    check_write(&program, owners, site->vaddr,
                                site->vaddr + (uint64_t)site->patch.hop_distance, JUMP_BYTES);
            }
        }
    }
    assert_true(forms[PATCH_NONE] > ROUNDS && forms[PATCH_JUMP] > ROUNDS &&
                forms[PATCH_HOP] > ROUNDS);
}

static void a_return_needs_padding_that_ends_at_a_function(void **state)
{
    (void)state;
    for (size_t padding = 0; padding < 8; padding++) {
        for (size_t known = 1; known <= 2; known++) {
            struct program program = {.functions = {{BASE_VADDR, 1}, {BASE_VADDR + 1 + padding, 1}},
                                      .count = known};
            AUTO(code_plan_free) struct code_plan planned = {0};

            PUT(&program, USE_MOVABLE, "\xc3");
            put_padding(&program, USE_DEAD, padding);
            PUT(&program, USE_MOVABLE, "\xc3");
            assert_true(plan(&program, 0, &planned));
            assert_int_equal(vec_last(&planned.sites)->patch.form,
                             padding >= 4 && known == 2 ? PATCH_JUMP : PATCH_NONE);
        }
    }
}

static void an_area_lies_in_reach_and_clear_of_the_heap_and_the_stack(void **state)
{
    static const char maps[] = "00400000-00500000 r-xp 00000000 08:01 1 /program\n"
                               "00600000-00700000 rw-p 00000000 00:00 0 [heap]\n"
                               "7f0000000000-7f0000100000 r-xp 00000000 08:01 2 /library\n"
                               "7f0001000000-7f0001021000 rw-p 00000000 00:00 0 [stack]\n";
    struct install_range below_program =
        install_choose_place(maps, (struct install_range){0x400000, 0x100000}, 16 << 20);
    struct install_range below_library =
        install_choose_place(maps, (struct install_range){0x7f0000000000, 0x100000}, 1 << 20);

    (void)state;
    assert_int_equal(below_program.address, 1 << 20);
    assert_int_equal(below_program.size, 3 << 20);
    assert_int_equal(below_library.address + below_library.size, 0x7f0000000000);
    assert_int_equal(
        install_choose_place(maps, (struct install_range){0x400000, UINT64_C(3) << 30}, 1 << 20)
            .size,
        0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_patch_takes_only_its_instruction_and_dead_padding),
        cmocka_unit_test(a_return_needs_padding_that_ends_at_a_function),
        cmocka_unit_test(an_area_lies_in_reach_and_clear_of_the_heap_and_the_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
