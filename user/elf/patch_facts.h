/* What a file says about whether code in its process may be patched. */
#pragma once

#include "elf/binary.h"

enum patch_hazard {
    PATCH_HAZARD_NONE,
    /* Of a process. */
    PATCH_HAZARD_RUNTIME,
    PATCH_HAZARD_GO,
    PATCH_HAZARD_CANCELLATION,
    /* Of a file. */
    PATCH_HAZARD_TEXT_RELOCATIONS,
    PATCH_HAZARD_WRITABLE_CODE,
    PATCH_HAZARD_RESTARTABLE_SEQUENCES,
    PATCH_HAZARD_PROCESSOR,
};

/* Static, and NULL for PATCH_HAZARD_NONE. That of a process follows its name: "is written in Go".
 */
const char *patch_hazard_text(enum patch_hazard hazard);

/* The binary owns the text. */
struct patch_facts {
    enum patch_hazard process_hazard; /* why nothing in its process may be patched */
    enum patch_hazard own_hazard;     /* why this file may not be */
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
