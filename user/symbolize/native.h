/* The frames at an address of one file: its function, and those inlined there, with their lines. */
#pragma once

#include "elf/binary.h"
#include "stream/stacks.h"

#define NATIVE_MAX_FRAMES 32

struct native_names;

/* `binary` must outlive it. Debug information is read on first use. */
struct native_names *native_names_new(struct binary *binary);
void native_names_free(struct native_names *names);

/* Fills `frames`, outermost first, and returns how many: at least one. Their text is valid until
 * the next call. */
size_t native_names_at(struct native_names *names, uint64_t vaddr,
                       struct frame_info frames[NATIVE_MAX_FRAMES]);
