/* The DWARF numbers of the registers that unwinding names. */
#pragma once

enum {
    DWARF_X86_FP = 6,
    DWARF_X86_SP = 7,
    DWARF_X86_PC = 16,
    DWARF_ARM64_FP = 29,
    DWARF_ARM64_LR = 30,
    DWARF_ARM64_SP = 31,
};
