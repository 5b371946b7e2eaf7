/* x86-64 instructions, through Zydis. What the kernel does with each is in its
 * arch/x86/kernel/uprobes.c. */
#include "code/x86_cache.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define BIT(reg) (UINT32_C(1) << (reg))
#define ARGUMENTS                                                                                  \
    (BIT(X86_RDI) | BIT(X86_RSI) | BIT(X86_RDX) | BIT(X86_RCX) | BIT(X86_R8) | BIT(X86_R9))

struct x86_decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static uint8_t register_by_number(unsigned number)
{
    static const uint8_t registers[16] = {
        X86_RAX, X86_RCX, X86_RDX, X86_RBX, X86_RSP, X86_RBP, X86_RSI, X86_RDI,
        X86_R8,  X86_R9,  X86_R10, X86_R11, X86_R12, X86_R13, X86_R14, X86_R15,
    };

    return number < ARRAY_LEN(registers) ? registers[number] : REGISTER_NONE;
}

static uint8_t general_register(ZydisRegister reg)
{
    if (reg < ZYDIS_REGISTER_AL || reg > ZYDIS_REGISTER_R15)
        return REGISTER_NONE;
    return register_by_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                              ZYDIS_REGISTER_RAX);
}

static bool has_prefix(const ZydisDecodedInstruction *info, uint8_t prefix)
{
    for (unsigned i = 0; i < info->raw.prefix_count; i++) {
        if (info->raw.prefixes[i].value == prefix)
            return true;
    }
    return false;
}

/* False for what struct operand cannot express. */
static bool read_operand(const struct x86_decoded *d, const ZydisDecodedOperand *operand,
                         struct code_insn *insn)
{
    struct operand *value = &insn->value;

    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        value->offset = operand->imm.value.s;
        return true;
    }
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        value->base = general_register(operand->reg.value);
        value->size = operand->size / 8;
        return value->base != REGISTER_NONE;
    }
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || d->info.address_width != 64 ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return false;
    value->base = general_register(operand->mem.base);
    value->index = general_register(operand->mem.index);
    value->scale = operand->mem.scale ? operand->mem.scale : 1;
    value->offset = operand->mem.disp.value;
    value->in_memory = operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    value->size = (value->in_memory ? operand->size : d->info.operand_width) / 8;
    if (operand->mem.base == ZYDIS_REGISTER_RIP) {
        value->offset = (int64_t)(insn->vaddr + insn->size + (uint64_t)value->offset);
        insn->flags |= INSN_RELATIVE;
    }
    return true;
}

static void move_stack(struct code_insn *insn, uint8_t base, int64_t offset)
{
    insn->assigned = X86_RSP;
    insn->value.base = base;
    insn->value.offset = offset;
}

static void read_sum(const struct x86_decoded *d, uint8_t first, struct code_insn *insn)
{
    const ZydisDecodedOperand *second = &d->operands[1];
    bool adds = d->info.mnemonic == ZYDIS_MNEMONIC_ADD;

    if (first == REGISTER_NONE || d->info.operand_width != 64)
        return;
    if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        insn->value.offset = adds ? second->imm.value.s : -second->imm.value.s;
    else if (second->type == ZYDIS_OPERAND_TYPE_REGISTER && adds)
        insn->value.index = general_register(second->reg.value);
    else
        return;
    insn->assigned = insn->value.base = first;
}

static void read_assignment(const struct x86_decoded *d, struct code_insn *insn)
{
    const ZydisDecodedOperand *operands = d->operands;
    uint8_t first = d->info.operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER
                        ? general_register(operands[0].reg.value)
                        : REGISTER_NONE;

    switch (d->info.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        move_stack(insn, X86_RSP, -(d->info.operand_width / 8));
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        move_stack(insn, X86_RSP, d->info.operand_width / 8);
        insn->value.in_memory = d->info.mnemonic == ZYDIS_MNEMONIC_POP && first == X86_RSP;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        move_stack(insn, X86_RBP, 8);
        break;
    case ZYDIS_MNEMONIC_XCHG:
        if (insn->writes & BIT(X86_RSP))
            move_stack(insn, REGISTER_NONE, 0);
        break;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        insn->value.format = OPERAND_SIGNED;
        /* fall through */
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_LEA:
        if (first != REGISTER_NONE && operands[0].size >= 32 && read_operand(d, &operands[1], insn))
            insn->assigned = first;
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        read_sum(d, first, insn);
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (first != REGISTER_NONE && operands[0].size >= 32 &&
            operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands[1].reg.value == operands[0].reg.value)
            insn->flags |= INSN_CLEARS;
        break;
    case ZYDIS_MNEMONIC_CMP:
        if (first != REGISTER_NONE && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            insn->flags |= INSN_COMPARE;
            insn->value.base = first;
            insn->value.offset = operands[1].imm.value.s;
        }
        break;
    default:
        break;
    }
}

