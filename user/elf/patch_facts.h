/* What a file says about whether code in its process may be patched. */
#pragma once

#include "elf/binary.h"

/* The binary owns the text. */
struct patch_facts {
    const char *process_hazard; /* why nothing in its process may be patched, or NULL */
    const char *own_hazard;     /* why this file may not be, or NULL */
    bool is_libc;
    bool cancels_threads, cancels_anywhere, switches_stacks;
    bool has_cleanups; /* destructors and the like, which unwinding runs */
    bool stays_loaded; /* dlclose() leaves it mapped */
    const char *soname;
    VEC(const char *) needed;

    uint64_t start_vaddr, end_vaddr; /* of all that it loads */
    uint64_t code_bytes;
    /* The rest of its last page of code, which nothing runs. */
    uint64_t spare_vaddr, spare_offset, spare_bytes;
};

struct patch_facts patch_facts_read(const struct binary *binary);
void patch_facts_free(struct patch_facts *facts);
