#include "code/patch/relocate.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define OPCODE_JUMP 0xe9
#define MODRM_JUMP_RELATIVE 0x25

struct movable {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, size_t size, struct movable *insn)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &insn->info, insn->operands));
}

static bool is_direct(const struct movable *insn)
{
    return insn->info.raw.imm[0].is_relative;
}

static bool refers_to_global(const struct movable *insn)
{
    for (unsigned i = 0; i < insn->info.operand_count; i++)
        if (insn->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            insn->operands[i].mem.base == ZYDIS_REGISTER_RIP)
            return true;
    return false;
}

static bool cannot_fault(const struct movable *insn, const ZydisDecodedOperand *operand,
                         bool frame_pointer)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return true;
    ZydisRegister base = operand->mem.base;

    if (insn->info.address_width != 64 && !is_direct(insn))
        return false;
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return true;
    return operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.segment != ZYDIS_REGISTER_FS &&
           operand->mem.segment != ZYDIS_REGISTER_GS &&
           (base == ZYDIS_REGISTER_RSP || base == ZYDIS_REGISTER_RIP ||
            (base == ZYDIS_REGISTER_RBP && frame_pointer));
}

/* Those that only compute and copy. Anything else may trap, or show its own address. */
static bool is_plain(const struct movable *insn)
{
    switch (insn->info.meta.category) {
    case ZYDIS_CATEGORY_BINARY:
        return insn->info.mnemonic != ZYDIS_MNEMONIC_DIV &&
               insn->info.mnemonic != ZYDIS_MNEMONIC_IDIV;
    case ZYDIS_CATEGORY_MISC:
        return insn->info.mnemonic == ZYDIS_MNEMONIC_LEA;
    case ZYDIS_CATEGORY_CONVERT:
        return insn->info.meta.isa_ext == ZYDIS_ISA_EXT_BASE ||
               insn->info.meta.isa_ext == ZYDIS_ISA_EXT_LONGMODE;
    case ZYDIS_CATEGORY_BITBYTE: /* a bit's number in a register reaches far beyond the operand */
        return insn->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY ||
               insn->operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER;
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
        return true;
    default:
        return false;
    }
}

static bool is_flag_branch(const ZydisDecodedInstruction *info)
{
    return (info->opcode & 0xf0) == (info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);
}

bool relocate_is_possible(const uint8_t *bytes, size_t size, bool frame_pointer)
{
    struct movable insn;

    if (!decode(bytes, size, &insn) || insn.info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        insn.info.attributes & (ZYDIS_ATTRIB_IS_PRIVILEGED | ZYDIS_ATTRIB_HAS_LOCK))
        return false;
    for (unsigned i = 0; i < insn.info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &insn.operands[i];

        if (!cannot_fault(&insn, operand, frame_pointer) ||
            (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT))
            return false;
    }
    /* Processors disagree on what this prefix does to a jump. */
    if (insn.info.meta.branch_type && insn.info.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)
        return false;
    switch (insn.info.meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return is_direct(&insn) || refers_to_global(&insn);
    case ZYDIS_CATEGORY_COND_BR:
        return is_flag_branch(&insn.info);
    case ZYDIS_CATEGORY_UNCOND_BR:
        return insn.info.mnemonic == ZYDIS_MNEMONIC_JMP;
    case ZYDIS_CATEGORY_RET:
        return insn.info.mnemonic == ZYDIS_MNEMONIC_RET;
    default:
        return is_plain(&insn);
    }
}

bool relocate_refer(uint8_t *field, uint64_t end, uint64_t target)
{
    int32_t distance = (int32_t)(target - end);

    memcpy(field, &distance, sizeof distance);
    return end + (uint64_t)(int64_t)distance == target;
}

static bool put_jump(uint8_t *out, uint64_t at, uint64_t target)
{
    out[0] = OPCODE_JUMP;
    return relocate_refer(out + 1, at + JUMP_BYTES, target);
}

size_t relocate(const uint8_t *bytes, size_t size, uint64_t from, uint64_t to,
                uint8_t out[MAX_RELOCATED_BYTES], size_t *effect_at)
{
    struct movable insn;

    if (!decode(bytes, size, &insn))
        return 0;
    ZydisInstructionCategory category = insn.info.meta.category;
    size_t length = insn.info.length;
    uint64_t next = from + length, target = next + (uint64_t)insn.info.raw.imm[0].value.s;
    bool reaches = true;

    if (category == ZYDIS_CATEGORY_COND_BR) {
        length = 6;
        out[0] = 0x0f;
        out[1] = 0x80 | (insn.info.opcode & 0xf);
        reaches = relocate_refer(out + 2, to + length, target);
    } else if (is_direct(&insn)) {
        length = JUMP_BYTES;
        reaches = put_jump(out, to, target);
    } else {
        memcpy(out, bytes, length);
        if (refers_to_global(&insn))
            reaches = relocate_refer(out + insn.info.raw.disp.offset, to + length,
                                     next + (uint64_t)insn.info.raw.disp.value);
        if (category == ZYDIS_CATEGORY_CALL)
            out[insn.info.raw.modrm.offset] = MODRM_JUMP_RELATIVE;
    }
    *effect_at = length;
    if (category != ZYDIS_CATEGORY_CALL && category != ZYDIS_CATEGORY_UNCOND_BR &&
        category != ZYDIS_CATEGORY_RET) {
        reaches &= put_jump(out + length, to + length, next);
        length += JUMP_BYTES;
    }
    return reaches ? length : 0;
}
