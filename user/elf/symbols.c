/* The file's functions, gathered from every symbol table into one list by address. */
#include "base/map.h"
#include "elf/binary_private.h"
#include "elf/demangle.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000
/* How many functions may start inside another before it is no longer found from beyond them. */
#define MAX_NESTED 16

struct versions {
    Elf_Data *of_symbols;
    VEC(const char *) names; /* by index */
};

static void read_definitions(Elf_Data *data, const struct symbol_table *table, struct versions *out)
{
    GElf_Verdef definition;
    GElf_Verdaux name;

    for (size_t at = 0; at < INT32_MAX && gelf_getverdef(data, (int)at, &definition);
         at += definition.vd_next) {
        if (!(definition.vd_flags & VER_FLG_BASE) && definition.vd_aux < INT32_MAX - at &&
            gelf_getverdaux(data, (int)(at + definition.vd_aux), &name) &&
            name.vda_name < table->names_size) {
            vec_reserve(&out->names, definition.vd_ndx + 1u);
            out->names.items[definition.vd_ndx] = table->names + name.vda_name;
        }
        if (!definition.vd_next || definition.vd_next % 4)
            break;
    }
}

static struct versions read_versions(Elf *elf, const struct symbol_table *table)
{
    struct versions versions = {0};
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        if (header.sh_type == SHT_GNU_versym)
            versions.of_symbols = elf_getdata(section, NULL);
        if (header.sh_type == SHT_GNU_verdef)
            read_definitions(elf_getdata(section, NULL), table, &versions);
    }
    return versions;
}

static void set_version(const struct versions *versions, size_t index,
                        struct binary_function *function)
{
    GElf_Versym version;

    if (!gelf_getversym(versions->of_symbols, (int)index, &version) ||
        (version & (VERSION_HIDDEN - 1u)) >= versions->names.capacity)
        return;
    function->version = versions->names.items[version & (VERSION_HIDDEN - 1)];
    if (function->version && (version & VERSION_HIDDEN))
        function->flags |= FUNCTION_OLD_VERSION;
}

static bool is_in_go_table(const struct binary *binary, uint64_t vaddr)
{
    struct go_function entry;

    return go_function_find(&binary->go, vaddr, &entry) &&
           vaddr - entry.vaddr < go_function_size(&binary->go, &entry);
}

static bool add_table(struct binary *binary, Elf *elf, uint32_t type)
{
    struct symbol_table table = file_symbols(elf, type);
    struct versions versions = {0};

    if (type == SHT_DYNSYM)
        versions = read_versions(elf, &table);
    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = file_symbol(&table, i, &symbol);
        int kind = name ? GELF_ST_TYPE(symbol.st_info) : STT_NOTYPE;

        if (i % BINARY_NAMES_PER_DROP == BINARY_NAMES_PER_DROP - 1)
            binary_drop_pages(binary);
        /* .symtab spells some versions into the name; .dynsym has those symbols too. */
        if ((kind != STT_FUNC && kind != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF || !*name ||
            !binary_is_code(binary, symbol.st_value) || (type == SHT_SYMTAB && strchr(name, '@')) ||
            is_in_go_table(binary, symbol.st_value))
            continue;
        struct binary_function function = {
            .vaddr = symbol.st_value, .size = symbol.st_size, .symbol = name};
        function.flags = name_clone_flags(name) | (kind == STT_GNU_IFUNC ? FUNCTION_IFUNC : 0) |
                         (GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? FUNCTION_LOCAL : 0);
        /* Without a usable table, Go code must still not pass for C. */
        if (binary->go.layout && !binary->go.count)
            function.flags |= FUNCTION_GO | FUNCTION_GO_NO_G;
        set_version(&versions, i, &function);
        vec_push(&binary->functions, function);
    }
    vec_free(&versions.names);
    return table.count;
}

/* Lower is better known: read before __read, and before __GI___libc_read. */
static size_t obscurity(const struct binary_function *function)
{
    size_t underscores = name_is_mangled(function->symbol) ? 0 : strspn(function->symbol, "_");

    return (function->flags & FUNCTION_OLD_VERSION ? 4000 : 0) +
           (function->flags & FUNCTION_LOCAL ? 2000 : 0) +
           (strncmp(function->symbol, "__GI_", strlen("__GI_")) ? 0 : 1000) + underscores;
}

static int compare_functions(const void *left, const void *right)
{
    const struct binary_function *a = left, *b = right;

    if (a->vaddr != b->vaddr)
        return COMPARE(a->vaddr, b->vaddr);
    if (obscurity(a) != obscurity(b))
        return COMPARE(obscurity(a), obscurity(b));
    int order = strcmp(a->symbol, b->symbol);
    return order ? order : COMPARE(!a->version, !b->version);
}

