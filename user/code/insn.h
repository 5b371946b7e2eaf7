/* One instruction of either architecture, reduced to what the flow analysis needs: where control
 * goes, what it does to registers, and what the kernel does with a probe on it. */
#pragma once

#include "code/code.h"

enum code_flow {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_BRANCH, /* a conditional jump */
    FLOW_CALL,
    FLOW_JUMP_INDIRECT,
    FLOW_CALL_INDIRECT,
    FLOW_RETURN,
    FLOW_STOP, /* a trap */
};

/* True of every kernel from 5.15 on. */
enum code_handling {
    HANDLING_UNSAFE, /* refused, or carried out wrongly, by at least one of them */
    HANDLING_STEPPED,
    HANDLING_EMULATED,
};

enum code_insn_flag {
    INSN_SLOW = 1 << 0,     /* must stay on its side of a scope's edge */
    INSN_PADDING = 1 << 1,  /* may be filler between blocks */
    INSN_RELATIVE = 1 << 2, /* `value.offset` is an address, reckoned from the instruction's own */
    INSN_SWITCH = 1 << 3,   /* an indirect jump that the compiler marked as local */
    INSN_LOCKED = 1 << 4,   /* starts with a lock prefix */
    INSN_COMPARE = 1 << 5,  /* compares register `value.base` with `value.offset` */
    INSN_LOAD_EXCLUSIVE = 1 << 6,
    INSN_STORE_EXCLUSIVE = 1 << 7,
    INSN_ABOVE = 1 << 8,     /* a branch taken if unsigned greater */
    INSN_NOT_ABOVE = 1 << 9, /* a branch taken if not */
    INSN_CLEARS = 1 << 10,   /* sets the one register that it writes to 0 */
};

struct code_insn {
    uint64_t vaddr;
    uint64_t target; /* of a direct jump, branch or call */
    /* What `assigned` receives, or where an indirect jump or call leads. A size below 8 means that
     * the result (of a load or a copy) or the index (of a sum) is extended from so many bytes. */
    struct operand value;
    uint64_t test_mask; /* a branch: see struct condition */
    uint32_t writes;    /* a bit for each general register that changes */
    uint16_t flags;
    uint8_t size, flow, handling;
    uint8_t assigned;   /* the register whose new value is known, or REGISTER_NONE */
    uint8_t store_base; /* REGISTER_NONE if it stores nothing; REGISTER_SITE if by no register */
    uint8_t test_kind, test_code, test_register;
    uint8_t unused[2]; /* so that two can be compared as bytes */
};

struct code_machine {
    uint8_t stack_pointer, frame_pointer;
    uint8_t return_address_size; /* what a call pushes */
    uint8_t alignment;
    uint32_t arguments, results, call_clobbers; /* registers */
    /* `insn` arrives blank, with its address. */
    bool (*decode)(const struct code_view *view, const uint8_t *bytes, size_t size,
                   struct code_insn *insn);
};

extern const struct code_machine code_x86_machine, code_arm64_machine;

static inline const struct code_machine *code_machine_of(const struct code_view *view)
{
    return view->arch == ARCH_ARM64 ? &code_arm64_machine : &code_x86_machine;
}

/* False if `bytes` do not start with a whole instruction. */
bool code_decode(const struct code_view *view, uint64_t vaddr, const uint8_t *bytes, size_t size,
                 struct code_insn *insn);
bool code_decode_at(const struct code_view *view, uint64_t vaddr, struct code_insn *insn);

static inline uint32_t code_register_bit(uint8_t reg)
{
    return reg < 32 ? UINT32_C(1) << reg : 0;
}

static inline bool code_is_call(const struct code_insn *insn)
{
    return insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT;
}

static inline bool code_jumps_directly(const struct code_insn *insn)
{
    return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

/* Whether it sets `reg` to all 64 bits of register `value.base`, plus `value.offset`. */
bool code_offsets_register(const struct code_insn *insn, uint8_t reg);

/* Where an indirect jump or call leads, as BPF reads it at that instruction. */
struct operand code_target_operand(const struct code_insn *insn);

/* A site on `insn` that always holds. */
struct code_site code_site_on(const struct code_insn *insn, enum role role, uint8_t frame_register,
                              int32_t frame_offset);

/* Holds when `insn` jumps, or when it does not. Always holds unless it is a branch. */
struct condition code_branch_condition(const struct code_insn *insn, bool taken);
