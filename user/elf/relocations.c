/* The file's dynamic relocations: which slot receives which address. */
#include "elf/binary_private.h"

#include <string.h>

enum relocation_kind {
    RELOCATION_OTHER,
    RELOCATION_RELATIVE, /* the addend is an address in this file */
    RELOCATION_IFUNC,    /* the addend is a resolver */
    RELOCATION_SLOT,     /* a GOT entry for a symbol */
    RELOCATION_ABSOLUTE, /* a pointer to a symbol, in data */
};

struct relocation_walk {
    const struct binary *binary;
    struct symbol_table symbols;
    Elf_Scn *section;
    Elf_Data *data;
    int next;

    /* The current one. */
    GElf_Rela entry;
    enum relocation_kind kind;
    const char *name; /* of `symbol`, or NULL */
    GElf_Sym symbol;
};

static enum relocation_kind kind_of(enum arch arch, uint64_t type)
{
    static const struct {
        uint32_t types[2];
        enum relocation_kind kind;
    } kinds[] = {
        {{R_X86_64_RELATIVE, R_AARCH64_RELATIVE}, RELOCATION_RELATIVE},
        {{R_X86_64_IRELATIVE, R_AARCH64_IRELATIVE}, RELOCATION_IFUNC},
        {{R_X86_64_JUMP_SLOT, R_AARCH64_JUMP_SLOT}, RELOCATION_SLOT},
        {{R_X86_64_GLOB_DAT, R_AARCH64_GLOB_DAT}, RELOCATION_SLOT},
        {{R_X86_64_64, R_AARCH64_ABS64}, RELOCATION_ABSOLUTE},
    };

    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (kinds[i].types[arch == ARCH_ARM64] == type)
            return kinds[i].kind;
    return RELOCATION_OTHER;
}

static struct relocation_walk walk_start(const struct binary *binary)
{
    return (struct relocation_walk){.binary = binary,
                                    .symbols = file_symbols(binary->elf, SHT_DYNSYM)};
}

static bool walk_next(struct relocation_walk *walk)
{
    while (!walk->data || !gelf_getrela(walk->data, walk->next++, &walk->entry)) {
        GElf_Shdr header;

        if (!(walk->section = elf_nextscn(walk->binary->elf, walk->section)))
            return false;
        bool dynamic = gelf_getshdr(walk->section, &header) && header.sh_type == SHT_RELA &&
                       (header.sh_flags & SHF_ALLOC);
        walk->data = dynamic ? elf_getdata(walk->section, NULL) : NULL;
        walk->next = 0;
    }
    walk->kind = kind_of(walk->binary->arch, GELF_R_TYPE(walk->entry.r_info));
    walk->name = file_symbol(&walk->symbols, GELF_R_SYM(walk->entry.r_info), &walk->symbol);
    return true;
}

void binary_ifunc_slots(struct binary *binary, uint64_t resolver_vaddr, struct binary_slots *out)
{
    for (struct relocation_walk walk = walk_start(binary); walk_next(&walk);) {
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
    for (struct relocation_walk walk = walk_start(binary); walk_next(&walk);)
        if (walk.kind == RELOCATION_SLOT && walk.name && strcmp(walk.name, name) == 0)
            vec_push(&out->vaddrs, walk.entry.r_offset);
}

const char *binary_slot_symbol(struct binary *binary, uint64_t slot_vaddr)
{
    for (struct relocation_walk walk = walk_start(binary); walk_next(&walk);) {
        if (walk.entry.r_offset != slot_vaddr)
            continue;
        if (walk.kind != RELOCATION_IFUNC)
            return walk.kind == RELOCATION_SLOT ? walk.name : NULL;
        binary_load_functions(binary);
        vec_each (function, &binary->functions)
            if (function->vaddr == (uint64_t)walk.entry.r_addend &&
                (function->flags & FUNCTION_IFUNC))
                return function->symbol;
    }
    return NULL;
}

static int compare_relocated(const void *a, const void *b)
{
    return COMPARE(((const struct relocated *)a)->vaddr, ((const struct relocated *)b)->vaddr);
}

static uint64_t word_in_place(const struct binary *binary, uint64_t vaddr)
{
    size_t size;
    const uint8_t *bytes = binary_bytes(binary, vaddr, &size);
    uint64_t word = 0;

    if (size >= sizeof word)
        memcpy(&word, bytes, sizeof word);
    return word;
}

uint64_t binary_slot_target(struct binary *binary, uint64_t slot_vaddr)
{
    uint64_t target = word_in_place(binary, slot_vaddr);

    for (struct relocation_walk walk = walk_start(binary); walk_next(&walk);) {
        if (walk.entry.r_offset != slot_vaddr)
            continue;
        target = walk.kind == RELOCATION_RELATIVE ? (uint64_t)walk.entry.r_addend : 0;
        if (walk.kind == RELOCATION_SLOT && walk.name && walk.symbol.st_shndx != SHN_UNDEF)
            target = walk.symbol.st_value;
    }
    return file_is_code(binary, target) && !binary_is_plt(binary, target) ? target : 0;
}

/* Packed (RELR) relocations and programs at a fixed address keep the pointer in place. lld leaves
 * a zero there and the pointer in the relocation. */
struct pointers pointers_open(const struct binary *binary)
{
    struct pointers pointers = {.binary = binary};

    for (struct relocation_walk walk = walk_start(binary); walk_next(&walk);) {
        struct relocated one = {walk.entry.r_offset, (uint64_t)walk.entry.r_addend};

        if (walk.kind == RELOCATION_ABSOLUTE && walk.name && walk.symbol.st_shndx != SHN_UNDEF)
            one.value += walk.symbol.st_value;
        else if (walk.kind != RELOCATION_RELATIVE)
            continue;
        if (one.value != word_in_place(binary, one.vaddr))
            vec_push(&pointers.relocated, one);
    }
    vec_sort(&pointers.relocated, compare_relocated);
    return pointers;
}

uint64_t pointers_read(const struct pointers *pointers, uint64_t vaddr)
{
    const struct relocated wanted = {.vaddr = vaddr}, *found = NULL;

    if (pointers->relocated.count)
        found = bsearch(&wanted, pointers->relocated.items, pointers->relocated.count,
                        sizeof wanted, compare_relocated);
    return found ? found->value : word_in_place(pointers->binary, vaddr);
}

void pointers_close(struct pointers *pointers)
{
    vec_free(&pointers->relocated);
}
