#include "code/compare.h"

#include "code/insn.h"

#include <string.h>

static const struct trap {
    uint8_t bytes[4];
    size_t size;
} x86_trap = {{0xcc}, 1}, arm64_trap = {{0xa0, 0x00, 0x20, 0xd4}, 4};

static const uint8_t long_nop[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

static const struct trap *trap_of(enum arch arch)
{
    return arch == ARCH_ARM64 ? &arm64_trap : &x86_trap;
}

static bool is_long_nop(enum arch arch, const uint8_t *file, size_t size)
{
    return arch == ARCH_X86_64 && size >= sizeof long_nop &&
           !memcmp(file, long_nop, sizeof long_nop);
}

enum code_likeness code_compare(enum arch arch, const uint8_t *file, const uint8_t *memory,
                                size_t size, size_t *trap_at)
{
    const struct trap *trap = trap_of(arch);
    enum code_likeness likeness = CODE_SAME;

    for (size_t at = 0; at + trap->size <= size; at += trap->size) {
        if (!memcmp(file + at, memory + at, trap->size))
            continue;
        if (memcmp(memory + at, trap->bytes, trap->size) != 0)
            return CODE_CHANGED;
        if (likeness == CODE_SAME)
            *trap_at = at;
        likeness = CODE_TRAPPED;
    }
    return likeness;
}

static const uint8_t *no_bytes(void *context, uint64_t vaddr, size_t *size)
{
    (void)context, (void)vaddr;
    *size = 0;
    return NULL;
}

size_t code_site_bytes(enum arch arch, const uint8_t *file, size_t size)
{
    const struct code_view view = {.arch = arch, .bytes = no_bytes};
    struct code_insn insn;

    if (is_long_nop(arch, file, size) || size < trap_of(arch)->size)
        return 0;
    return code_decode(&view, 0, file, size, &insn) ? insn.size : trap_of(arch)->size;
}

size_t code_probe_bytes(enum arch arch, const uint8_t *file, size_t size)
{
    if (is_long_nop(arch, file, size))
        return sizeof long_nop;
    return size < trap_of(arch)->size ? 0 : trap_of(arch)->size;
}
