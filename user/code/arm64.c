/* arm64 instructions, by their encoding groups in the Arm Architecture Reference Manual. What the
 * kernel does with each is in its arch/arm64/kernel/probes/decode-insn.c.
 *
 * Only the groups read here are stepped; any other word is slow and unsafe to probe. */
#include "code/insn.h"

#define ZERO_OR_SP 31

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((UINT32_C(1) << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    int64_t sign = INT64_C(1) << (width - 1);

    return ((int64_t)field(word, low, width) ^ sign) - sign;
}

/* For a field in which 31 means the zero register. */
static uint8_t plain_register(uint32_t word, unsigned low)
{
    return field(word, low, 5) == ZERO_OR_SP ? REGISTER_NONE : field(word, low, 5);
}

static void assign(struct code_insn *insn, uint8_t reg, uint8_t base, int64_t offset)
{
    insn->writes |= code_register_bit(reg);
    insn->assigned = reg;
    insn->value.base = base;
    insn->value.offset = offset;
}

static void forbid(struct code_insn *insn)
{
    insn->handling = HANDLING_UNSAFE;
    insn->flags |= INSN_SLOW;
}

static void read_immediate_operation(uint32_t word, struct code_insn *insn)
{
    uint8_t target = plain_register(word, 0);
    bool wide = word >> 31;

    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        uint64_t offset = (uint64_t)(signed_field(word, 5, 19) * 4 + field(word, 29, 2));

        assign(insn, target, REGISTER_NONE,
               (int64_t)(wide ? (insn->vaddr & ~UINT64_C(0xfff)) + (offset << 12)
                              : insn->vaddr + offset));
        insn->flags |= wide ? 0 : INSN_RELATIVE;
        insn->handling = HANDLING_EMULATED;
    } else if ((word & 0x1f800000) == 0x11000000) { /* add, sub */
        int64_t amount = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
        bool subtracts = field(word, 30, 1), sets_flags = field(word, 29, 1);

        assign(insn, sets_flags ? target : field(word, 0, 5), field(word, 5, 5),
               subtracts ? -amount : amount);
        insn->value.size = wide ? 8 : 4;
        if (subtracts && insn->assigned == REGISTER_NONE) {
            insn->flags |= INSN_COMPARE;
            insn->value.offset = amount;
        }
    } else if ((word & 0x1f800000) == 0x11800000 ||
               ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3)) {
        insn->writes = code_register_bit(field(word, 0, 5)); /* addg, and, orr, eor: may set sp */
    } else {
        insn->writes = code_register_bit(target);
    }
}

static void read_register_operation(uint32_t word, struct code_insn *insn)
{
    uint8_t target = plain_register(word, 0);

    if ((word & 0x1fe00000) == 0x1a400000) /* ccmp, ccmn */
        return;
    insn->writes = code_register_bit(target);
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) { /* mov */
        assign(insn, target, plain_register(word, 16), 0);
        insn->value.size = word >> 31 ? 8 : 4;
    } else if ((word & 0xffe0f000) == 0x8b000000) { /* add, shifted left by up to 3 */
        assign(insn, target, plain_register(word, 5), 0);
        insn->value.index = plain_register(word, 16);
        insn->value.scale = 1 << field(word, 10, 2);
    } else if ((word & 0xffe01000) == 0x8b200000 && field(word, 16, 5) != ZERO_OR_SP) {
        assign(insn, field(word, 0, 5), field(word, 5, 5), 0); /* add, extended */
        insn->value.index = field(word, 16, 5);
        insn->value.scale = 1 << field(word, 10, 2);
        insn->value.size = 1 << field(word, 13, 2);
        insn->value.format = field(word, 15, 1) ? OPERAND_SIGNED : OPERAND_UNSIGNED;
    } else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0xffe0fc00) == 0x9ac01000) {
        insn->writes = code_register_bit(field(word, 0, 5)); /* sub, extended; irg: may set sp */
    } else if ((word & 0x7fe0f800) == 0x1ac00800) {          /* udiv, sdiv */
        insn->flags |= INSN_SLOW;
    } else if ((word & 0xffff0000) == 0xdac10000) { /* pointer authentication may trap */
        insn->handling = HANDLING_UNSAFE;
    }
}

