/* One ELF file: its segments, functions and source lines. x86-64 and arm64, on either host.
 *
 * Opening is cheap; symbols load on first use. One thread uses a binary, except that any thread may
 * call the functions that take it as const once binary_load_functions() has returned. */
#pragma once

#include "base/arch.h"
#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct binary;
struct go_table;

enum function_flag {
    FUNCTION_IFUNC = 1 << 0,       /* the address is its resolver's */
    FUNCTION_LOCAL = 1 << 1,       /* static or hidden */
    FUNCTION_OLD_VERSION = 1 << 2, /* f@V1 rather than f@@V2 */
    FUNCTION_COLD = 1 << 3,        /* f.cold: reached by a jump, never called */
    FUNCTION_PART = 1 << 4,        /* f.part.0: what is left once f's first lines are inlined */
    FUNCTION_SPLIT = 1 << 5,       /* the file has both f and f.part.0, and this is one of them */
    FUNCTION_GO = 1 << 6,
    FUNCTION_GO_NO_G = 1 << 7,   /* Go code that does not keep the goroutine in a register */
    FUNCTION_CANDIDATE = 1 << 8, /* what an IFUNC may resolve to; only while it is planned */
};

struct binary_function {
    uint64_t vaddr, size;
    const char *symbol;  /* as the file has it */
    const char *version; /* or NULL */
    uint32_t flags;
};

/* Takes over `fd`, even on failure. `path` is the file's name as its process sees it, and `root` is
 * that process's root directory ("/proc/12/root", or ""), for finding debug files. */
int binary_open(int fd, const char *path, const char *root, struct binary **out, struct error *err);
void binary_free(struct binary *binary);

int binary_fd(const struct binary *binary);
const char *binary_path(const struct binary *binary);
/* The last part of its path. */
const char *binary_name(const struct binary *binary);
const char *binary_root(const struct binary *binary);
/* As it was when the file was opened. */
const struct stat *binary_status(const struct binary *binary);
bool binary_is_dynamic_linker(const struct binary *binary);
uint64_t binary_entry_vaddr(const struct binary *binary);
/* How far below the thread pointer an x86-64 program's variables start. */
uint64_t binary_tls_size(const struct binary *binary);
enum arch binary_arch(const struct binary *binary);
/* In hexadecimal, or NULL. */
const char *binary_build_id(const struct binary *binary);

bool binary_offset_of(const struct binary *binary, uint64_t vaddr, uint64_t *file_offset);
bool binary_vaddr_of(const struct binary *binary, uint64_t file_offset, uint64_t *vaddr);
/* Where its first executable segment starts in the file. */
uint64_t binary_code_offset(const struct binary *binary);

/* The file's bytes from `vaddr` to the end of its segment, or NULL. */
const uint8_t *binary_bytes(const struct binary *binary, uint64_t vaddr, size_t *size);
bool binary_is_code(const struct binary *binary, uint64_t vaddr);

/* Gives back the pages of the file that reading has brought in; they return when touched. */
void binary_drop_pages(const struct binary *binary);
/* A walk over all the names does so this often, as they may take tens of megabytes. */
#define BINARY_NAMES_PER_DROP 8192

void binary_load_functions(struct binary *binary);
/* Why the file shows fewer functions than it has, or NULL. The caller frees it. */
char *binary_stripped_advice(const struct binary *binary);
/* All zeroes unless this is a Go program whose functions are loaded. */
const struct go_table *binary_go_table(const struct binary *binary);
/* The named function that holds `vaddr`, or NULL. */
const struct binary_function *binary_function_at(const struct binary *binary, uint64_t vaddr);
/* The name that its scope would have, and that -f matches. The caller frees it. */
char *binary_function_name(const struct binary *binary, const struct binary_function *function);
/* Every named function by address. Of several aliases the best known comes first. */
const struct binary_function *binary_functions(const struct binary *binary, size_t *count);

/* A process that runs this file has a shadow stack: from now on no site is put on a call. */
void binary_assume_shadow_stack(struct binary *binary);
bool binary_has_shadow_stack(const struct binary *binary);

/* Why the kernel's return probe could harm a process that runs this file, or NULL. */
const char *binary_return_hazard(struct binary *binary);

/* Addresses of pointers that the dynamic linker fills in. Free with vec_free(&slots.vaddrs). */
struct binary_slots {
    VEC(uint64_t) vaddrs;
};

/* Adds this file's slots that receive what the IFUNC resolver at `resolver_vaddr` returns. A slot
 * that is bound lazily points into its own file's PLT until its first use. */
void binary_ifunc_slots(struct binary *binary, uint64_t resolver_vaddr, struct binary_slots *out);
/* Adds the slots through which this file uses the dynamic symbol `name`. */
void binary_import_slots(struct binary *binary, const char *name, struct binary_slots *out);
/* The dynamic symbol whose address the slot receives, or NULL. */
const char *binary_slot_symbol(struct binary *binary, uint64_t slot_vaddr);
/* The code of this file that the slot points at from the start, or 0. */
uint64_t binary_slot_target(struct binary *binary, uint64_t slot_vaddr);
bool binary_is_plt(const struct binary *binary, uint64_t vaddr);

/* The value of the defined symbol `name`, of any type. Fails if several static ones differ. */
bool binary_find_symbol(struct binary *binary, const char *name, uint64_t *value);
