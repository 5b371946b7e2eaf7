/* The inside of struct binary, shared by the files that read one. Private to binary/. */
#pragma once

#include "elf/binary.h"
#include "elf/golang.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

struct segment {
    uint64_t vaddr, offset, size; /* only what the file holds */
    uint32_t flags;               /* PF_* */
};

struct extent {
    uint64_t vaddr;
    uint32_t size;
    bool signal_frame;
};

struct binary {
    int fd;
    char *path, *root, *build_id;
    struct stat status;
    Elf *elf;
    const uint8_t *image;
    size_t image_size;
    enum arch arch;
    uint64_t entry_vaddr;
    uint64_t tls_size; /* how far below the thread pointer an x86-64 program's variables start */
    VEC(struct segment) segments;
    VEC(struct extent) plts;

    /* debug.c */
    bool debug_searched;
    int debug_fd;
    Elf *debug_elf, *mini_elf;
    char *mini_image;
    char *refused_debug_path; /* found, but made for another build */

    /* symbols.c */
    bool functions_loaded, has_symtab;
    VEC(struct binary_function) functions;
    struct go_table go; /* all zeroes unless this is a Go program */
    struct overloads *overloads;

    /* image.c */
    bool unwind_loaded, shadow_stack;
    Dwarf_CFI *cfi;
    VEC(struct extent) unwind_ranges; /* by address */
};

/* The first section with this name that has bytes in the file, or NULL. `header` may be NULL. */
Elf_Data *file_section(Elf *elf, const char *name, GElf_Shdr *header);
/* In hexadecimal, or NULL. The caller frees it. */
char *file_build_id(Elf *elf);
const struct segment *file_segment(const struct binary *binary, uint64_t vaddr);
bool file_is_code(const struct binary *binary, uint64_t vaddr);
/* The last part of its path. */
const char *file_name(const struct binary *binary);
bool file_is_dynamic_linker(const struct binary *binary);
/* Gives back the pages of the file that reading has brought in; they return when touched. */
void file_drop_pages(const struct binary *binary);
/* A walk over all the names does so this often, as they may take tens of megabytes. */
#define NAMES_PER_DROP 8192

struct symbol_table {
    Elf_Data *symbols;
    size_t count;
    const char *names;
    size_t names_size; /* the last byte is a NUL */
};

/* The table of `type`, SHT_SYMTAB or SHT_DYNSYM; empty if there is none or `elf` is NULL. */
struct symbol_table file_symbols(Elf *elf, uint32_t type);
/* Returns the symbol's name, or NULL if it has none. */
const char *file_symbol(const struct symbol_table *table, size_t index, GElf_Sym *symbol);

/* Sets debug_fd and debug_elf if a separate debug file of this very build can be found. */
void debug_find_file(struct binary *binary);
/* Sets mini_elf if the file has MiniDebugInfo. */
void debug_unpack_mini(struct binary *binary);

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

/* Sets `go` and adds its functions, if this is a Go program. */
void gofile_load(struct binary *binary);
