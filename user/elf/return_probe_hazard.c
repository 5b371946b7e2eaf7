/* What in a file shows that its process reads or moves return addresses. */
#include "elf/binary_private.h"

#include <string.h>

static const char exceptions[] = "it can throw exceptions, which cannot pass a return probe";
static const char panics[] = "it is written in Rust, whose panics cannot pass a return probe";
static const char fibers[] = "it switches stacks, which confuses a return probe";
static const char cleanups[] = "it unwinds threads, and a return probe would skip their cleanups";
static const char seccomp[] = "it filters system calls, and a return probe makes one of its own";

static const struct {
    const char *symbol, *reason;
    bool in_every_libc; /* so a definition says nothing; only a use does */
} hazards[] = {
    {"__cxa_throw", exceptions, false},
    {"__cxa_rethrow", exceptions, false},
    {"__gxx_personality_v0", exceptions, false},
    {"_Unwind_RaiseException", exceptions, true},
    {"_Unwind_Resume", exceptions, true},
    {"rust_eh_personality", panics, false},
    {"swapcontext", fibers, false},
    {"setcontext", fibers, false},
    {"makecontext", fibers, false},
    {"jump_fcontext", fibers, false},
    {"sigaltstack", "it handles signals on another stack, which confuses a return probe", false},
    {"pthread_cancel", cleanups, false},
    {"pthread_exit", cleanups, true},
    {"backtrace", "it takes backtraces, which a return probe cuts short", true},
    {"seccomp_load", seccomp, false},
};

static const char *scan(Elf *elf, uint32_t type, bool definitions_count)
{
    struct symbol_table table = file_symbols(elf, type);

    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = file_symbol(&table, i, &symbol);

        for (size_t j = 0; name && j < ARRAY_LEN(hazards); j++)
            if ((symbol.st_shndx == SHN_UNDEF ||
                 (definitions_count && !hazards[j].in_every_libc)) &&
                strcmp(name, hazards[j].symbol) == 0)
                return hazards[j].reason;
    }
    return NULL;
}

const char *binary_return_hazard(struct binary *binary)
{
    const char *name = binary_name(binary);
    const Elf_Data *comment = file_section(binary->elf, ".comment", NULL);

    if (binary_is_dynamic_linker(binary) || strncmp(name, "libc.so", 7) == 0 ||
        strncmp(name, "libc-2.", 7) == 0 || strncmp(name, "ld-musl", 7) == 0)
        return NULL;
    if (file_section(binary->elf, ".gopclntab", NULL) ||
        file_section(binary->elf, ".go.buildinfo", NULL))
        return "it is written in Go, whose runtime dies on meeting a return probe";
    if (comment && memmem(comment->d_buf, comment->d_size, "rustc version", 13))
        return panics;

    const char *reason = scan(binary->elf, SHT_DYNSYM, false);
    if (!reason)
        reason = scan(binary->elf, SHT_SYMTAB, true);
    if (!reason && !file_symbols(binary->elf, SHT_SYMTAB).count &&
        file_section(binary->elf, ".gcc_except_table", NULL))
        reason = exceptions;
    return reason;
}
