/* From a thread's registers and a copy of its stack to the addresses of its frames. x86-64 and
 * arm64, on either host. It reads nothing but what it is given, and trusts none of that. */
#pragma once

#include "base/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNWIND_REGISTERS 32

struct unwind_rules;

/* By their numbers in DWARF. */
struct unwind_registers {
    uint64_t values[UNWIND_REGISTERS];
    uint64_t pc;
};

struct unwind_memory {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

/* What lies at an address. */
struct unwind_code {
    struct unwind_rules *rules; /* NULL for code that has no file */
    uint64_t vaddr;             /* in that file */
    /* A detour is code that a tracer has added. The thread is unwound from where it would be
     * without it: at `resume`, or if that is 0 at the address on top of the stack. */
    bool is_detour;
    uint32_t pushed_bytes;
    uint64_t resume;
    void *owner; /* the finder's own */
};

struct unwind_frame {
    uint64_t address; /* inside the call, or the instruction that was interrupted */
    struct unwind_code code;
};

struct unwind_input {
    enum arch arch;
    struct unwind_registers registers;
    struct unwind_memory stack;
    /* Returns false if no code is mapped there. */
    bool (*find)(void *context, uint64_t address, struct unwind_code *code);
    void *context;
    /* The return addresses along the frame pointers, innermost first. A 0 ends them early. */
    const uint64_t *chain;
    size_t chain_length;
};

/* From the words of the kernel's struct pt_regs. */
struct unwind_registers unwind_registers_of(enum arch arch, const uint64_t *words);
uint64_t *unwind_stack_pointer(enum arch arch, struct unwind_registers *registers);

/* Fills `frames`, innermost first, and returns how many. `*complete`: it reached the thread's root.
 */
size_t unwind(const struct unwind_input *input, struct unwind_frame *frames, size_t most,
              bool *complete);
