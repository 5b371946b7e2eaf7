/* What BPF does at one probe site. The planner fills it in; the BPF programs only carry it out. */
#pragma once

#include <linux/types.h>

/* A register is its index among the 64-bit words of struct pt_regs. On arm64, xN is N. */
enum x86_register {
    X86_R15,
    X86_R14,
    X86_R13,
    X86_R12,
    X86_RBP,
    X86_RBX,
    X86_R11,
    X86_R10,
    X86_R9,
    X86_R8,
    X86_RAX,
    X86_RCX,
    X86_RDX,
    X86_RSI,
    X86_RDI,
    X86_RSP = 19,
};

enum arm64_register {
    ARM64_FP = 29,
    ARM64_LR = 30,
    ARM64_SP = 31,
};

enum pseudo_register {
    REGISTER_FRAME = 252, /* the canonical frame address; only until the site is known */
    REGISTER_SITE = 253,  /* the address of the probed instruction */
    REGISTER_TLS = 254,   /* the thread pointer */
    REGISTER_NONE = 255,
};

enum operand_format {
    OPERAND_UNSIGNED,
    OPERAND_SIGNED,
    OPERAND_FLOAT,
    OPERAND_POINTER,
    OPERAND_STRING,       /* points at text that ends with a NUL */
    OPERAND_SIZED_STRING, /* points at text; the next operand is its length and is no argument */
    OPERAND_CHARACTERS,   /* text that lies where the last hop leads */
};

/* base + index * scale + offset, or what memory holds there. */
struct operand {
    __s64 offset;
    __u8 base, index, scale;
    __u8 in_memory;
    __u8 shift; /* bits to drop first, for %ah */
    __u8 size;  /* up to 8 bytes */
    __u8 format;
    __u8 bits; /* of a bit-field, else 0 */
};

/* With hops, the operand is a pointer at first. Each hop adds its offset to that and reads what is
 * there: another pointer, or in the end the value, which has the operand's size and format. */
struct operand_path {
    __u8 first_hop, hop_count;
    __u16 text_limit; /* in bytes, or 0 for the usual one */
};

enum condition_kind {
    CONDITION_ALWAYS,
    CONDITION_FLAGS,   /* `code` is the architecture's four-bit condition code */
    CONDITION_ZERO,    /* (value & mask) == 0 */
    CONDITION_NONZERO, /* (value & mask) != 0 */
    CONDITION_OUTSIDE, /* value, a jump's target, is in neither range */
};

/* A hit whose condition fails has ROLE_NONE. */
struct condition {
    struct operand value;
    __u64 mask;
    struct {
        __s32 start, end; /* from the site */
    } ranges[2];
    __u32 kind, code;
};

enum probe_kind {
    PROBE_PLAIN,
    /* The probes of usdt/scopetop.h, whose operands are in fixed registers. */
    PROBE_MARKER, /* one record */
    PROBE_FLUSH,  /* the thread's buffer */
    PROBE_RETIRE, /* a buffer that is about to be unmapped */
};

enum probe_flag {
    PROBE_GO = 1 << 0,     /* frames belong to the goroutine and count from its stack's top */
    PROBE_KEYED = 1 << 1,  /* args[0] is the key and is no argument */
    PROBE_CALLER = 1 << 2, /* report the return address, which lies just below the frame */
    PROBE_OWN = 1 << 3,    /* in the tracer itself, to measure what a hit costs */
    /* Each operand is just a register below PROBE_LOW_REGISTERS. Only BPF's copy has this. */
    PROBE_IN_REGISTERS = 1 << 4,
};

#define PROBE_LOW_REGISTERS 16 /* those of arguments and results are among them */
#define PROBE_MAX_OPERANDS 6
#define PROBE_MAX_HOPS 12     /* for all operands together */
#define PROBE_MAX_STRING 1024 /* with its NUL; longer text is cut */

struct probe_spec {
    __u8 kind, flags;
    __u8 operand_count;
    __u8 frame_register; /* the stack pointer or the frame pointer */
    __s32 frame_offset;  /* frame = register + offset */
    struct condition condition;
    struct operand args[PROBE_MAX_OPERANDS];
    struct operand_path paths[PROBE_MAX_OPERANDS];
    __s32 hops[PROBE_MAX_HOPS];
};

/* Whether operand `index` is just one of the processor's registers, so that reading cannot fault.
 */
static inline int operand_is_register(const struct probe_spec *spec, __u32 index)
{
    const struct operand *operand = &spec->args[index];

    return operand->base < REGISTER_FRAME && operand->index == REGISTER_NONE && !operand->offset &&
           !operand->in_memory && operand->format < OPERAND_STRING && !spec->paths[index].hop_count;
}