static void read_effects(const struct x86_decoded *d, struct code_insn *insn)
{
    const ZydisDecodedOperand *relative = NULL;

    for (unsigned i = 0; i < d->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &d->operands[i];
        bool written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && written)
            insn->writes |= code_register_bit(general_register(operand->reg.value));
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        if (operand->mem.base == ZYDIS_REGISTER_RIP)
            relative = operand;
        if (written && (insn->store_base == REGISTER_NONE || insn->store_base == X86_RSP)) {
            uint8_t base = general_register(operand->mem.base);

            insn->store_base = base == REGISTER_NONE ? REGISTER_SITE : base;
        }
    }
    read_assignment(d, insn);
    if (relative && insn->assigned == REGISTER_NONE)
        read_operand(d, relative, insn);
}

/* A retpoline is `call 1f; (a trap for speculation); 1: mov %reg,(%rsp); ret`, and a return thunk
 * has `lea 8(%rsp),%rsp` in place of the mov. Going to one is going where it leads. */
static void see_through_thunk(const struct code_view *view, struct code_insn *insn)
{
    static const uint8_t drop_and_return[] = {0x48, 0x8d, 0x64, 0x24, 0x08, 0xc3};
    size_t size = 0;
    const uint8_t *thunk = view->bytes(view->context, insn->target, &size), *end;

    if (!thunk || size < 5 || thunk[0] != 0xe8 || thunk[1] > 32 || thunk[2] || thunk[3] ||
        thunk[4] || size < 10U + thunk[1])
        return;
    end = thunk + 5 + thunk[1];
    if ((end[0] & 0xfb) == 0x48 && end[1] == 0x89 && (end[2] & 0xc7) == 0x04 && end[3] == 0x24 &&
        end[4] == 0xc3) {
        insn->flow = insn->flow == FLOW_CALL ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT;
        insn->value.base = register_by_number((end[0] & 4) << 1 | (end[2] >> 3 & 7));
    } else if (insn->flow == FLOW_JUMP && size > 10U + thunk[1] &&
               memcmp(end, drop_and_return, sizeof drop_and_return) == 0) {
        insn->flow = FLOW_RETURN;
    }
}

static void read_transfer(const struct x86_decoded *d, struct code_insn *insn)
{
    const ZydisDecodedInstruction *info = &d->info;
    bool calls = info->meta.category == ZYDIS_CATEGORY_CALL;

    insn->writes &= ~BIT(X86_RSP);
    if (d->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        insn->flow = calls ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT;
        if (!read_operand(d, &d->operands[0], insn))
            insn->handling = HANDLING_UNSAFE;
        if (has_prefix(info, 0x3e))
            insn->flags |= INSN_SWITCH;
        return;
    }
    insn->target = insn->vaddr + insn->size + d->operands[0].imm.value.u;
    if (insn->handling == HANDLING_STEPPED)
        insn->handling = HANDLING_EMULATED;
    if (has_prefix(info, 0x66))
        insn->handling = HANDLING_UNSAFE;
    if (info->meta.category != ZYDIS_CATEGORY_COND_BR) {
        insn->flow = calls ? FLOW_CALL : FLOW_JUMP;
        return;
    }
    insn->flow = FLOW_BRANCH;
    insn->test_kind = CONDITION_FLAGS;
    insn->test_code = info->opcode & 0xf;
    /* loop, jrcxz and xbegin do not go by the flags. */
    if ((info->opcode & 0xf0) != (info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80))
        insn->handling = HANDLING_UNSAFE;
    else if (info->mnemonic == ZYDIS_MNEMONIC_JNBE)
        insn->flags |= INSN_ABOVE;
    else if (info->mnemonic == ZYDIS_MNEMONIC_JBE)
        insn->flags |= INSN_NOT_ABOVE;
}

