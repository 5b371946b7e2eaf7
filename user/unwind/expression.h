/* The DWARF expressions of unwind tables, which PLTs, signal frames, realigned stacks and
 * hand-written assembly need. libdw decodes them, but evaluates them only for a stopped process. */
#pragma once

#include "unwind/unwind.h"

#include <elfutils/libdw.h>

struct expression {
    Dwarf_Op *operations;
    size_t count;
};

struct expression_state {
    const struct unwind_registers *registers;
    const struct unwind_memory *memory;
    uint64_t frame_address;
};

bool unwind_read(const struct unwind_memory *memory, uint64_t address, uint64_t *word);

/* `*is_value` is false if the result is the address at which a register was saved. */
bool expression_evaluate(const struct expression *expression, const struct expression_state *state,
                         uint64_t *result, bool *is_value);
