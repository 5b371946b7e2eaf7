/* The pointers through which a file calls other functions: which slot receives which. */
#include "elf/relocations_private.h"

#include <string.h>

void binary_ifunc_slots(struct binary *binary, uint64_t resolver_vaddr, struct binary_slots *out)
{
    for (struct relocation_walk walk = relocations_start(binary); relocations_next(&walk);) {
        bool by_symbol = walk.kind == RELOCATION_SLOT && walk.name &&
                         GELF_ST_TYPE(walk.symbol.st_info) == STT_GNU_IFUNC &&
                         walk.symbol.st_value == resolver_vaddr;

        if (by_symbol ||
            (walk.kind == RELOCATION_IFUNC && (uint64_t)walk.entry.r_addend == resolver_vaddr))
            vec_push(&out->vaddrs, walk.entry.r_offset);
    }
}

void binary_import_slots(struct binary *binary, const char *name, struct binary_slots *out)
{
    for (struct relocation_walk walk = relocations_start(binary); relocations_next(&walk);)
        if (walk.kind == RELOCATION_SLOT && walk.name && strcmp(walk.name, name) == 0)
            vec_push(&out->vaddrs, walk.entry.r_offset);
}

static int compare_slots(const void *a, const void *b)
{
    return COMPARE(((const struct slot *)a)->vaddr, ((const struct slot *)b)->vaddr);
}

/* A pointer that is merely moved with the file, and already in place, needs no entry. */
static void load_slots(struct binary *binary)
{
    for (struct relocation_walk walk = relocations_start(binary); relocations_next(&walk);) {
        struct slot slot = {.vaddr = walk.entry.r_offset,
                            .by_resolver = walk.kind == RELOCATION_IFUNC};

        if (walk.kind == RELOCATION_RELATIVE || walk.kind == RELOCATION_IFUNC)
            slot.target = (uint64_t)walk.entry.r_addend;
        if (walk.kind == RELOCATION_SLOT && (slot.symbol = walk.name) &&
            walk.symbol.st_shndx != SHN_UNDEF)
            slot.target = walk.symbol.st_value;
        if (walk.kind != RELOCATION_RELATIVE ||
            (binary_is_code(binary, slot.target) &&
             slot.target != relocations_word_in_place(binary, slot.vaddr)))
            vec_push(&binary->slots, slot);
    }
    vec_sort(&binary->slots, compare_slots);
    binary->slots_loaded = true;
}

static const struct slot *find_slot(struct binary *binary, uint64_t vaddr)
{
    if (!binary->slots_loaded)
        load_slots(binary);
    if (!binary->slots.count)
        return NULL;
    return bsearch(&(struct slot){.vaddr = vaddr}, binary->slots.items, binary->slots.count,
                   sizeof(struct slot), compare_slots);
}

const char *binary_slot_symbol(struct binary *binary, uint64_t slot_vaddr)
{
    const struct slot *slot = find_slot(binary, slot_vaddr);

    if (!slot || !slot->by_resolver)
        return slot ? slot->symbol : NULL;
    binary_load_functions(binary);
    const struct binary_function *end = binary->functions.items + binary->functions.count;
    for (const struct binary_function *function = binary_function_at(binary, slot->target);
         function && function < end && function->vaddr == slot->target; function++)
        if (function->flags & FUNCTION_IFUNC)
            return function->symbol;
    return NULL;
}

uint64_t binary_slot_target(struct binary *binary, uint64_t slot_vaddr)
{
    const struct slot *slot = find_slot(binary, slot_vaddr);
    uint64_t target = slot ? slot->target : relocations_word_in_place(binary, slot_vaddr);

    if (slot && slot->by_resolver)
        return 0;
    return binary_is_code(binary, target) && !binary_is_plt(binary, target) ? target : 0;
}