/* Enters the kernel or the hypervisor, repeats, or shows the trap flag: none can be stepped. */
static bool is_special(const struct x86_decoded *d)
{
    switch (d->info.meta.category) {
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_SEGOP:
    case ZYDIS_CATEGORY_VTX:
    case ZYDIS_CATEGORY_SGX:
    case ZYDIS_CATEGORY_WAITPKG:
        return true;
    case ZYDIS_CATEGORY_SYSTEM:
        return d->info.mnemonic != ZYDIS_MNEMONIC_RDTSC;
    default:
        break;
    }
    switch (d->info.mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
    case ZYDIS_MNEMONIC_CLI:
    case ZYDIS_MNEMONIC_STI:
    case ZYDIS_MNEMONIC_XEND:
    case ZYDIS_MNEMONIC_XABORT:
        return true;
    default:
        return d->info.attributes & (ZYDIS_ATTRIB_IS_PRIVILEGED | ZYDIS_ATTRIB_HAS_REP |
                                     ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE) ||
               (d->info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && d->info.opcode == 0x8e);
    }
}

static bool is_slow(const struct x86_decoded *d)
{
    static const ZydisMnemonic mnemonics[] = {
        ZYDIS_MNEMONIC_DIV,       ZYDIS_MNEMONIC_IDIV,     ZYDIS_MNEMONIC_DIVSS,
        ZYDIS_MNEMONIC_DIVSD,     ZYDIS_MNEMONIC_DIVPS,    ZYDIS_MNEMONIC_DIVPD,
        ZYDIS_MNEMONIC_VDIVSS,    ZYDIS_MNEMONIC_VDIVSD,   ZYDIS_MNEMONIC_VDIVPS,
        ZYDIS_MNEMONIC_VDIVPD,    ZYDIS_MNEMONIC_SQRTSS,   ZYDIS_MNEMONIC_SQRTSD,
        ZYDIS_MNEMONIC_SQRTPS,    ZYDIS_MNEMONIC_SQRTPD,   ZYDIS_MNEMONIC_VSQRTSS,
        ZYDIS_MNEMONIC_VSQRTSD,   ZYDIS_MNEMONIC_VSQRTPS,  ZYDIS_MNEMONIC_VSQRTPD,
        ZYDIS_MNEMONIC_LFENCE,    ZYDIS_MNEMONIC_SFENCE,   ZYDIS_MNEMONIC_MFENCE,
        ZYDIS_MNEMONIC_PAUSE,     ZYDIS_MNEMONIC_RDTSC,    ZYDIS_MNEMONIC_CLFLUSH,
        ZYDIS_MNEMONIC_FXSAVE,    ZYDIS_MNEMONIC_FXSAVE64, ZYDIS_MNEMONIC_FXRSTOR,
        ZYDIS_MNEMONIC_FXRSTOR64,
    };

    switch (d->info.meta.category) {
    case ZYDIS_CATEGORY_DATAXFER: /* an exchange with memory is locked */
        return d->info.mnemonic == ZYDIS_MNEMONIC_XCHG &&
               (d->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY ||
                d->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY);
    case ZYDIS_CATEGORY_X87_ALU:
    case ZYDIS_CATEGORY_GATHER:
    case ZYDIS_CATEGORY_AVX2GATHER:
    case ZYDIS_CATEGORY_SCATTER:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_PKU:
    case ZYDIS_CATEGORY_SERIALIZE:
    case ZYDIS_CATEGORY_AMX_TILE:
        return true;
    default:
        break;
    }
    for (size_t i = 0; i < ARRAY_LEN(mnemonics); i++) {
        if (d->info.mnemonic == mnemonics[i])
            return true;
    }
    return false;
}

static enum code_handling handling_of(const struct x86_decoded *d)
{
    static const uint8_t bad_prefixes[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65};
    const ZydisDecodedInstruction *info = &d->info;
    bool one_byte_opcode = info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;

