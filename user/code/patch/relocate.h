/* Moving one x86-64 instruction to another address, where it must have the same effect. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JUMP_BYTES 5
#define SHORT_JUMP_BYTES 2
#define MAX_INSTRUCTION_BYTES 15
#define MAX_RELOCATED_BYTES (MAX_INSTRUCTION_BYTES + JUMP_BYTES)

/* Whether it can run elsewhere unnoticed. It then cannot fault, short of a stack overflow: it
 * touches only the stack and globals. `frame_pointer` says that rbp points into the stack. */
bool relocate_is_possible(const uint8_t *bytes, size_t size, bool frame_pointer);

/* Writes code for address `to` that does what the instruction at `from` does, and then goes on
 * where that would. A call becomes a jump: its return address must have been pushed already.
 * Returns the length, or 0 if something that it refers to is out of reach. `effect_at` is set to
 * the offset from which the instruction has been carried out and only the way back is left. */
size_t relocate(const uint8_t *bytes, size_t size, uint64_t from, uint64_t to,
                uint8_t out[MAX_RELOCATED_BYTES], size_t *effect_at);

/* Writes the four bytes by which an instruction that ends at `end` refers to `target`. */
bool relocate_refer(uint8_t *field, uint64_t end, uint64_t target);
