/* One ELF file: its segments, functions and source lines. x86-64 and arm64, on either host.
 *
 * Opening is cheap; symbols load on first use. One thread uses a binary, except that any thread may
 * call the functions that take it as const once binary_load_functions() has returned. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum binary_arch {
    ARCH_X86_64,
    ARCH_ARM64,
};

struct binary;

struct binary_function {
    uint64_t vaddr, size;
    const char *symbol; /* as the file has it */
};

/* Takes over `fd`, even on failure. `path` is the file's name as its process sees it, and `root` is
 * that process's root directory ("/proc/12/root", or ""), for finding debug files. */
int binary_open(int fd, const char *path, const char *root, struct binary **out, struct error *err);
void binary_free(struct binary *binary);

int binary_fd(const struct binary *binary);
const char *binary_path(const struct binary *binary);
enum binary_arch binary_arch(const struct binary *binary);
/* In hexadecimal, or NULL. */
const char *binary_build_id(const struct binary *binary);

bool binary_offset_of(const struct binary *binary, uint64_t vaddr, uint64_t *file_offset);
bool binary_vaddr_of(const struct binary *binary, uint64_t file_offset, uint64_t *vaddr);
/* The file's bytes from `vaddr` to the end of its segment, or NULL. */
const uint8_t *binary_bytes(const struct binary *binary, uint64_t vaddr, size_t *size);

void binary_load_functions(struct binary *binary);
/* The named function that holds `vaddr`, or NULL. */
const struct binary_function *binary_function_at(const struct binary *binary, uint64_t vaddr);
/* The name that its scope would have, and that -f matches. The caller frees it. */
char *binary_function_name(const struct binary *binary, const struct binary_function *function);
/* Every named function, aliases too, by address. */
const struct binary_function *binary_functions(const struct binary *binary, size_t *count);

/* Why the kernel's return probe could harm a process that runs this file, or NULL. */
const char *binary_return_hazard(struct binary *binary);