    /* Some kernels take the opcode of a VEX or EVEX instruction for that of a branch or a nop. */
    if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return HANDLING_UNSAFE;
    for (size_t i = 0; info->raw.prefix_count && i < ARRAY_LEN(bad_prefixes); i++) {
        if (has_prefix(info, bad_prefixes[i]))
            return HANDLING_UNSAFE;
    }
    if (info->address_width != 64 && info->mnemonic != ZYDIS_MNEMONIC_CALL)
        return HANDLING_UNSAFE;
    /* The kernel skips any opcode 0x90, even `xchg %r8,%rax`, and refuses `66 90`. */
    if (one_byte_opcode && info->opcode == 0x90)
        return info->length == 1 || (info->mnemonic == ZYDIS_MNEMONIC_PAUSE && info->length == 2)
                   ? HANDLING_EMULATED
                   : HANDLING_UNSAFE;
    /* Newer kernels turn some long nops into calls, which may overwrite the red zone. */
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP && info->length >= 5)
        return HANDLING_UNSAFE;
    if (one_byte_opcode && (info->opcode & 0xf8) == 0x50 &&
        (info->length == 1 || (info->length == 2 && has_prefix(info, 0x41))))
        return HANDLING_EMULATED;
    return HANDLING_STEPPED;
}

static bool decode_alone(const uint8_t *bytes, size_t size, struct code_insn *insn,
                         struct x86_layout *layout)
{
    ZydisDecoder decoder;
    struct x86_decoded d;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &d.info, d.operands)) ||
        d.info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return false;
    /* Other encodings keep an opcode or a register where an immediate would be. */
    *layout = (struct x86_layout){{d.info.raw.disp.offset, d.info.raw.disp.size / 8},
                                  {d.info.raw.imm[0].offset, d.info.raw.imm[0].size / 8},
                                  d.info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY};
    insn->size = d.info.length;
    insn->handling = handling_of(&d);
    if (d.info.mnemonic == ZYDIS_MNEMONIC_NOP) {
        /* A 10-byte nop may be a marker, which must stay inside the function's scope. */
        insn->flags = INSN_PADDING | (insn->size == 10 ? INSN_SLOW : 0);
        return true;
    }
    read_effects(&d, insn);
    if (d.info.attributes & ZYDIS_ATTRIB_HAS_LOCK)
        insn->flags |= INSN_SLOW | (bytes[0] == 0xf0 ? INSN_LOCKED : 0);
    if (is_slow(&d))
        insn->flags |= INSN_SLOW;
    if (is_special(&d)) {
        insn->flags |= INSN_SLOW;
        insn->handling = HANDLING_UNSAFE;
    }

    switch (d.info.mnemonic) {
    case ZYDIS_MNEMONIC_RET:
        insn->flow = FLOW_RETURN;
        return d.info.operand_count_visible == 0;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return false;
    case ZYDIS_MNEMONIC_INT3:
        /* A debugger, or a handler of SIGTRAP, carries on after it. */
        insn->flags |= INSN_PADDING;
        break;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        insn->flow = FLOW_STOP;
        insn->handling = HANDLING_UNSAFE;
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
        insn->writes |= BIT(X86_RAX);
        break;
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
        read_transfer(&d, insn);
        break;
    default:
        if (d.info.meta.category == ZYDIS_CATEGORY_COND_BR && d.info.operand_count_visible)
            read_transfer(&d, insn);
        break;
    }
    return true;
}

static bool decode(const struct code_view *view, const uint8_t *bytes, size_t size,
                   struct code_insn *insn)
{
    if (!x86_cache_decode(view->cache, decode_alone, bytes, size, insn))
        return false;
    if (insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP)
        see_through_thunk(view, insn);
    return true;
}

const struct code_machine code_x86_machine = {
    .stack_pointer = X86_RSP,
    .frame_pointer = X86_RBP,
    .return_address_size = 8,
    .alignment = 1,
    .arguments = ARGUMENTS,
    .results = BIT(X86_RAX),
    .call_clobbers = ARGUMENTS | BIT(X86_RAX) | BIT(X86_R10) | BIT(X86_R11),
    .decode = decode,
};
