#include "elf/source.h"

#include "base/map.h"
#include "elf/binary_private.h"
#include "elf/demangle.h"
#include "elf/dwarf/sections.h"
#include "elf/dwarf/types.h"

#include <dwarf.h>
#include <string.h>

#define MAX_DEPTH 200
/* What libdw touches and allocates for one large C++ file. */
#define UNIT_COST_BYTES (2u << 20)

struct unit_range {
    uint64_t start, end;
    Dwarf_Die unit;
};

struct source {
    struct binary *binary;
    struct dwarf_sections sections;
    bool may_walk_all;             /* the budget allows it, and it is yet to be done */
    VEC(struct unit_range) ranges; /* by address */
    struct map typed;  /* the walked units that describe types, which those of -g1 do not */
    struct map walked; /* by unit */
    /* Of the units walked so far. A function is known by the entry that its copies refer to. */
    struct map bodies;  /* address: Dwarf_Die */
    struct map folded;  /* symbol's hash: Dwarf_Die of one that has no code, or another's */
    struct map inlined; /* function: Dwarf_Die */
    struct map present; /* function: any */
};

static uint64_t key_of(const Dwarf_Die *die)
{
    return (uintptr_t)die->addr;
}

/* Compressed sections are unpacked whole; the rest are read where they lie. */
static uint64_t reading_cost(Elf *elf, size_t function_count)
{
    uint64_t packed = 0, plain = 0, most = (uint64_t)function_count * UNIT_COST_BYTES;
    GElf_Shdr header;
    GElf_Chdr compression;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
            (header.sh_flags & SHF_ALLOC))
            continue;
        if ((header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &compression))
            packed += (compression.ch_size < UINT32_MAX ? compression.ch_size : UINT32_MAX) +
                      header.sh_size;
        else
            plain += header.sh_size;
    }
    /* Tables of lines take about as much again once they are decoded. */
    return packed + (2 * plain + packed < most ? 2 * plain + packed : most);
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct unit_range *)a)->start, ((const struct unit_range *)b)->start);
}

/* clang writes no .debug_aranges, without which libdw cannot find an address's unit. */
static void index_units(struct source *source)
{
    struct unit_range range;

    for (Dwarf_CU *unit = NULL; dwarf_get_units(source->sections.dwarf, unit, &unit, NULL, NULL,
                                                &range.unit, NULL) == 0;) {
        Dwarf_Addr base;

        for (ptrdiff_t at = 0;
             range.unit.addr &&
             (at = dwarf_ranges(&range.unit, at, &base, &range.start, &range.end)) > 0;)
            if (range.start && range.start < range.end &&
                binary_is_code(source->binary, range.start))
                vec_push(&source->ranges, range);
    }
    vec_sort(&source->ranges, compare_ranges);
}

static struct source *open_source(struct binary *binary, size_t function_count,
                                  uint64_t budget_bytes, bool with_locations)
{
    struct source *source = mem_alloc(1, sizeof *source);
    bool own = file_section(binary->elf, ".debug_info", NULL) ||
               file_section(binary->elf, ".zdebug_info", NULL);

    source->binary = binary;
    if (!own)
        debug_find_file(binary);
    Elf *elf = own ? binary->elf : binary->debug_elf;
    /* A handle of its own, so that closing it frees all that was unpacked. */
    if (elf && reading_cost(elf, function_count) <= budget_bytes)
        source->sections = dwarf_sections_open(own ? binary->fd : binary->debug_fd, with_locations);
    if (source->sections.dwarf)
        index_units(source);
    source->may_walk_all = elf && reading_cost(elf, UINT32_MAX) <= budget_bytes;
    return source;
}

struct source *source_open(struct binary *binary, size_t function_count, uint64_t budget_bytes)
{
    return open_source(binary, function_count, budget_bytes, true);
}

struct source *source_open_for_frames(struct binary *binary, uint64_t budget_bytes)
{
    return open_source(binary, 1, budget_bytes, false);
}

