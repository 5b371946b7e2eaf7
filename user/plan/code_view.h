/* A file as the disassembler sees it: extents by symbol or unwind table, and frames. */
#pragma once

#include "code/code.h"
#include "elf/binary.h"

/* Valid as long as the binary. Loads its functions. */
struct code_view code_view_of(struct binary *binary);

/* Whether the unwind tables mark `vaddr` as a signal's return path. */
bool code_view_is_signal_frame(struct binary *binary, uint64_t vaddr);

/* The address of the nth nop that only pads the room between two functions, or 0. A probe there
 * is harmless and, as nothing runs it, free. */
uint64_t code_view_padding(struct binary *binary, size_t nth);
