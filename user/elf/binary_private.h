/* The inside of struct binary, shared by the files that read one. Private to elf/. */
#pragma once

#include "elf/binary.h"
#include "elf/golang.h"
#include "elf/notes/usdt.h"
#include "elf/unwind_table.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

struct segment {
    uint64_t vaddr, offset, size; /* only what the file holds */
    uint32_t flags;               /* PF_* */
};

struct plt {
    uint64_t vaddr, size;
};

/* A pointer that the dynamic linker fills in. */
struct slot {
    uint64_t vaddr;
    uint64_t target;    /* in this file, or 0 */
    const char *symbol; /* or NULL */
    bool by_resolver;   /* `target` is an IFUNC's resolver */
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
    uint64_t tls_size;
    VEC(struct segment) segments;
    VEC(struct plt) plts;
    bool shadow_stack;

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

    /* slots.c */
    bool slots_loaded;
    VEC(struct slot) slots; /* by address */

    /* probe_notes.c */
    bool notes_loaded;
    struct usdt_notes notes;

    /* unwind_table.c */
    bool unwind_loaded;
    Dwarf_CFI *cfi;
    bool frame_dwarf_tried;
    Dwarf *frame_dwarf;                     /* for .debug_frame */
    VEC(struct unwind_range) unwind_ranges; /* by address */
};

/* The first section with this name that has bytes in the file, or NULL. `header` may be NULL. */
Elf_Data *file_section(Elf *elf, const char *name, GElf_Shdr *header);
/* In hexadecimal, or NULL. The caller frees it. */
char *file_build_id(Elf *elf);
const struct segment *file_segment(const struct binary *binary, uint64_t vaddr);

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

/* Sets `go` and adds its functions, if this is a Go program. */
void gofile_load(struct binary *binary);
