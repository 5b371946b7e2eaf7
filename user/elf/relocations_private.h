/* The file's dynamic relocations: which word receives which address. Private to elf/. */
#pragma once

#include "elf/binary_private.h"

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

struct relocation_walk relocations_start(const struct binary *binary);
bool relocations_next(struct relocation_walk *walk);
/* The word at `vaddr` before it is relocated, or 0 if the file has none there. */
uint64_t relocations_word_in_place(const struct binary *binary, uint64_t vaddr);

struct relocated {
    uint64_t vaddr, value;
};

/* Reads pointers in the file's data as they are after loading at the link-time address. */
struct pointers {
    const struct binary *binary;
    VEC(struct relocated) relocated;
};

struct pointers pointers_open(const struct binary *binary);
/* 0 if the file has no such word. */
uint64_t pointers_read(const struct pointers *pointers, uint64_t vaddr);
void pointers_close(struct pointers *pointers);
