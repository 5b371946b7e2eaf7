/* What debug information says of a function: its file and line, and whether it is inlined. */
#pragma once

#include "elf/binary.h"

#include <elfutils/libdw.h>

struct source;

struct source_place {
    const char *file; /* or NULL */
    uint32_t line;
    bool inlined; /* somewhere, so that some of its calls do not pass its symbol */
};

/* Gives nothing if reading about `function_count` functions would take over `budget_bytes`. */
struct source *source_open(struct binary *binary, size_t function_count, uint64_t budget_bytes);
/* Takes less memory, but does not know where variables are. */
struct source *source_open_for_frames(struct binary *binary, uint64_t budget_bytes);
void source_close(struct source *source);

/* The unit that describes the code at `vaddr`; valid until source_close(). */
bool source_unit_at(struct source *source, uint64_t vaddr, Dwarf_Die *unit);
/* With -gsplit-dwarf that is only a skeleton, and its entries are in the .dwo that it names. */
Dwarf_Die source_unit_entries(Dwarf_Die unit);

/* `symbol`, which may be NULL, chooses among functions that share the address. The text is valid
 * until source_close(). */
struct source_place source_find(struct source *source, uint64_t vaddr, const char *symbol);

/* For elf/dwarf/signature.h. False unless the entry has its parameters and their types. */
bool source_function_entry(struct source *source, const struct binary_function *function,
                           Dwarf_Die *entry);

/* The name of the .dwo file that describes this code, if that cannot be found. Else NULL. */
const char *source_missing_part(struct source *source, uint64_t vaddr);

/* Visits the functions that exist only inlined into others, some of them more than once. */
void source_each_inlined(struct source *source,
                         void (*visit)(void *context, const char *symbol,
                                       const struct source_place *place),
                         void *context);
