/* How to get from a frame of one file to its caller: from .eh_frame, .debug_frame or Go's table.
 * Each address is looked up once, and its rule is remembered. */
#pragma once

#include "elf/binary.h"
#include "unwind/expression.h"

enum unwind_rule_kind {
    RULE_NONE,        /* no table knows the address */
    RULE_ROOT,        /* there is no caller */
    RULE_OTHER_STACK, /* the caller is on another stack, to which the frame pointers lead */
    RULE_STEP,
    RULE_SIGNAL, /* the kernel's signal frame is at the stack pointer */
};

/* A register's value in the caller: at an offset from the frame's address, or by an expression. */
struct saved_register {
    uint8_t number;
    int64_t offset;
    struct expression expression; /* if it has any operations */
};

struct unwind_rule {
    uint8_t kind;
    uint8_t frame_register, return_register;
    uint8_t saved_count;
    bool interrupts; /* the caller made no call */
    bool planted;    /* no call pushed the address that returns here */
    int64_t frame_offset;
    struct expression frame; /* instead of register and offset, if it has any operations */
    struct saved_register saved[];
};

/* `binary` must outlive it. */
struct unwind_rules *unwind_rules_new(struct binary *binary);
void unwind_rules_free(struct unwind_rules *rules);

/* Valid until the next call. `returned_to`: `vaddr` is one less than a return address. */
const struct unwind_rule *unwind_rules_find(struct unwind_rules *rules, uint64_t vaddr,
                                            bool returned_to);