static void read_vector_operation(uint32_t word, struct code_insn *insn)
{
    /* Conversions and moves to a general register; the other direction is counted too. */
    if ((word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000 ||
        (word & 0xbfe0ec00) == 0x0e002c00)
        insn->writes = code_register_bit(plain_register(word, 0));
    /* fdiv and fsqrt, scalar and vector */
    if ((word & 0xff20fc00) == 0x1e201800 || (word & 0xff3ffc00) == 0x1e21c000 ||
        (word & 0xbfa0fc00) == 0x2e20fc00 || (word & 0xbfbffc00) == 0x2ea1f800)
        insn->flags |= INSN_SLOW;
}

static void read_single_transfer(uint32_t word, struct code_insn *insn)
{
    unsigned log_size = field(word, 30, 2), operation = field(word, 22, 2);
    bool vector = field(word, 26, 1), scaled = field(word, 24, 1);
    bool indexed = !scaled && field(word, 21, 1);
    bool loads = vector ? operation & 1 : operation != 0;
    uint8_t base = field(word, 5, 5), target = plain_register(word, 0);

    if (indexed && field(word, 10, 2) != 2) { /* atomics, and loads that authenticate */
        insn->writes = code_register_bit(target);
        insn->store_base = REGISTER_SITE;
        insn->flags |= INSN_SLOW;
        if (field(word, 10, 2))
            forbid(insn);
        return;
    }
    if (vector || !loads || (log_size == 3 && operation == 2)) /* the last is a prefetch */
        target = REGISTER_NONE;
    insn->writes = code_register_bit(target);
    if (!loads)
        insn->store_base = base;
    if (!scaled && !indexed && field(word, 10, 1)) {
        assign(insn, base, base, signed_field(word, 12, 9));
    } else if (target != REGISTER_NONE) {
        assign(insn, target, base, 0);
        insn->value.in_memory = true;
        insn->value.size = 1 << log_size;
        insn->value.format = operation >= 2 ? OPERAND_SIGNED : OPERAND_UNSIGNED;
        if (indexed) {
            insn->value.index = plain_register(word, 16);
            insn->value.scale = field(word, 12, 1) ? 1 << log_size : 1;
        } else {
            insn->value.offset =
                scaled ? (int64_t)field(word, 10, 12) << log_size : signed_field(word, 12, 9);
        }
    }
}

static void read_pair_transfer(uint32_t word, struct code_insn *insn)
{
    bool vector = field(word, 26, 1), loads = field(word, 22, 1);
    unsigned kind = field(word, 30, 2), size = vector ? 4U << kind : 4U << (kind >> 1);
    uint8_t base = field(word, 5, 5);

    if (!vector && !loads && kind == 1) /* stgp */
        size = 16;
    if (!loads)
        insn->store_base = base;
    else if (!vector)
        insn->writes = code_register_bit(plain_register(word, 0)) |
                       code_register_bit(plain_register(word, 10));
    if (field(word, 23, 1))
        assign(insn, base, base, signed_field(word, 15, 7) * size);
}

static void read_transfer(uint32_t word, struct code_insn *insn)
{
    if ((word & 0x3a000000) == 0x38000000) {
        read_single_transfer(word, insn);
    } else if ((word & 0x3a000000) == 0x28000000) {
        read_pair_transfer(word, insn);
    } else if ((word & 0x3b000000) == 0x18000000) { /* a literal: newer kernels refuse the probe */
        bool vector = field(word, 26, 1);

        assign(insn, vector || word >> 30 == 3 ? REGISTER_NONE : plain_register(word, 0),
               REGISTER_NONE, (int64_t)(insn->vaddr + (uint64_t)signed_field(word, 5, 19) * 4));
        insn->value.in_memory = true;
        insn->value.size = vector ? 4 << field(word, 30, 2) : 4 << field(word, 30, 1);
        insn->flags |= INSN_RELATIVE;
        insn->handling = HANDLING_UNSAFE;
    } else if ((word & 0xbe000000) == 0x0c000000) { /* vector structures */
        if (!field(word, 22, 1))
            insn->store_base = field(word, 5, 5);
        if (field(word, 23, 1))
            insn->writes = code_register_bit(field(word, 5, 5));
    } else if ((word & 0x3fe00000) == 0x08c00000) { /* ldar: the kernel counts it as exclusive */
        insn->writes = code_register_bit(plain_register(word, 0));
        insn->handling = HANDLING_UNSAFE;
    } else {
        forbid(insn);
        insn->store_base = REGISTER_SITE;
        insn->writes = code_register_bit(plain_register(word, 0)) |
                       code_register_bit(plain_register(word, 16));
        /* Not casp, which shares the group. */
        if ((word & 0x3f800000) == 0x08000000 && (word & 0x80200000) != 0x00200000)
            insn->flags |= field(word, 22, 1) ? INSN_LOAD_EXCLUSIVE : INSN_STORE_EXCLUSIVE;
        if ((word & 0xff200400) == 0xd9200400) /* a tag store that moves its base */
            insn->writes |= code_register_bit(field(word, 5, 5));
    }
}

static void read_system(uint32_t word, struct code_insn *insn)
{
    unsigned hint = field(word, 5, 7);

    if (word == 0xd503201f) { /* nop; emulated only from 6.13 on */
        insn->flags |= INSN_PADDING;
    } else if ((word & 0xfffff01f) == 0xd503201f && (hint == 7 || (hint >= 24 && hint < 40))) {
        /* bti, and signing or checking the return address: the kernel refuses some of them. */
        insn->handling = HANDLING_UNSAFE;
        insn->writes = hint < 32 ? code_register_bit(ARM64_LR) : 0;
    } else if ((word & 0xfff00000) == 0xd5300000) { /* mrs may trap, unless of the thread pointer */
        insn->writes = code_register_bit(plain_register(word, 0));
        if ((word & ~UINT32_C(31)) != 0xd53bd040)
            forbid(insn);
    } else {
        forbid(insn);
        if ((word & 0xffe0001f) == 0xd4000001) /* svc */
            insn->writes = code_register_bit(0);
        else if ((word & 0xff000000) == 0xd4000000) /* brk, hlt */
            insn->flow = FLOW_STOP;
    }
}

static void read_indirect(uint32_t word, struct code_insn *insn)
{
    static const uint8_t flows[] = {FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT, FLOW_RETURN, FLOW_STOP};

    insn->flow = field(word, 23, 1) ? FLOW_STOP : flows[field(word, 21, 2)];
    insn->value.base = plain_register(word, 5);
    /* Only the forms that authenticate nothing. */
    if ((word & 0xff9ffc1f) != 0xd61f0000 || insn->flow == FLOW_STOP)
        insn->handling = HANDLING_UNSAFE;
}

static void read_branch(uint32_t word, struct code_insn *insn)
{
    int64_t distance = signed_field(word, 5, 19);

    insn->handling = HANDLING_EMULATED;
    insn->flow = FLOW_BRANCH;
    if ((word & 0x7c000000) == 0x14000000) {
        insn->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        distance = signed_field(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000) {
        insn->test_kind = CONDITION_FLAGS;
        insn->test_code = field(word, 0, 4);
        if (insn->test_code == 8 || insn->test_code == 9)
            insn->flags |= insn->test_code == 8 ? INSN_ABOVE : INSN_NOT_ABOVE;
        if (insn->test_code >= 14)
            insn->flow = FLOW_JUMP;
        if (field(word, 4, 1) || insn->test_code >= 14) /* bc.cond, b.al */
            insn->handling = HANDLING_UNSAFE;
    } else if ((word & 0x7c000000) == 0x34000000) { /* cbz, cbnz, tbz, tbnz */
        insn->test_kind = field(word, 24, 1) ? CONDITION_NONZERO : CONDITION_ZERO;
        insn->test_register = plain_register(word, 0);
        insn->test_mask = word >> 31 ? UINT64_MAX : UINT32_MAX;
        if (field(word, 25, 1)) {
            insn->test_mask = UINT64_C(1) << (field(word, 31, 1) << 5 | field(word, 19, 5));
            distance = signed_field(word, 5, 14);
        }
        if (insn->test_register == REGISTER_NONE)
            insn->handling = HANDLING_UNSAFE;
    } else if ((word & 0x7e000000) == 0x74000000) { /* compare two values and branch */
        distance = signed_field(word, 5, 9);
        insn->handling = HANDLING_UNSAFE;
    } else if ((word & 0xfe000000) == 0xd6000000) {
        read_indirect(word, insn);
        return;
    } else {
        insn->handling = HANDLING_STEPPED;
        insn->flow = FLOW_NEXT;
        read_system(word, insn);
        return;
    }
    insn->target = insn->vaddr + (uint64_t)distance * 4;
}

static bool decode(const struct code_view *view, const uint8_t *bytes, size_t size,
                   struct code_insn *insn)
{
    uint32_t word;

    (void)view;
    if (size < 4)
        return false;
    word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
    insn->size = 4;
    insn->handling = HANDLING_STEPPED;
    if ((word & 0x1c000000) == 0x10000000) {
        read_immediate_operation(word, insn);
    } else if ((word & 0x1c000000) == 0x14000000) {
        read_branch(word, insn);
    } else if ((word & 0x0a000000) == 0x08000000) {
        read_transfer(word, insn);
    } else if ((word & 0x0e000000) == 0x0a000000) {
        read_register_operation(word, insn);
    } else if ((word & 0x0e000000) == 0x0e000000) {
        read_vector_operation(word, insn);
    } else if (word >> 16 == 0) { /* udf */
        forbid(insn);
        insn->flow = FLOW_STOP;
        insn->flags |= INSN_PADDING;
    } else { /* SVE and SME; addvl and addpl may move the stack pointer */
        forbid(insn);
        insn->writes = code_register_bit(
            (word & 0xffa0f000) == 0x04205000 ? field(word, 0, 5) : plain_register(word, 0));
    }
    return true;
}

const struct code_machine code_arm64_machine = {
    .stack_pointer = ARM64_SP,
    .frame_pointer = ARM64_FP,
    .return_address_size = 0,
    .alignment = 4,
    .arguments = 0xff,
    .results = 1,
    .call_clobbers = 0x7ffff | UINT32_C(1) << ARM64_LR,
    .decode = decode,
};
