#include "tests/unit/code/hex_file.h"

#include <string.h>

static const uint8_t *get_bytes(void *context, uint64_t vaddr, size_t *size)
{
    struct file *file = context;

    if (vaddr - BASE >= sizeof file->bytes)
        return NULL;
    *size = sizeof file->bytes - (vaddr - BASE);
    return file->bytes + (vaddr - BASE);
}

static bool get_extent(void *context, uint64_t vaddr, struct code_range *range)
{
    struct file *file = context;
    uint64_t piece = (vaddr - BASE) / STRIDE;

    if (piece >= PLT || vaddr % STRIDE >= file->sizes[piece])
        return false;
    *range = (struct code_range){BASE + piece * STRIDE, file->sizes[piece]};
    return true;
}

static const char *get_symbol(void *context, uint64_t vaddr)
{
    struct file *file = context;
    uint64_t piece = (vaddr - BASE) / STRIDE;

    return piece < PLT && vaddr % STRIDE == 0 ? file->names[piece] : NULL;
}

static const char *get_import(void *context, uint64_t vaddr)
{
    (void)context, (void)vaddr;
    return NULL;
}

static bool get_is_plt(void *context, uint64_t vaddr)
{
    (void)context;
    return (vaddr - BASE) / STRIDE == PLT;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the callback's type */
static bool get_frame(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    (void)context, (void)vaddr, (void)reg, (void)offset;
    return false;
}

struct code_view hex_file_load(struct file *file)
{
    for (size_t i = 0; i < PIECES; i++) {
        char *end;

        for (const char *at = file->code[i]; at && *at; at = end + strspn(end, " ")) {
            uint32_t value = strtoul(at, &end, 16);

            memcpy(file->bytes + i * STRIDE + file->sizes[i], &value, (end - at) / 2);
            file->sizes[i] += (end - at) / 2;
        }
    }
    file->request.vaddr = BASE;
    return (struct code_view){.arch = file->arch,
                              .shadow_stack = file->shadow_stack,
                              .context = file,
                              .bytes = get_bytes,
                              .extent = get_extent,
                              .symbol = get_symbol,
                              .import = get_import,
                              .is_plt = get_is_plt,
                              .frame = get_frame};
}
