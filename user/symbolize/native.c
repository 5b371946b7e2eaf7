#include "symbolize/native.h"

#include "base/map.h"
#include "elf/demangle.h"
#include "elf/dwarf/types.h"
#include "elf/golang.h"
#include "elf/source.h"
#include "elf/unwind_table.h"
#include "symbolize/line_tables.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

#define MAX_NESTING 64
/* Debug information that would take more than this to unpack is left alone. */
#define DEBUG_BUDGET_BYTES (512u << 20)

struct body {
    uint64_t start, end;
    Dwarf_Die function;
};

struct bodies {
    struct body *items; /* a VEC, by address */
    size_t count, capacity;
};

struct native_names {
    struct binary *binary;
    struct source *source;
    struct line_tables lines;
    struct map units; /* struct bodies */
    VEC(char *) texts;
};

struct native_names *native_names_new(struct binary *binary)
{
    binary_load_functions(binary);
    return mem_copy(&(struct native_names){.binary = binary}, sizeof(struct native_names));
}

static void free_texts(struct native_names *names)
{
    vec_each (text, &names->texts)
        free(*text);
    names->texts.count = 0;
}

void native_names_free(struct native_names *names)
{
    if (!names)
        return;
    free_texts(names);
    vec_free(&names->texts);
    map_each (entry, &names->units)
        vec_free((struct bodies *)entry->value);
    map_free_values(&names->units);
    line_tables_free(&names->lines);
    source_close(names->source);
    free(names);
}

static const char *keep(struct native_names *names, char *text)
{
    vec_push(&names->texts, text);
    return text;
}

static char *function_name(struct binary *binary, uint64_t vaddr)
{
    const struct binary_function *function = binary_function_at(binary, vaddr);

    if (function)
        return binary_function_name(binary, function);
    if (binary_is_plt(binary, vaddr))
        return mem_printf("%s+plt", binary_name(binary));
    const struct unwind_range *range = unwind_table_range(binary, vaddr);
    uint64_t offset;
    if (range && binary_offset_of(binary, range->vaddr, &offset))
        return mem_printf("%s+0x%" PRIx64, binary_name(binary), offset);
    return mem_printf("[%s]", binary_name(binary));
}

/* A lambda's body is described inside the function that defines it. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static void add_bodies(struct bodies *bodies, Dwarf_Die *function)
{
    struct body body = {.function = *function};
    Dwarf_Addr base;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &body.start, &body.end)) > 0;)
        if (body.start && body.start < body.end)
            vec_push(bodies, body);
}

static int compare_bodies(const void *a, const void *b)
{
    return COMPARE(((const struct body *)a)->start, ((const struct body *)b)->start);
}

static struct bodies *index_unit(Dwarf_Die *unit)
{
    struct bodies *bodies = mem_alloc(1, sizeof *bodies);
    Dwarf_Die path[MAX_NESTING];
    size_t depth = !dwarf_child(unit, &path[0]);

    while (depth) {
        Dwarf_Die *entry = &path[depth - 1];
        int tag = dwarf_tag(entry);

        if (tag == DW_TAG_subprogram)
            add_bodies(bodies, entry);
        if (may_hold_functions(tag) && depth < MAX_NESTING && !dwarf_child(entry, &path[depth])) {
            depth++;
            continue;
        }
        while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]))
            depth--;
    }
    vec_sort(bodies, compare_bodies);
    return bodies;
}

static int compare_holding(const void *key, const void *item)
{
    const struct body *body = item;
    uint64_t vaddr = *(const uint64_t *)key;

    return vaddr < body->start ? -1 : vaddr >= body->end;
}

static const struct body *find_body(struct native_names *names, Dwarf_Die *unit, uint64_t vaddr)
{
    struct bodies *bodies = map_get(&names->units, (uintptr_t)unit->addr, 0);

    if (!bodies) {
        Dwarf_Die entries = source_unit_entries(*unit);

        bodies = index_unit(&entries);
        map_put(&names->units, (uintptr_t)unit->addr, 0, bodies);
    }
    if (!bodies->count)
        return NULL;
    return bsearch(&vaddr, bodies->items, bodies->count, sizeof *bodies->items, compare_holding);
}

/* Moves `scope` to the block or inlined call inside it that holds `vaddr`. */
static bool descend(Dwarf_Die *scope, uint64_t vaddr)
{
    Dwarf_Die child;

    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, vaddr) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static void set_call_site(struct line_tables *lines, struct frame_info *caller, Dwarf_Die *unit,
                          Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;

    if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) &&
        !dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line)) {
        caller->file = line_tables_file(lines, unit, file);
        caller->line = (uint32_t)line;
    }
}

