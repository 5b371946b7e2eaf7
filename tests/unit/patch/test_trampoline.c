/* Runs instructions where they are and through a patch, from the same registers, flags and memory,
 * and compares all that comes out. */
#include "bpf/markers.h"
#include "bpf/patches.h"
#include "patch/area.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cmocka.h>

#ifdef __x86_64__

#define AREA_BYTES (4 << 20)
#define CODE_BYTES 4096
#define STACK_WORDS 512
#define FRAME_WORDS 64 /* above the stack pointer, and as many for globals */
#define RED_ZONE_WORDS 16
#define STATUS_FLAGS 0x8d5
#define SITE 256 /* offsets in the page of code */
#define TARGET 320
#define HOP 352
#define GLOBALS 2048
#define ID UINT64_C(0x1234567890ab0000)

enum {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI
};

struct machine {
    uint64_t registers[16], flags;
    uint64_t left_at; /* 0 after the instruction, 1 at TARGET */
    uint64_t own_sp, entry;
};

/* Loads every register from the machine, jumps to its entry, and is jumped back to. */
struct machine machine_state;
void machine_run(void), machine_fell(void), machine_jumped(void);
__asm__(".text\n"
        ".globl machine_run, machine_fell, machine_jumped\n"
        ".macro each op\n"
        "  .set .Ln, 0\n"
        "  .irp r,rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        "    \\op \\r\n"
        "    .set .Ln, .Ln + 8\n"
        "  .endr\n"
        ".endm\n"
        ".macro load r; mov machine_state+.Ln(%rip), %\\r; .endm\n"
        ".macro save r; mov %\\r, machine_state+.Ln(%rip); .endm\n"
        "machine_run:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, machine_state+144(%rip)\n"
        "  push machine_state+128(%rip); popf\n"
        "  each load\n"
        "  jmp *machine_state+152(%rip)\n"
        "machine_jumped:\n"
        "  movq $1, machine_state+136(%rip)\n"
        "machine_fell:\n"
        "  each save\n"
        "  mov machine_state+144(%rip), %rsp\n"
        "  pushf; pop machine_state+128(%rip)\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "  ret\n");

struct bench {
    struct area *area;
    uint8_t *mapped, *code;
    struct scopetop_pool_ *pool;
    uint64_t stack[STACK_WORDS];
    uint64_t random, keys;
};

struct outcome {
    struct machine machine;
    uint64_t stack[RED_ZONE_WORDS + FRAME_WORDS], globals[FRAME_WORDS];
};

static uint64_t draw(struct bench *bench)
{
    bench->random ^= bench->random << 13;
    bench->random ^= bench->random >> 7;
    return bench->random ^= bench->random << 17;
}

static int set_up(void **state)
{
    struct bench *bench = *state = mem_alloc(1, sizeof *bench);
    int fd = memfd_create("test", MFD_CLOEXEC), all = PROT_READ | PROT_WRITE | PROT_EXEC;

    bench->random = 0x5eed;
    bench->mapped = mmap(NULL, AREA_BYTES + CODE_BYTES, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bench->code = bench->mapped + AREA_BYTES;
    bench->pool = mem_alloc(1, sizeof *bench->pool);
    assert_ptr_equal(mmap(bench->mapped, AREA_BYTES, all, MAP_PRIVATE | MAP_FIXED, fd, 0),
                     bench->mapped);
    bench->area = area_create(fd, (struct area_header){.address = (uintptr_t)bench->mapped,
                                                       .size = AREA_BYTES,
                                                       .pool = (uintptr_t)bench->pool});
    return !area_lock(bench->area);
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    area_free(bench->area);
    munmap(bench->mapped, AREA_BYTES + CODE_BYTES);
    free(bench->pool);
    free(bench);
    return 0;
}

static struct bench *bench_of(void **state)
{
    if (!(getauxval(AT_HWCAP2) & 2))
        skip();
    return *state;
}

static void put_far_jump(uint8_t *at, void (*target)(void))
{
    memcpy(at, (uint8_t[]){0xff, 0x25, 0, 0, 0, 0}, 6);
    memcpy(at + 6, &target, sizeof target);
}

static uint64_t *stack_pointer(struct bench *bench)
{
    return &bench->stack[STACK_WORDS - FRAME_WORDS];
}

/* Whatever an instruction may take for an address to go to is TARGET. */
static struct outcome run(struct bench *bench, uint64_t seed)
{
    struct bench draws = {.random = seed};
    uint64_t *sp = stack_pointer(bench), *globals = (uint64_t *)(bench->code + GLOBALS);
    struct outcome outcome = {0};

    machine_state = (struct machine){.flags = draw(&draws) & STATUS_FLAGS,
                                     .entry = (uintptr_t)bench->code + SITE};
    for (size_t i = 0; i < ARRAY_LEN(machine_state.registers); i++)
        machine_state.registers[i] = draw(&draws);
    for (int i = -RED_ZONE_WORDS; i < FRAME_WORDS; i++)
        sp[i] = draw(&draws);
    for (int i = 0; i < FRAME_WORDS; i++)
        globals[i] = draw(&draws);
    sp[0] = globals[0] = machine_state.registers[RAX] = (uintptr_t)bench->code + TARGET;
    machine_state.registers[RSP] = (uintptr_t)sp;
    machine_state.registers[RBP] = (uintptr_t)(sp + FRAME_WORDS / 2);
    machine_run();
    outcome.machine = machine_state;
    outcome.machine.flags &= STATUS_FLAGS;
    outcome.machine.own_sp = 0;
    memcpy(outcome.stack, sp - RED_ZONE_WORDS, sizeof outcome.stack);
    memcpy(outcome.globals, globals, sizeof outcome.globals);
    return outcome;
}

static void lay_out(struct bench *bench, const uint8_t *bytes, size_t size)
{
    memset(bench->code, 0xcc, GLOBALS);
    memcpy(bench->code + SITE, bytes, size);
    put_far_jump(bench->code + SITE + size, machine_fell);
    put_far_jump(bench->code + TARGET, machine_jumped);
}

static uint32_t plant(struct bench *bench, struct code_patch patch, const struct probe_spec *spec)
{
    uint8_t *site = bench->code + SITE;
    struct patch_bytes bytes;
    size_t count;
    uint32_t entry =
        area_add(bench->area, ++bench->keys,
                 (struct trampoline_request){.address = (uintptr_t)site,
                                             .instruction = site,
                                             .patch = patch,
                                             .sites = &(struct trampoline_site){ID, spec},
                                             .site_count = 1});

    assert_true(trampoline_takes(spec));
    assert_int_not_equal(entry, AREA_NO_ENTRY);
    assert_true(area_patch(bench->area, &area_entries(bench->area, &count)[entry], &bytes));
    memcpy(site, bytes.site, bytes.size);
    memcpy(bench->code + HOP, bytes.hop, sizeof bytes.hop);
    return entry;
}

static void set_gate(struct bench *bench, bool open)
{
    bench->mapped[AREA_GATE] = open;
}

static struct scopetop_buffer_ *own_buffer(struct bench *bench)
{
    return &bench->pool->buffers[SCOPETOP_HOME_((uintptr_t)__builtin_thread_pointer())];
}

static uint64_t records(struct bench *bench)
{
    return own_buffer(bench)->state >> 32;
}

static const uint64_t *last_record(struct bench *bench, size_t words)
{
    return &own_buffer(bench)->words[(own_buffer(bench)->state & 0xffff) - words];
}

static const struct probe_spec plain = {.frame_register = X86_RSP, .frame_offset = 8};

static void compare(struct bench *bench, const uint8_t *bytes, uint8_t size, enum patch_form form)
{
    uint64_t seeds[] = {draw(bench), draw(bench), draw(bench), draw(bench)};
    struct outcome original[ARRAY_LEN(seeds)];

    lay_out(bench, bytes, size);
    for (size_t i = 0; i < ARRAY_LEN(seeds); i++)
        original[i] = run(bench, seeds[i]);
    plant(bench, (struct code_patch){form, size, form == PATCH_HOP ? HOP - SITE : 0}, &plain);
    for (size_t i = 0; i < ARRAY_LEN(seeds); i++) {
        uint64_t before = records(bench);

        set_gate(bench, i);
        struct outcome patched = run(bench, seeds[i]);
        assert_memory_equal(&patched, &original[i], sizeof patched);
        assert_int_equal(records(bench) - before, i > 0);
        if (i)
            assert_int_equal(last_record(bench, 3)[2], (uintptr_t)(stack_pointer(bench) + 1));
    }
}

/* The instruction ends with four bytes that refer to this offset of the page. */
static void compare_referring(struct bench *bench, const char *start, size_t size, int32_t offset,
                              enum patch_form form)
{
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    int32_t distance = offset - SITE - (int32_t)size - 4;

    memcpy(bytes, start, size);
    memcpy(bytes + size, &distance, sizeof distance);
    assert_true(relocate_is_possible(bytes, size + 4, false));
    compare(bench, bytes, (uint8_t)(size + 4), form);
}

static void jumps_calls_and_returns_go_where_they_went(void **state)
{
    struct bench *bench = bench_of(state);

    compare(bench, (uint8_t[]){0xc3}, 1, PATCH_JUMP);
    compare(bench, (uint8_t[]){0xf3, 0xc3}, 2, PATCH_JUMP);
    compare(bench, (uint8_t[]){0xff, 0xe0}, 2, PATCH_JUMP);
    compare(bench, (uint8_t[]){0xeb, TARGET - SITE - 2}, 2, PATCH_HOP);
    compare_referring(bench, "\xe9", 1, TARGET, PATCH_JUMP);
    compare_referring(bench, "\xff\x25", 2, GLOBALS, PATCH_JUMP);
    compare_referring(bench, "\xe8", 1, TARGET, PATCH_CALL);
    compare_referring(bench, "\x67\xe8", 2, TARGET, PATCH_CALL);
    compare_referring(bench, "\xff\x15", 2, GLOBALS, PATCH_CALL);
    for (uint8_t code = 0; code < 16; code++) {
        compare(bench, (uint8_t[]){0x70 | code, TARGET - SITE - 2}, 2, PATCH_HOP);
        compare_referring(bench, (char[]){0x0f, (char)(0x80 | code)}, 2, TARGET, PATCH_JUMP);
    }
}

/* An opcode with a ModRM byte, at random, whose memory operand is one that a patch may move. */
static uint8_t random_instruction(struct bench *bench, uint8_t *bytes)
{
    static const struct {
        uint8_t escaped, opcode, immediate;
    } opcodes[] = {{0, 0x01, 0}, {0, 0x03, 0}, {0, 0x11, 0}, {0, 0x1b, 0}, {0, 0x29, 0},
                   {0, 0x31, 0}, {0, 0x39, 0}, {0, 0x63, 0}, {0, 0x80, 1}, {0, 0x81, 4},
                   {0, 0x83, 1}, {0, 0x85, 0}, {0, 0x88, 0}, {0, 0x89, 0}, {0, 0x8b, 0},
                   {1, 0x44, 0}, {1, 0x4c, 0}, {1, 0x92, 0}, {1, 0xb6, 0}, {1, 0xbf, 0}};
    uint64_t bits = draw(bench), immediate = draw(bench);
    size_t pick = bits % ARRAY_LEN(opcodes), place = bits >> 8 & 3;
    uint8_t size = 0, reg = (bits >> 16 & 7) << 3, slot = bits >> 24 & 0x78;

    bytes[size++] = 0x44 | (bits >> 32 & 8) | !place; /* r8 to r15, so never rsp */
    if (opcodes[pick].escaped)
        bytes[size++] = 0x0f;
    bytes[size++] = opcodes[pick].opcode;
    bytes[size++] = reg | (uint8_t[]){0xc0 | (bits >> 40 & 7), 0x44, 0x45, 0x05}[place];
    if (place == 1)
        bytes[size++] = 0x24;
    if (place == 1 || place == 2)
        bytes[size++] = bits >> 48 & 1 ? slot : (uint8_t)-slot;
    if (place == 3) {
        int32_t distance = GLOBALS + slot - SITE - size - 4 - opcodes[pick].immediate;

        memcpy(bytes + size, &distance, sizeof distance);
        size += sizeof distance;
    }
    memcpy(bytes + size, &immediate, opcodes[pick].immediate);
    return size + opcodes[pick].immediate;
}

static void random_instructions_have_the_same_effect(void **state)
{
    struct bench *bench = bench_of(state);

    compare(bench, (uint8_t[]){0x41, 0x54}, 2, PATCH_HOP);
    compare(bench, (uint8_t[]){0x41, 0x5d}, 2, PATCH_HOP);
    compare(bench, (uint8_t[]){0x48, 0x83, 0xec, 0x18}, 4, PATCH_HOP);
    compare_referring(bench, "\x48\x8d\x3d", 3, GLOBALS, PATCH_JUMP);
    for (int i = 0; i < 3000; i++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES], size = random_instruction(bench, bytes);

        assert_true(relocate_is_possible(bytes, size, true));
        compare(bench, bytes, size, size < JUMP_BYTES ? PATCH_HOP : PATCH_JUMP);
    }
}

static const uint8_t long_move[] = {0x41, 0xbb, 1, 0, 0, 0};
static const struct code_patch over_long_move = {PATCH_JUMP, sizeof long_move, 0};

static void a_record_has_its_frame_and_its_registers(void **state)
{
    static const uint8_t asked[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_RAX};
    static const uint8_t numbers[] = {RDI, RSI, RDX, RCX, 8, RAX};
    struct bench *bench = bench_of(state);
    struct probe_spec spec = {.frame_register = X86_RBP, .frame_offset = 16};

    set_gate(bench, true);
    for (size_t count = 1; count <= ARRAY_LEN(asked); count++) {
        spec.args[count - 1] = (struct operand){.base = asked[count - 1], .index = REGISTER_NONE};
        spec.operand_count = (uint8_t)count;
        lay_out(bench, long_move, sizeof long_move);
        struct outcome original = run(bench, count);
        plant(bench, over_long_move, &spec);
        struct outcome patched = run(bench, count);
        const uint64_t *record = last_record(bench, 3U + count);

        assert_memory_equal(&patched, &original, sizeof patched);
        assert_int_equal(record[1], ID | (3U + count) << 4 | PATCH_OP);
        assert_int_equal(record[2], original.machine.registers[RBP] + 16);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(record[3 + i], original.machine.registers[numbers[i]]);
    }
}

static void an_exit_on_a_branch_is_recorded_only_when_it_is_taken(void **state)
{
    struct bench *bench = bench_of(state);

    set_gate(bench, true);
    for (uint8_t code = 0; code < 16; code++) {
        struct probe_spec spec = {.frame_register = X86_RSP,
                                  .condition = {.kind = CONDITION_FLAGS, .code = code}};

        lay_out(bench, (uint8_t[]){0x70 | code, TARGET - SITE - 2}, 2);
        plant(bench, (struct code_patch){PATCH_HOP, 2, HOP - SITE}, &spec);
        for (int i = 0; i < 32; i++) {
            uint64_t before = records(bench), taken = run(bench, draw(bench)).machine.left_at;

            assert_int_equal(records(bench) - before, taken);
        }
    }
}

/* As for a signal handler that has interrupted a trampoline, and a thread too many. */
static void without_a_buffer_nothing_changes(void **state)
{
    struct bench *bench = bench_of(state);
    size_t home = (size_t)(own_buffer(bench) - bench->pool->buffers);

    lay_out(bench, long_move, sizeof long_move);
    struct outcome original = run(bench, 7), patched;
    plant(bench, over_long_move, &plain);
    set_gate(bench, true);
    for (size_t taken = 0; taken <= SCOPETOP_PROBES_; taken++) {
        for (size_t i = 0; i < SCOPETOP_PROBES_; i++)
            bench->pool->owners[home + i] = i < taken;
        patched = run(bench, 7);
        assert_memory_equal(&patched, &original, sizeof patched);
    }
    for (size_t i = 0; i < SCOPETOP_PROBES_; i++)
        assert_int_equal(bench->pool->buffers[home + i].state >> 32, 1);

    bench->pool->owners[home] = 0;
    own_buffer(bench)->busy = 1;
    patched = run(bench, 7);
    assert_memory_equal(&patched, &original, sizeof patched);
    assert_int_equal(records(bench), 1);
}

static void an_unwinder_finds_the_instruction_and_its_stack(void **state)
{
    struct bench *bench = bench_of(state);
    uint64_t site = (uintptr_t)bench->code + SITE;
    struct area_frame frame;
    size_t count;

    lay_out(bench, long_move, sizeof long_move);
    uint32_t index = plant(bench, over_long_move, &plain);
    struct area_entry entry = area_entries(bench->area, &count)[index];
    const uint8_t *code = bench->mapped + entry.code_offset;
    const uint8_t *call = memmem(code, entry.code_size, "\x56\x34\x12\xe8", 4);
    int fd = area_fd(bench->area);

    assert_true(area_unwind(fd, entry.code_offset, &frame));
    assert_true(frame.address == site && frame.sp_offset == 0);
    assert_true(area_unwind(fd, (uint64_t)(call + 3 + JUMP_BYTES - bench->mapped), &frame));
    assert_true(frame.address == site && frame.sp_offset == 8 * (RED_ZONE_WORDS + 2));
    assert_true(area_unwind(fd, entry.code_offset + entry.code_size - 1 - JUMP_BYTES, &frame));
    assert_true(frame.address == site + sizeof long_move && frame.sp_offset == 0);
    assert_true(area_unwind(fd, AREA_RUNTIME + 8, &frame));
    assert_int_equal(frame.address, 0);
    assert_false(area_unwind(fd, entry.code_offset + entry.code_size, &frame));
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

#endif

static void what_may_fault_or_show_its_address_is_not_moved(void **state)
{
    static const char *const refused[] = {
        "\x48\x8b\x87\x10\x01\x01\x01",         /* mov 0x1010110(%rdi), %rax */
        "\x48\x8b\x44\xfc\x08",                 /* mov 8(%rsp,%rdi,8), %rax */
        "\x48\x8b\x45\x08",                     /* mov 8(%rbp), %rax, without a frame pointer */
        "\x64\x48\x8b\x04\x25\x28\x01\x01\x01", /* mov %fs:.., %rax */
        "\x48\xf7\xf1",                         /* div */
        "\xff\xd0",                             /* call *%rax */
        "\xff\x24\xc5\x01\x01\x01\x01",         /* jmp *table(,%rax,8) */
        "\xe3\x05",                             /* jrcxz */
        "\xc7\xf8\x01\x01\x01\x01",             /* xbegin */
        "\x0f\x05",                             /* syscall */
        "\xf3\x0f\x1e\xfa",                     /* endbr64 */
        "\xf2\x0f\x5e\xc1",                     /* divsd */
        "\x48\x0f\xa3\x3c\x24",                 /* bt %rdi, (%rsp) */
        "\x8e\xe0",                             /* mov %eax, %fs */
        "\x0f\x0b",                             /* ud2 */
    };
    uint8_t out[MAX_RELOCATED_BYTES];
    size_t effect_at;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        assert_false(relocate_is_possible((const uint8_t *)refused[i], strlen(refused[i]), false));
    assert_int_equal(relocate((uint8_t[]){0xeb, 0}, 2, 0x1000, UINT64_C(1) << 32, out, &effect_at),
                     0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_may_fault_or_show_its_address_is_not_moved),
#ifdef __x86_64__
        ON_BENCH(jumps_calls_and_returns_go_where_they_went),
        ON_BENCH(random_instructions_have_the_same_effect),
        ON_BENCH(a_record_has_its_frame_and_its_registers),
        ON_BENCH(an_exit_on_a_branch_is_recorded_only_when_it_is_taken),
        ON_BENCH(without_a_buffer_nothing_changes),
        ON_BENCH(an_unwinder_finds_the_instruction_and_its_stack),
#endif
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
