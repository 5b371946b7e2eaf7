#include "elf/dwarf/signature.h"

#include "elf/dwarf/convention.h"
#include "elf/dwarf/types.h"
#include "elf/unwind_table.h"

#include <dwarf.h>
#include <string.h>

/* From this version LLVM marks a function whose result or parameters it has dropped. */
#define FIRST_CLANG_WITH_NOCALL 15
#define MAX_RESULTS 8

struct parameter_entries {
    size_t count;
    Dwarf_Die all[SIGNATURE_MAX_PARAMETERS];
    size_t result_count;            /* only Go has several */
    Dwarf_Die results[MAX_RESULTS]; /* they have its type */
};

static void add_entries(Dwarf_Die *parent, bool in_pack, struct parameter_entries *out)
{
    entry_each_child (child, parent) {
        Dwarf_Attribute attribute;
        bool is_result = false;

        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack && !in_pack)
            add_entries(&child, true, out);
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        /* Go lists its results among the parameters. */
        dwarf_formflag(dwarf_attr_integrate(&child, DW_AT_variable_parameter, &attribute),
                       &is_result);
        if (is_result && out->result_count < MAX_RESULTS)
            out->results[out->result_count++] = child;
        else if (!is_result && out->count < SIGNATURE_MAX_PARAMETERS)
            out->all[out->count++] = child;
    }
}

/* A copy may list its parameters in another order, or only some, so they come from its origin. Go's
 * origins lack those without a name, which its copies have. */
static struct parameter_entries declared_entries(Dwarf_Die *function)
{
    Dwarf_Die origin = entry_origin(*function), unit, type;
    struct parameter_entries entries = {.results = {origin},
                                        .result_count = type_of(&origin, &type)};
    bool go = dwarf_diecu(function, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Go;

    add_entries(go ? function : &origin, false, &entries);
    return entries;
}

char *signature_describe(Dwarf_Die *entry,
                         void (*visit)(void *context, const char *name, const char *type),
                         void *context)
{
    struct parameter_entries entries = declared_entries(entry);

    for (size_t i = 0; i < entries.count; i++) {
        AUTO_FREE char *type = type_name_of(&entries.all[i]);

        visit(context, dwarf_diename(&entries.all[i]), type);
    }
    char *results = NULL;
    for (size_t i = 0; i < entries.result_count; i++) {
        AUTO_FREE char *before = results, *type = type_name_of(&entries.results[i]);

        results = mem_printf("%s%s%s", i ? before : "", i ? ", " : "", type);
    }
    return results;
}

bool signature_is_of_clone(const struct binary_function *function)
{
    static const char *const endings[] = {".isra.",   ".constprop.", ".part.",
                                          ".argprom", ".argelim",    ".specialized"};

    for (size_t i = 0; !(function->flags & FUNCTION_GO) && i < ARRAY_LEN(endings); i++)
        if (function->symbol && strstr(function->symbol, endings[i]))
            return true;
    return false;
}

/* ---- What DWARF says of the first instruction ---- */

struct entry_point {
    enum arch arch;
    bool go;
    uint64_t vaddr;
};

/* A location without a list may hold only after the prologue. If it is a register for arguments,
 * though, the value came in it. */
static uint8_t argument_register(const struct entry_point *point, const Dwarf_Op *op)
{
    uint64_t number = op->atom == DW_OP_regx ? op->number : (uint64_t)op->atom - DW_OP_reg0;
    uint8_t reg = op->atom == DW_OP_regx || number < 32 ? unwind_table_register(point->arch, number)
                                                        : REGISTER_NONE;

    for (size_t i = 0; convention_register(point->arch, point->go, i) != REGISTER_NONE; i++)
        if (convention_register(point->arch, point->go, i) == reg)
            return reg;
    return REGISTER_NONE;
}

static void read_pieces(const struct entry_point *point, const Dwarf_Op *ops, size_t count,
                        struct parameter *out)
{
    uint64_t offset = 0;