/* NULL if it has no mangled name. */
static char *demangled_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *symbol =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

    return symbol && name_is_mangled(symbol) ? name_demangle(symbol, false) : NULL;
}

/* Moves `scope` to its child that is or holds `entry`. Entries lie in the file in that order. */
static bool descend_to(Dwarf_Die *scope, const Dwarf_Die *entry)
{
    Dwarf_Die next;

    if (dwarf_child(scope, &next))
        return false;
    do
        *scope = next;
    while (!dwarf_siblingof(scope, &next) && next.addr <= entry->addr);
    return true;
}

/* gcc mangles no name for a lambda, for what is made from one, or for a file's own function. */
static char *qualified_name(Dwarf_Die *call, const char *own)
{
    Dwarf_Die declared = entry_origin(*call), scope;
    Dwarf_Attribute attribute;
    AUTO_FREE char *outer = mem_strdup("");

    dwarf_formref_die(dwarf_attr(&declared, DW_AT_specification, &attribute), &declared);
    if (!dwarf_diecu(&declared, &scope, NULL, NULL) || dwarf_srclang(&scope) == DW_LANG_C11)
        return mem_strdup(own);
    for (int level = 0;
         level < MAX_NESTING && descend_to(&scope, &declared) && scope.addr != declared.addr;
         level++) {
        int tag = dwarf_tag(&scope);
        const char *unnamed = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{lambda}";

        if (tag == DW_TAG_lexical_block)
            continue;
        AUTO_FREE char *whole = tag == DW_TAG_subprogram ? demangled_name(&scope) : NULL;
        AUTO_FREE char *before = outer;
        outer = mem_printf("%s%s::", whole ? "" : before, whole ?: dwarf_diename(&scope) ?: unnamed);
    }
    return mem_printf("%s%s", outer, own);
}

static const char *inlined_name(struct native_names *names, Dwarf_Die *call)
{
    return keep(names,
                demangled_name(call) ?: qualified_name(call, dwarf_diename(call) ?: "[inlined]"));
}

/* Returns how many frames there are now. */
static size_t add_inlined(struct native_names *names, Dwarf_Die *unit, uint64_t vaddr,
                          struct frame_info *frames)
{
    const struct body *body = find_body(names, unit, vaddr);
    Dwarf_Die scope = body ? body->function : (Dwarf_Die){0};
    size_t count = 1;

    for (int level = 0; body && level < 4 * MAX_NESTING && descend(&scope, vaddr); level++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        /* Past the limit, the innermost replaces the last, since the line will be its own. */
        if (count < NATIVE_MAX_FRAMES)
            set_call_site(&names->lines, &frames[count++ - 1], unit, &scope);
        frames[count - 1] = (struct frame_info){
            .function = inlined_name(names, &scope), .module = frames->module, .inlined = true};
    }
    return count;
}

size_t native_names_at(struct native_names *names, uint64_t vaddr,
                       struct frame_info frames[NATIVE_MAX_FRAMES])
{
    const struct go_table *go = binary_go_table(names->binary);
    struct go_function function;
    Dwarf_Die unit;

    free_texts(names);
    frames[0] = (struct frame_info){.function = keep(names, function_name(names->binary, vaddr)),
                                    .module = binary_path(names->binary)};
    if (!names->source)
        names->source = source_open_for_frames(names->binary, DEBUG_BUDGET_BYTES);
    if (!source_unit_at(names->source, vaddr, &unit)) {
        if (go_function_find(go, vaddr, &function))
            frames->file = go_source_at(go, &function, vaddr, &frames->line);
        return 1;
    }

    size_t count = add_inlined(names, &unit, vaddr, frames);
    frames[count - 1].file = line_tables_find(&names->lines, &unit, vaddr, &frames[count - 1].line);
    return count;
}
