/* The file of an area (patch/layout.h): its trampolines, and the log of the patches that lead
 * there.
 *
 * A patch is logged before it is made, so any later run can undo it. Both only ever grow: a thread
 * or a signal's frame may point into a trampoline at any time. A tracer holds a lock on each entry
 * that it uses, which the kernel gives up for it if it dies. The target can write the file too, so
 * what is read from it is not trusted. */
#pragma once

#include "patch/layout.h"
#include "patch/trampoline.h"

#define AREA_NO_ENTRY UINT32_MAX

struct area_entry {
    uint64_t key;     /* stands for the instruction and all that its trampoline records */
    uint64_t address; /* of the instruction */
    uint32_t code_offset, code_size;
    struct code_patch patch;
    uint32_t unused;
};

struct area;

/* Both take over `fd`, even if they fail and return NULL. The first fills an empty file. */
struct area *area_create(int fd, struct area_header header);
struct area *area_open(int fd);
void area_free(struct area *area);

int area_fd(const struct area *area);
const struct area_header *area_header(const struct area *area);

/* Reads what other tracers have added. */
void area_refresh(struct area *area);

/* Keeps other tracers from changing the area or its patches, and refreshes it. False
 * if one of them takes more than a second. Every change needs it. */
bool area_lock(struct area *area);
void area_unlock(struct area *area);

const struct area_entry *area_entries(const struct area *area, size_t *count);
/* The entry whose trampoline starts at this address, or AREA_NO_ENTRY. */
uint32_t area_entry_at(const struct area *area, uint64_t address);
/* The entry with this key, which is added if need be; `request` needs neither `area` nor `at`.
 * AREA_NO_ENTRY if the area is full, or too far away. */
uint32_t area_add(struct area *area, uint64_t key, struct trampoline_request request);
/* The bytes of an entry's patch. */
bool area_patch(const struct area *area, const struct area_entry *entry, struct patch_bytes *out);

/* Until the area is freed. */
void area_hold(struct area *area, uint32_t entry);
bool area_others_hold(const struct area *area, uint32_t entry);
bool area_others_hold_any(const struct area *area);

struct area_frame {
    uint64_t address;   /* where the thread would be without the patch; 0 in the runtime */
    uint32_t sp_offset; /* what to add to the stack pointer. In the runtime it points at a return
                           address, which lies in a trampoline. */
};

/* For an unwinder that has met the code at this offset of the file. Needs no lock. */
bool area_unwind(int fd, uint64_t file_offset, struct area_frame *out);