    for (size_t first = 0, end; first < count && offset <= INT32_MAX; first = end + 1) {
        for (end = first; end < count && ops[end].atom != DW_OP_piece; end++)
            if (ops[end].atom == DW_OP_bit_piece)
                return;
        uint64_t size = end < count ? ops[end].number : 8;
        uint8_t reg = end == first + 1 ? argument_register(point, &ops[first]) : REGISTER_NONE;
        if (reg != REGISTER_NONE && size <= 8 && out->piece_count < SIGNATURE_MAX_PIECES)
            out->pieces[out->piece_count++] =
                (struct value_piece){PIECE_REGISTER, (uint32_t)offset, (uint32_t)size, reg};
        offset += size;
    }
}

/* Returns whether the parameter exists at run time at all. Of several entries for the first
 * instruction the earliest counts, even if its range is empty: later ones follow assignments. */
static bool read_location(const struct entry_point *point, Dwarf_Die *copy, struct parameter *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr base, start, end;
    int64_t constant;
    Dwarf_Op *ops;
    size_t count;

    if (entry_constant(copy, &constant)) {
        out->pieces[out->piece_count++] = (struct value_piece){PIECE_CONSTANT, 0, 8, constant};
        out->located = true;
        return false;
    }
    if (!dwarf_attr(copy, DW_AT_location, &attribute))
        return false;
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
        if (start == point->vaddr || (start < point->vaddr && point->vaddr < end)) {
            read_pieces(point, ops, count, out);
            break;
        }
    }
    out->located = out->piece_count;
    return true;
}

static bool contradicts(const struct parameter *stated, const struct parameter *placed)
{
    for (uint32_t i = 0; placed->located && i < stated->piece_count; i++) {
        bool agrees = stated->pieces[i].kind != PIECE_REGISTER;

        for (uint32_t k = 0; k < placed->piece_count; k++)
            agrees |= placed->pieces[k].kind == PIECE_REGISTER &&
                      placed->pieces[k].where == stated->pieces[i].where;
        if (!agrees)
            return true;
    }
    return false;
}

static bool find_copy(struct parameter_entries *copies, Dwarf_Die *declared, Dwarf_Die *copy)
{
    Dwarf_Die wanted = entry_origin(*declared);

    for (size_t i = 0; i < copies->count; i++) {
        *copy = copies->all[i];
        if (entry_origin(*copy).addr == wanted.addr)
            return true;
    }
    return false;
}

struct producer {
    enum convention convention;
    bool llvm, marks_changes;
};

static struct producer producer_of(Dwarf_Die *entry, const struct binary_function *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die unit;
    const char *name = NULL;

    if (dwarf_diecu(entry, &unit, NULL, NULL))
        name = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute));
    name = name ? name : "";
    const char *version = strstr(name, "clang version ");
    return (struct producer){.convention = function->flags & FUNCTION_GO ? CONVENTION_GO
                                           : strstr(name, "rustc")       ? CONVENTION_RUST
                                                                         : CONVENTION_C,
                             .llvm = strstr(name, "clang"),
                             .marks_changes =
                                 !version || strtol(version + strlen("clang version "), NULL, 10) >=
                                                 FIRST_CLANG_WITH_NOCALL};
}

void signature_read(Dwarf_Die *entry, enum arch arch, const struct binary_function *function,
                    struct signature *out)
{
    struct producer producer = producer_of(entry, function);
    struct entry_point point = {arch, producer.convention == CONVENTION_GO, function->vaddr};
    struct parameter_entries declared = declared_entries(entry), copies = {0};
    AUTO_FREE struct parameter *stated = mem_alloc(declared.count + 1, sizeof *stated);
    bool exists[SIGNATURE_MAX_PARAMETERS];
    /* LLVM changes the parameters of a local function without renaming it. */
    bool free_hand = producer.llvm && (function->flags & FUNCTION_LOCAL);
    bool changed = signature_is_of_clone(function) ||
                   entry_number(entry, DW_AT_calling_convention, DW_CC_normal) == DW_CC_nocall;

    out->count = declared.count;
    out->has_result = declared.result_count;
    out->result = (struct parameter){.name = "retval", .entry = declared.results[0]};
    out->result_doubtful = changed || (free_hand && !producer.marks_changes &&
                                       (dwarf_hasattr(entry, DW_AT_call_all_calls) ||
                                        dwarf_hasattr(entry, DW_AT_GNU_all_call_sites)));
    for (size_t i = 0; i < declared.count; i++)
        out->parameters[i] = stated[i] =
            (struct parameter){.name = dwarf_diename(&declared.all[i]), .entry = declared.all[i]};
    convention_place(arch, producer.convention, out);

    add_entries(entry, false, &copies);
    for (size_t i = 0; i < declared.count; i++) {
        Dwarf_Die copy;

        exists[i] =
            find_copy(&copies, &declared.all[i], &copy) && read_location(&point, &copy, &stated[i]);
        changed |= (free_hand && !exists[i]) || contradicts(&stated[i], &out->parameters[i]);
    }
    /* Where LLVM sees that a parameter is not used, callers leave its register as it happens to be.
     */
    for (size_t i = 0; i < declared.count; i++)
        if (changed || !out->parameters[i].located || (producer.llvm && !exists[i]))
            out->parameters[i] = stated[i];
}
