#include "linux/maps.h"
#include "unwind/numbers.h"
#include "unwind/rules.h"

#include <dwarf.h>
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <ucontext.h>

#include <cmocka.h>

#define MOST_FRAMES 64
#define MOST_FILES 64
#define STACK_BYTES (64 << 10)
#define CODE 0x400000
#define STACK 0x7000000

/* This very process, as it was at one moment. */
struct moment {
    struct maps maps;
    struct binary *binaries[MOST_FILES];
    struct unwind_rules *rules[MOST_FILES];
    struct unwind_input input;
    uint8_t stack[STACK_BYTES];
    void *returns[MOST_FRAMES];
    int return_count;
};

static struct moment *moment;

static bool find_own(void *context, uint64_t address, struct unwind_code *code)
{
    const struct mapping *mapping = maps_find_address(&moment->maps, address);
    struct error err;

    (void)context;
    if (!mapping)
        return false;
    size_t i = (size_t)(mapping - moment->maps.mappings.items);
    if (!moment->rules[i]) {
        int fd = maps_open_file(&moment->maps, mapping, &err);

        assert_int_equal(binary_open(fd, mapping->path, "", &moment->binaries[i], &err), 0);
        moment->rules[i] = unwind_rules_new(moment->binaries[i]);
    }
    code->rules = moment->rules[i];
    return binary_vaddr_of(moment->binaries[i], address - mapping->start + mapping->file_offset,
                           &code->vaddr);
}

__attribute__((noinline)) static void take_moment(int unused)
{
    struct unwind_registers *registers = &moment->input.registers;
    ucontext_t context;

    (void)unused;
    getcontext(&context);
#ifdef __x86_64__
    registers->values[3] = (uint64_t)context.uc_mcontext.gregs[REG_RBX];
    registers->values[DWARF_X86_FP] = (uint64_t)context.uc_mcontext.gregs[REG_RBP];
    registers->values[DWARF_X86_SP] = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
    registers->pc = (uint64_t)context.uc_mcontext.gregs[REG_RIP];
#else
    memcpy(registers->values, context.uc_mcontext.regs, sizeof context.uc_mcontext.regs);
    registers->values[DWARF_ARM64_SP] = context.uc_mcontext.sp;
    registers->pc = context.uc_mcontext.regs[DWARF_ARM64_LR];
#endif
    uint64_t sp = *unwind_stack_pointer(ARCH_HOST, registers);
    AUTO_FCLOSE FILE *memory = fopen("/proc/self/mem", "re");
    ssize_t size = pread(fileno(memory), moment->stack, STACK_BYTES, (off_t)sp);

    moment->input.stack = (struct unwind_memory){sp, moment->stack, (size_t)size};
    moment->return_count = backtrace(moment->returns, MOST_FRAMES);
}

static int set_up(void **state)
{
    struct error err;

    (void)state;
    moment = mem_alloc(1, sizeof *moment);
    moment->input = (struct unwind_input){.arch = ARCH_HOST, .find = find_own};
    return maps_read(getpid(), &moment->maps, &err);
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < MOST_FILES; i++) {
        unwind_rules_free(moment->rules[i]);
        binary_free(moment->binaries[i]);
    }
    maps_free(&moment->maps);
    free(moment);
    return 0;
}

static void expect_the_backtrace(void)
{
    struct unwind_frame frames[MOST_FRAMES];
    bool complete;
    size_t count = unwind(&moment->input, frames, MOST_FRAMES, &complete);

    assert_true(complete);
    assert_in_range(count, 5, moment->return_count);
    /* From the root, since a sanitizer adds a frame of its own inside. */
    for (size_t i = 1; i < count; i++)
        assert_in_range(
            (uintptr_t)moment->returns[moment->return_count - i] - frames[count - i].address, 0, 1);
}

static void agrees_with_the_c_library(void **state)
{
    (void)state;
    take_moment(0);
    expect_the_backtrace();
}

#ifdef __x86_64__
static void passes_a_signal_frame(void **state)
{
    (void)state;
    signal(SIGUSR1, take_moment);
    raise(SIGUSR1);
    expect_the_backtrace();
}
#endif

static void a_cut_stack_is_an_incomplete_part_of_the_whole(void **state)
{
    struct unwind_frame whole[MOST_FRAMES], part[MOST_FRAMES];
    size_t incomplete = 0;
    bool complete;

    (void)state;
    take_moment(0);
    size_t count = unwind(&moment->input, whole, MOST_FRAMES, &complete);
    for (size_t size = moment->input.stack.size; size >= 24; size -= 24) {
        moment->input.stack.size = size;
        size_t found = unwind(&moment->input, part, MOST_FRAMES, &complete);

        assert_int_equal(complete, found == count);
        assert_in_range(found, 1, count);
        assert_int_equal(part[found - 1].address, whole[found - 1].address);
        incomplete += !complete;
    }
    assert_true(incomplete > 10);
}

