/* What a file's unwind tables say of its code: the bounds of functions, and where their frames are.
 * The tables are .eh_frame and Go's own, and both survive stripping. They load on first use. */
#pragma once

#include "elf/binary.h"

#include <elfutils/libdw.h>

struct unwind_range {
    uint64_t vaddr;
    uint32_t size;
    bool signal_frame; /* a signal's return path */
};

/* The entry of .eh_frame that holds `vaddr`, or NULL. */
const struct unwind_range *unwind_table_range(struct binary *binary, uint64_t vaddr);

/* At `vaddr` the canonical frame address is register + offset. Registers are numbered as in
 * bpf/probe.h. Go's table is used only once the file's functions are loaded. */
bool unwind_table_frame(struct binary *binary, uint64_t vaddr, uint8_t *reg, int64_t *offset);

/* Lets another thread call unwind_table_range(), and unwind_table_frame_in() with the handle that
 * this returns. That may be NULL; end it with dwarf_cfi_end(). */
Dwarf_CFI *unwind_table_for_thread(struct binary *binary);
bool unwind_table_frame_in(const struct binary *binary, Dwarf_CFI *cfi, uint64_t vaddr,
                           uint8_t *reg, int64_t *offset);

/* A number that is the same wherever an x86-64 unwinder would find the caller in the same way, or 0
 * if `cfi` has nothing for `vaddr`. It holds at least up to `*end`. */
uint64_t unwind_table_row(Dwarf_CFI *cfi, uint64_t vaddr, uint64_t *end);

/* libdw's handles, or NULL. Code built without .eh_frame may still have .debug_frame. */
Dwarf_CFI *unwind_table_eh_frame(struct binary *binary);
Dwarf_CFI *unwind_table_debug_frame(struct binary *binary);

/* The general register that DWARF knows by this number, or REGISTER_NONE. */
uint8_t unwind_table_register(enum arch arch, uint64_t dwarf_number);

/* The address of the nth nop that only pads the room between two functions, or 0. A probe there
 * is harmless and, as nothing runs it, free. */
uint64_t unwind_table_padding(struct binary *binary, size_t nth);
