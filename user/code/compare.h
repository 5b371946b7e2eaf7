/* Whether the code in a process is still what its file holds, and so what a plan assumed. */
#pragma once

#include "base/arch.h"

#include <stddef.h>
#include <stdint.h>

enum code_likeness {
    CODE_SAME,
    CODE_TRAPPED, /* the same, but for the kernel's probes */
    CODE_CHANGED,
};

/* For CODE_TRAPPED, `*trap_at` is where the first trap is. */
enum code_likeness code_compare(enum arch arch, const uint8_t *file, const uint8_t *memory,
                                size_t size, size_t *trap_at);

/* How many bytes a probe on the instruction at `file` relies on. 0 for a long nop, which the kernel
 * rewrites in ways of its own. */
size_t code_site_bytes(enum arch arch, const uint8_t *file, size_t size);

/* How many bytes of that instruction a probe overwrites. */
size_t code_probe_bytes(enum arch arch, const uint8_t *file, size_t size);
