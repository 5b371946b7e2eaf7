/* How one instruction is made to lead to a trampoline.
 *
 * A patch relies only on its own instruction's bytes and on padding that nothing runs, so no thread
 * can be in the middle of it, and no breakpoint on another instruction can spoil it. What it
 * changes lies within one cache line and past the first bytes of its page, where one store changes
 * all of it at once. */
#pragma once

#include <stdint.h>

#define CACHE_LINE_BYTES 64
#define PATCH_PAGE_MARGIN 32

enum patch_form {
    PATCH_NONE,
    PATCH_JUMP, /* over an instruction of five bytes or more, or a shorter exit and its padding */
    PATCH_CALL, /* a call that returns to the same place */
    PATCH_HOP,  /* a short jump over the instruction, to a jump in padding nearby */
};

struct code_patch {
    uint8_t form;
    uint8_t size;         /* of the instruction */
    int16_t hop_distance; /* from its first byte */
};
