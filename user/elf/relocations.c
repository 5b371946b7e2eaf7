#include "elf/relocations_private.h"

#include <string.h>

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

struct relocation_walk relocations_start(const struct binary *binary)
{
    return (struct relocation_walk){.binary = binary,
                                    .symbols = file_symbols(binary->elf, SHT_DYNSYM)};
}

bool relocations_next(struct relocation_walk *walk)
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

static int compare_relocated(const void *a, const void *b)
{
    return COMPARE(((const struct relocated *)a)->vaddr, ((const struct relocated *)b)->vaddr);
}

uint64_t relocations_word_in_place(const struct binary *binary, uint64_t vaddr)
{
    size_t size;
    const uint8_t *bytes = binary_bytes(binary, vaddr, &size);
    uint64_t word = 0;

    if (size >= sizeof word)
        memcpy(&word, bytes, sizeof word);
    return word;
}

/* Packed (RELR) relocations and programs at a fixed address keep the pointer in place. lld leaves
 * a zero there and the pointer in the relocation. */
struct pointers pointers_open(const struct binary *binary)
{
    struct pointers pointers = {.binary = binary};

    for (struct relocation_walk walk = relocations_start(binary); relocations_next(&walk);) {
        struct relocated one = {walk.entry.r_offset, (uint64_t)walk.entry.r_addend};

        if (walk.kind == RELOCATION_ABSOLUTE && walk.name && walk.symbol.st_shndx != SHN_UNDEF)
            one.value += walk.symbol.st_value;
        else if (walk.kind != RELOCATION_RELATIVE)
            continue;
        if (one.value != relocations_word_in_place(binary, one.vaddr))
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
    return found ? found->value : relocations_word_in_place(pointers->binary, vaddr);
}

void pointers_close(struct pointers *pointers)
{
    vec_free(&pointers->relocated);
}
