#include "unwind/unwind.h"

#include "bpf/probe.h"
#include "unwind/numbers.h"
#include "unwind/rules.h"

#include <string.h>

/* Above these, arm64 keeps a return address's signature. */
#define ARM64_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
/* Where the registers are in the kernel's signal frame, once its return address is popped. */
#define X86_SIGNAL_REGISTERS 40
#define ARM64_SIGNAL_REGISTERS 312

struct walk {
    const struct unwind_input *input;
    struct unwind_registers registers;
    uint8_t sp, fp;   /* their numbers */
    bool returned_to; /* else it was interrupted at its pc */
    bool sp_unsure;   /* an arm64 frame record does not say where its frame ends */
    size_t chained;   /* how many of the chain's addresses have been passed */
    bool left_stack;  /* so that only the chain can go on */
};

struct unwind_registers unwind_registers_of(enum arch arch, const uint64_t *words)
{
    enum {
        X86_RIP = 16
    };
    static const uint8_t x86[] = {X86_RAX, X86_RDX, X86_RCX, X86_RBX, X86_RSI, X86_RDI,
                                  X86_RBP, X86_RSP, X86_R8,  X86_R9,  X86_R10, X86_R11,
                                  X86_R12, X86_R13, X86_R14, X86_R15, X86_RIP};
    struct unwind_registers registers = {0};

    if (arch == ARCH_ARM64) {
        memcpy(registers.values, words, sizeof registers.values);
        registers.pc = words[UNWIND_REGISTERS];
        return registers;
    }
    for (size_t i = 0; i < ARRAY_LEN(x86); i++)
        registers.values[i] = words[x86[i]];
    registers.pc = words[X86_RIP];
    return registers;
}

uint64_t *unwind_stack_pointer(enum arch arch, struct unwind_registers *registers)
{
    return &registers->values[arch == ARCH_X86_64 ? DWARF_X86_SP : DWARF_ARM64_SP];
}

static bool find_frame_address(const struct walk *walk, const struct unwind_rule *rule,
                               struct expression_state *state)
{
    bool is_value;

    if (rule->frame.count)
        return expression_evaluate(&rule->frame, state, &state->frame_address, &is_value);
    state->frame_address =
        walk->registers.values[rule->frame_register] + (uint64_t)rule->frame_offset;
    if (!walk->sp_unsure || rule->frame_register != walk->sp)
        return true;
    /* The frame pointer points at the place where this frame saved it. */
    for (size_t i = 0; i < rule->saved_count; i++)
        if (rule->saved[i].number == walk->fp && !rule->saved[i].expression.count)
            state->frame_address =
                walk->registers.values[walk->fp] - (uint64_t)rule->saved[i].offset;
    return true;
}

static bool restore(const struct saved_register *saved, const struct expression_state *state,
                    uint64_t *value)
{
    uint64_t result = state->frame_address + (uint64_t)saved->offset;
    bool is_value = false;

    if (saved->expression.count &&
        !expression_evaluate(&saved->expression, state, &result, &is_value))
        return false;
    if (is_value)
        *value = result;
    return is_value || unwind_read(state->memory, result, value);
}

static bool step_by_rule(struct walk *walk, const struct unwind_rule *rule)
{
    struct expression_state state = {&walk->registers, &walk->input->stack, 0};
    struct unwind_registers caller = walk->registers;
    bool has_return = false;

    if (!find_frame_address(walk, rule, &state))
        return false;
    for (size_t i = 0; i < rule->saved_count; i++) {
        const struct saved_register *saved = &rule->saved[i];
        bool restored = restore(saved, &state, &caller.values[saved->number]);

        if (saved->number == rule->return_register && !restored)
            return false;
        has_return |= saved->number == rule->return_register;
    }
    /* Only a function that has made no call can still have its return address in a register. */
    uint64_t sp = walk->registers.values[walk->sp];
    if (state.frame_address < sp ||
        (walk->returned_to && (!has_return || state.frame_address == sp)))
        return false;
    caller.values[walk->sp] = state.frame_address;
    caller.pc = caller.values[rule->return_register];
    walk->registers = caller;
    walk->returned_to = !rule->interrupts;
    walk->sp_unsure = false;
    return true;
}