void source_close(struct source *source)
{
    if (!source)
        return;
    dwarf_sections_close(&source->sections);
    vec_free(&source->ranges);
    map_free(&source->walked);
    map_free(&source->typed);
    map_free(&source->present);
    map_free_values(&source->bodies);
    map_free_values(&source->folded);
    map_free_values(&source->inlined);
    free(source);
}

static void remember(struct map *map, uint64_t key, const Dwarf_Die *die)
{
    if (!map_get(map, key, 0))
        map_put(map, key, 0, mem_copy(die, sizeof *die));
}

static const char *symbol_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute))
               ?: dwarf_diename(function);
}

static void note_entry(struct source *source, Dwarf_Die *die, int tag)
{
    Dwarf_Addr base, start, end;

    if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram)
        return;
    Dwarf_Die origin = entry_origin(*die);
    if (tag == DW_TAG_inlined_subroutine) {
        remember(&source->inlined, key_of(&origin), &origin);
        return;
    }
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        bool is_code = start && binary_is_code(source->binary, start);
        const char *symbol;

        if (is_code)
            map_put(&source->present, key_of(&origin), 0, source);
        if (is_code && !map_get(&source->bodies, start, 0))
            remember(&source->bodies, start, die);
        else if ((symbol = symbol_of(die)))
            remember(&source->folded, map_hash_text(symbol), die);
    }
}

static void walk_unit(struct source *source, Dwarf_Die unit)
{
    Dwarf_Die path[MAX_DEPTH];
    size_t depth = 0;
    bool typed = false;

    if (map_get(&source->walked, key_of(&unit), 0))
        return;
    map_put(&source->walked, key_of(&unit), 0, source);
    if (dwarf_child(&unit, &path[0]) != 0)
        return;
    for (;;) {
        int tag = dwarf_tag(&path[depth]);

        if (!typed && (typed = tag == DW_TAG_formal_parameter || tag == DW_TAG_base_type ||
                               tag == DW_TAG_imported_unit))
            map_put(&source->typed, (uintptr_t)unit.cu, 0, source);
        note_entry(source, &path[depth], tag);
        if (depth + 1 < MAX_DEPTH && dwarf_child(&path[depth], &path[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (dwarf_siblingof(&path[depth], &path[depth]) != 0)
            if (depth-- == 0)
                return;
    }
}

static struct source_place place_of(Dwarf_Die *die, bool inlined)
{
    struct source_place place = {.inlined = inlined};
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    int line;

    /* dwarf_decl_file() takes file 0 for none, but in DWARF 5 clang means the main file by it. */
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &index) == 0 &&
        dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) &&
        dwarf_getsrcfiles(&unit, &files, NULL) == 0 && dwarf_decl_line(die, &line) == 0) {
        place.file = dwarf_filesrc(files, index, NULL, NULL);
        place.line = (uint32_t)line;
    }
    return place;
}

static int compare_holding(const void *key, const void *item)
{
    const struct unit_range *range = item;
    uint64_t vaddr = *(const uint64_t *)key;

    return vaddr < range->start ? -1 : vaddr >= range->end;
}

static struct unit_range *range_at(struct source *source, uint64_t vaddr)
{
    if (!source->ranges.count)
        return NULL;
    return bsearch(&vaddr, source->ranges.items, source->ranges.count, sizeof(struct unit_range),
                   compare_holding);
}