/* Drops what both tables list, and gives aliases one size. */
static void merge_aliases(struct binary *binary)
{
    struct binary_function *all = binary->functions.items;
    size_t kept = 0;

    for (size_t first = 0, end; first < binary->functions.count; first = end) {
        uint64_t size = 0;
        size_t room;

        for (end = first; end < binary->functions.count && all[end].vaddr == all[first].vaddr;
             end++)
            size = all[end].size > size ? all[end].size : size;
        binary_bytes(binary, all[first].vaddr, &room);
        for (size_t i = first; i < end; i++) {
            if (i > first && !all[i].version && strcmp(all[i].symbol, all[kept - 1].symbol) == 0)
                continue;
            all[kept] = all[i];
            all[kept++].size = size <= room ? size : 0;
        }
    }
    binary->functions.count = kept;
}

static uint64_t stem_hash(const struct binary_function *function)
{
    return map_hash(MAP_HASH_START, function->symbol, name_stem_length(function->symbol));
}

static void mark_split(struct binary *binary)
{
    struct map parts = {0}, wholes = {0};

    vec_each (function, &binary->functions)
        if ((function->flags & (FUNCTION_PART | FUNCTION_COLD)) == FUNCTION_PART)
            map_put(&parts, stem_hash(function), 0, function);
    vec_each (function, &binary->functions) {
        if (parts.count && !(function->flags & (FUNCTION_PART | FUNCTION_COLD)) &&
            map_get(&parts, stem_hash(function), 0)) {
            function->flags |= FUNCTION_SPLIT;
            map_put(&wholes, stem_hash(function), 0, function);
        }
    }
    vec_each (function, &binary->functions)
        if ((function->flags & FUNCTION_PART) && map_get(&wholes, stem_hash(function), 0))
            function->flags |= FUNCTION_SPLIT;
    map_free(&parts);
    map_free(&wholes);
}

/* The file that has the full symbol table, or NULL. */
static Elf *find_symtab(struct binary *binary)
{
    if (file_symbols(binary->elf, SHT_SYMTAB).count)
        return binary->elf;
    debug_find_file(binary);
    if (file_symbols(binary->debug_elf, SHT_SYMTAB).count)
        return binary->debug_elf;
    debug_unpack_mini(binary);
    return binary->mini_elf;
}

void binary_load_functions(struct binary *binary)
{
    if (binary->functions_loaded)
        return;
    gofile_load(binary);
    add_table(binary, binary->elf, SHT_DYNSYM);
    binary->has_symtab = add_table(binary, find_symtab(binary), SHT_SYMTAB);
    vec_sort(&binary->functions, compare_functions);
    merge_aliases(binary);
    mark_split(binary);
    binary->functions_loaded = true;
    binary_drop_pages(binary);
}

const struct binary_function *binary_functions(const struct binary *binary, size_t *count)
{
    *count = binary->functions.count;
    return binary->functions.items;
}

/* How many functions start before `vaddr`. */
static size_t count_before(const struct binary *binary, uint64_t vaddr)
{
    size_t low = 0, high = binary->functions.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (binary->functions.items[middle].vaddr < vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct binary_function *binary_function_at(const struct binary *binary, uint64_t vaddr)
{
    size_t end = count_before(binary, vaddr + 1);

    for (int step = 0; end && step < MAX_NESTED; step++) {
        end = count_before(binary, binary->functions.items[end - 1].vaddr);
        const struct binary_function *function = &binary->functions.items[end];
        if (function->vaddr == vaddr || vaddr - function->vaddr < function->size)
            return function;
    }
    return NULL;
}

/* Counts the distinct values of `name`, up to 2. */
static int find_in(const struct symbol_table *table, const char *name, uint64_t *value)
{
    int found = 0;

    for (size_t i = 0; i < table->count; i++) {
        GElf_Sym symbol;
        const char *own = file_symbol(table, i, &symbol);

        if (!own || symbol.st_shndx == SHN_UNDEF || strcmp(own, name) != 0)
            continue;
        if (found && *value != symbol.st_value)
            return 2;
        *value = symbol.st_value;
        found = 1;
    }
    return found;
}

bool binary_find_symbol(struct binary *binary, const char *name, uint64_t *value)
{
    struct symbol_table table = file_symbols(find_symtab(binary), SHT_SYMTAB);
    int found = find_in(&table, name, value);

    if (found)
        return found == 1;
    table = file_symbols(binary->elf, SHT_DYNSYM);
    return find_in(&table, name, value) == 1;
}

char *binary_stripped_advice(const struct binary *binary)
{
    if (!binary->functions_loaded || binary->has_symtab || binary->go.count)
        return NULL;
    if (binary->refused_debug_path)
        return mem_printf("%s is stripped, and %s was refused: it does not match this build",
                          binary_name(binary), binary->refused_debug_path);
    return mem_printf("%s is stripped, so only its exported functions have names: install its "
                      "debug symbols or set DEBUGINFOD_URLS",
                      binary_name(binary));
}
