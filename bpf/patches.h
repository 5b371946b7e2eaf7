/* The records that trampolines append to a marker buffer (see usdt/scopetop.h):
 *   0   the cycle counter
 *   1   id | length in words << 4 | PATCH_OP
 *   2   the frame
 *   3.. the site's operands, a register each */
#pragma once

#define PATCH_OP 15
#define PATCH_ID_SHIFT 16
/* In word 1, as the id's lowest bit: a flush comes after this record's time, not before. */
#define PATCH_ENDS 0x10000