Dwarf_Die source_unit_entries(Dwarf_Die unit)
{
    Dwarf_Die split;
    uint8_t type;

    if (dwarf_cu_info(unit.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.addr &&
        !dwarf_sections_shared_file(dwarf_cu_getdwarf(split.cu)))
        return split;
    return unit;
}

bool source_unit_at(struct source *source, uint64_t vaddr, Dwarf_Die *unit)
{
    const struct unit_range *range = range_at(source, vaddr);

    if (range)
        *unit = range->unit;
    return range;
}

static void walk_all(struct source *source)
{
    vec_each (range, &source->ranges)
        walk_unit(source, source_unit_entries(range->unit));
    source->may_walk_all = false;
}

/* The constructors of a C++ class have several symbols for one entry. */
static bool is_same_function(const char *symbol, const char *other)
{
    if (!symbol || !other || strcmp(symbol, other) == 0)
        return true;
    AUTO_FREE char *name = name_demangle(symbol, true);
    AUTO_FREE char *other_name = name_demangle(other, true);
    return strcmp(name, other_name) == 0;
}

static bool is_shared(const struct binary *binary, uint64_t vaddr)
{
    size_t count;
    const struct binary_function *all = binary_functions(binary, &count);
    const struct binary_function *first = binary_function_at(binary, vaddr);

    return first && first + 1 < all + count && first[1].vaddr == vaddr;
}

/* Where a linker folded functions into one, each keeps an entry with its own names and types. */
static bool find_body(struct source *source, uint64_t vaddr, const char *symbol, Dwarf_Die *entry)
{
    const struct unit_range *range = range_at(source, vaddr);

    if (range)
        walk_unit(source, source_unit_entries(range->unit));
    Dwarf_Die *found = map_get(&source->bodies, vaddr, 0);
    if (!found)
        return false;
    if (is_shared(source->binary, vaddr) && !is_same_function(symbol, symbol_of(found))) {
        if (source->may_walk_all && !map_get(&source->folded, map_hash_text(symbol), 0))
            walk_all(source);
        found = map_get(&source->folded, map_hash_text(symbol), 0) ?: found;
    }
    *entry = *found;
    return true;
}

struct source_place source_find(struct source *source, uint64_t vaddr, const char *symbol)
{
    struct source_place place = {0};
    struct go_function go;
    Dwarf_Die function;
    int line;

    if (go_function_find(&source->binary->go, vaddr, &go) && go.vaddr == vaddr)
        place.file = go_function_source(&source->binary->go, &go, &place.line);
    struct unit_range *range = range_at(source, vaddr);
    if (!range)
        return place;
    if (find_body(source, vaddr, symbol, &function)) {
        function = entry_origin(function);
        place.inlined = map_get(&source->inlined, key_of(&function), 0);
        if (!place.file)
            place = place_of(&function, place.inlined);
    }
    /* Assembly, and a unit whose .dwo is missing, have only the table of lines. */
    Dwarf_Line *row = place.file ? NULL : dwarf_getsrc_die(&range->unit, vaddr);
    if (row && dwarf_lineno(row, &line) == 0) {
        place.file = dwarf_linesrc(row, NULL, NULL);
        place.line = (uint32_t)line;
    }
    return place;
}

bool source_function_entry(struct source *source, const struct binary_function *function,
                           Dwarf_Die *entry)
{
    return find_body(source, function->vaddr, function->symbol, entry) &&
           map_get(&source->typed, (uintptr_t)entry->cu, 0);
}

const char *source_missing_part(struct source *source, uint64_t vaddr)
{
    struct unit_range *range = range_at(source, vaddr);
    Dwarf_Attribute attribute;

    if (!range || source_unit_entries(range->unit).addr != range->unit.addr)
        return NULL;
    return dwarf_formstring(dwarf_attr(&range->unit, DW_AT_dwo_name, &attribute)
                                ?: dwarf_attr(&range->unit, DW_AT_GNU_dwo_name, &attribute));
}

struct inlined_function {
    const char *symbol;
    Dwarf_Die *entry;
};

static int compare_inlined(const void *left, const void *right)
{
    const struct inlined_function *a = left, *b = right;

    return strcmp(a->symbol, b->symbol)
               ?: COMPARE(dwarf_dieoffset(a->entry), dwarf_dieoffset(b->entry));
}

void source_each_inlined(struct source *source,
                         void (*visit)(void *context, const char *symbol,
                                       const struct source_place *place),
                         void *context)
{
    VEC(struct inlined_function) all = {0};

    walk_all(source);
    map_each (entry, &source->inlined) {
        const char *symbol = symbol_of(entry->value);

        if (symbol && !map_get(&source->present, entry->a, 0))
            vec_push(&all, (struct inlined_function){symbol, entry->value});
    }
    vec_sort(&all, compare_inlined);
    vec_each (function, &all) {
        struct source_place place = place_of(function->entry, true);

        visit(context, function->symbol, &place);
    }
    vec_free(&all);
}
