/* A file as the disassembler sees it: extents by symbol or unwind table, and frames. */
#pragma once

#include "code/code.h"
#include "elf/binary.h"

/* Valid as long as the binary. Loads its functions. */
struct code_view code_view_of(struct binary *binary);