static void a_smashed_stack_gives_only_addresses_of_code(void **state)
{
    struct unwind_frame frames[MOST_FRAMES];
    unsigned short seed[3] = {1};
    bool complete = true;

    (void)state;
    take_moment(0);
    for (int round = 0; round < 3000; round++) {
        uint64_t word = ((uint64_t)nrand48(seed) % 2)
                            ? (uintptr_t)moment->returns[((uint64_t)nrand48(seed) % 5)]
                            : moment->input.stack.address + ((uint64_t)nrand48(seed) % 4096);

        memcpy(moment->stack + 8 * ((uint64_t)nrand48(seed) % 512), &word, sizeof word);
        size_t count = unwind(&moment->input, frames, MOST_FRAMES, &complete);
        for (size_t i = 0; i < count; i++)
            assert_non_null(maps_find_address(&moment->maps, frames[i].address));
    }
    assert_false(complete);
}

static bool find_without_tables(void *context, uint64_t address, struct unwind_code *code)
{
    (void)context, (void)code;
    return address - CODE < 0x1000;
}

static void follows_frame_pointers_where_there_are_no_tables(void **state)
{
    const uint64_t signature = UINT64_C(0x2b) << 48;
    struct unwind_frame frames[MOST_FRAMES];
    bool complete;

    (void)state;
    for (enum arch arch = ARCH_X86_64; arch <= ARCH_ARM64; arch++) {
        bool arm = arch == ARCH_ARM64;
        /* The last record points back at the first. */
        const uint64_t words[] = {0, 0, STACK + 48, (CODE + 0x20) | (arm ? signature : 0),
                                  0, 0, STACK + 16, CODE + 0x30};
        struct unwind_input input = {.arch = arch,
                                     .registers.pc = CODE + 0x10,
                                     .stack = {STACK, (const uint8_t *)words, sizeof words},
                                     .find = find_without_tables};

        *unwind_stack_pointer(arch, &input.registers) = STACK;
        input.registers.values[arm ? DWARF_ARM64_FP : DWARF_X86_FP] = STACK + 16;
        assert_int_equal(unwind(&input, frames, MOST_FRAMES, &complete), 3);
        assert_false(complete);
        assert_int_equal(frames[0].address, CODE + 0x10);
        assert_int_equal(frames[1].address, CODE + 0x1f);
        assert_int_equal(frames[2].address, CODE + 0x2f);
        assert_int_equal(unwind(&input, frames, 2, &complete), 2);
    }
}

static void evaluates_the_rule_of_a_plt(void **state)
{
    Dwarf_Op operations[] = {{.atom = DW_OP_breg7, .number = 8},
                             {.atom = DW_OP_breg16},
                             {.atom = DW_OP_lit15},
                             {.atom = DW_OP_and},
                             {.atom = DW_OP_lit11},
                             {.atom = DW_OP_ge},
                             {.atom = DW_OP_lit3},
                             {.atom = DW_OP_shl},
                             {.atom = DW_OP_plus}};
    struct expression plt = {operations, ARRAY_LEN(operations)}, cut = {operations + 3, 2};
    struct unwind_registers registers = {.values[DWARF_X86_SP] = STACK};
    struct expression_state at = {&registers, &(struct unwind_memory){0}, 0};
    uint64_t result;
    bool is_value;

    (void)state;
    for (uint64_t offset = 0; offset < 16; offset++) {
        registers.values[DWARF_X86_PC] = CODE + offset;
        assert_true(expression_evaluate(&plt, &at, &result, &is_value));
        assert_int_equal(result, STACK + (offset < 11 ? 8 : 16));
    }
    assert_false(expression_evaluate(&cut, &at, &result, &is_value));
    operations[8].atom = DW_OP_deref;
    assert_false(expression_evaluate(&plt, &at, &result, &is_value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_c_library),
#ifdef __x86_64__
        cmocka_unit_test(passes_a_signal_frame),
#endif
        cmocka_unit_test(a_cut_stack_is_an_incomplete_part_of_the_whole),
        cmocka_unit_test(a_smashed_stack_gives_only_addresses_of_code),
        cmocka_unit_test(follows_frame_pointers_where_there_are_no_tables),
        cmocka_unit_test(evaluates_the_rule_of_a_plt),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
