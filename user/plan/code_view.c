#include "plan/code_view.h"

#include "elf/unwind_table.h"

static const uint8_t *get_bytes(void *context, uint64_t vaddr, size_t *size)
{
    return binary_bytes(context, vaddr, size);
}

static bool get_extent(void *context, uint64_t vaddr, struct code_range *range)
{
    const struct binary_function *function = binary_function_at(context, vaddr);

    if (function && function->size) {
        *range = (struct code_range){function->vaddr, function->size};
        return true;
    }
    const struct unwind_range *extent = unwind_table_range(context, vaddr);
    if (extent)
        *range = (struct code_range){extent->vaddr, extent->size};
    return extent;
}

static const char *get_symbol(void *context, uint64_t vaddr)
{
    const struct binary_function *function = binary_function_at(context, vaddr);

    return function && function->vaddr == vaddr ? function->symbol : NULL;
}

static const char *get_import(void *context, uint64_t vaddr)
{
    return binary_slot_symbol(context, vaddr);
}

static bool get_is_plt(void *context, uint64_t vaddr)
{
    return binary_is_plt(context, vaddr);
}

static bool get_frame(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    return unwind_table_frame(context, vaddr, reg, offset);
}

static uint64_t get_unwind_row(void *context, uint64_t vaddr, uint64_t *end)
{
    return unwind_table_row(unwind_table_eh_frame(context), vaddr, end);
}

struct code_view code_view_of(struct binary *binary)
{
    binary_load_functions(binary);
    return (struct code_view){.arch = binary_arch(binary),
                              .shadow_stack = binary_has_shadow_stack(binary),
                              .context = binary,
                              .bytes = get_bytes,
                              .extent = get_extent,
                              .symbol = get_symbol,
                              .import = get_import,
                              .is_plt = get_is_plt,
                              .frame = get_frame,
                              .unwind_row = get_unwind_row};
}