static bool step_by_frame_pointer(struct walk *walk)
{
    uint64_t *values = walk->registers.values, record = values[walk->fp];

    if (record < values[walk->sp] || record % sizeof record ||
        !unwind_read(&walk->input->stack, record, &values[walk->fp]) ||
        !unwind_read(&walk->input->stack, record + sizeof record, &walk->registers.pc))
        return false;
    values[walk->sp] = record + 2 * sizeof record;
    walk->returned_to = true;
    walk->sp_unsure = walk->input->arch == ARCH_ARM64;
    return true;
}

static bool step_over_signal(struct walk *walk)
{
    /* The DWARF number of each word of struct sigcontext. */
    static const uint8_t x86[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7};
    bool is_x86 = walk->input->arch == ARCH_X86_64;
    uint64_t at =
        walk->registers.values[walk->sp] + (is_x86 ? X86_SIGNAL_REGISTERS : ARM64_SIGNAL_REGISTERS);

    for (size_t i = 0; i < (is_x86 ? ARRAY_LEN(x86) : UNWIND_REGISTERS); i++, at += sizeof at)
        if (!unwind_read(&walk->input->stack, at, &walk->registers.values[is_x86 ? x86[i] : i]))
            return false;
    walk->returned_to = walk->sp_unsure = false;
    return unwind_read(&walk->input->stack, at, &walk->registers.pc);
}

static uint64_t next_in_chain(const struct walk *walk)
{
    const struct unwind_input *input = walk->input;
    uint64_t address = walk->chained < input->chain_length ? input->chain[walk->chained] : 0;

    return input->arch == ARCH_ARM64 ? address & ARM64_ADDRESS_MASK : address;
}

static bool step_by_chain(struct walk *walk)
{
    walk->left_stack = walk->returned_to = true;
    walk->registers.pc = next_in_chain(walk);
    return walk->registers.pc;
}

static bool step(struct walk *walk, const struct unwind_rule *rule)
{
    switch (walk->left_stack ? RULE_OTHER_STACK : rule ? rule->kind : RULE_NONE) {
    case RULE_OTHER_STACK:
        return step_by_chain(walk);
    case RULE_NONE:
        return step_by_frame_pointer(walk);
    case RULE_STEP:
        return step_by_rule(walk, rule);
    case RULE_SIGNAL:
        return step_over_signal(walk);
    default:
        return false;
    }
}

static bool leave_detour(struct walk *walk, const struct unwind_code *code)
{
    uint64_t *sp = &walk->registers.values[walk->sp];

    walk->returned_to = false;
    walk->registers.pc = code->resume;
    if (!code->resume && !unwind_read(&walk->input->stack, *sp, &walk->registers.pc))
        return false;
    *sp += code->resume ? code->pushed_bytes : sizeof *sp;
    return true;
}

size_t unwind(const struct unwind_input *input, struct unwind_frame *frames, size_t most,
              bool *complete)
{
    bool x86 = input->arch == ARCH_X86_64;
    struct walk walk = {.input = input,
                        .registers = input->registers,
                        .sp = x86 ? DWARF_X86_SP : DWARF_ARM64_SP,
                        .fp = x86 ? DWARF_X86_FP : DWARF_ARM64_FP};
    size_t count = 0, detours = 0;

    *complete = false;
    while (count < most) {
        struct unwind_frame frame = {0};

        if (x86)
            walk.registers.values[DWARF_X86_PC] = walk.registers.pc;
        else
            walk.registers.pc &= ARM64_ADDRESS_MASK;
        walk.chained += walk.returned_to && walk.registers.pc == next_in_chain(&walk);
        frame.address = walk.registers.pc - walk.returned_to;
        /* The innermost address is certain. Any other that holds no code comes from a bad step. */
        if (!input->find(input->context, frame.address, &frame.code) && count)
            break;
        if (frame.code.is_detour) {
            if (detours++ == most + 2 || !leave_detour(&walk, &frame.code))
                break;
            continue;
        }
        const struct unwind_rule *rule =
            frame.code.rules
                ? unwind_rules_find(frame.code.rules, frame.code.vaddr, walk.returned_to)
                : NULL;
        if (rule && rule->planted) {
            frame.address += walk.returned_to;
            frame.code.vaddr += walk.returned_to;
        }
        frames[count++] = frame;
        *complete = rule && rule->kind == RULE_ROOT;
        if (*complete || !step(&walk, rule))
            break;
    }
    return count;
}
