#include "elf/dwarf/types.h"

#include <dwarf.h>
#include <string.h>

/* Damaged entries may refer to each other in a circle. */
#define MAX_DEPTH 16
#define MAX_MEMBERS 4096

uint64_t entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr_integrate(entry, attribute, &found), &value) ? otherwise
                                                                                   : value;
}

bool entry_constant(Dwarf_Die *entry, int64_t *value)
{
    Dwarf_Attribute attribute;

    if (dwarf_formsdata(dwarf_attr(entry, DW_AT_const_value, &attribute), value) != 0)
        return false;
    /* The forms of a fixed size have no sign, and compilers write negative numbers otherwise. */
    if (dwarf_whatform(&attribute) != DW_FORM_sdata)
        *value = (int64_t)entry_number(entry, DW_AT_const_value, 0);
    return true;
}

Dwarf_Die entry_origin(Dwarf_Die entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;

    for (int i = 0; i < MAX_DEPTH && dwarf_attr(&entry, DW_AT_abstract_origin, &attribute) &&
                    dwarf_formref_die(&attribute, &origin);
         i++)
        entry = origin;
    return entry;
}

static bool refer(Dwarf_Die *from, unsigned name, Dwarf_Die *to)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr_integrate(from, name, &attribute), to);
}

bool type_of(Dwarf_Die *owner, Dwarf_Die *type)
{
    if (!refer(owner, DW_AT_type, type) || dwarf_peel_type(type, type) != 0)
        return false;
    refer(type, DW_AT_signature, type);
    return true;
}

bool type_is_const(Dwarf_Die *owner)
{
    Dwarf_Die type = *owner;

    for (int i = 0; i < MAX_DEPTH && refer(&type, DW_AT_type, &type); i++)
        if (dwarf_tag(&type) != DW_TAG_typedef && dwarf_tag(&type) != DW_TAG_volatile_type)
            return dwarf_tag(&type) == DW_TAG_const_type;
    return false;
}

static bool is_c(Dwarf_Die *entry)
{
    Dwarf_Die unit;
    int language = dwarf_diecu(entry, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static char *name_within(Dwarf_Die *owner, int depth)
{
    Dwarf_Die type;

    if (depth == MAX_DEPTH || !refer(owner, DW_AT_type, &type))
        return mem_strdup("void");
    refer(&type, DW_AT_signature, &type);
    const char *name = dwarf_diename(&type);
    int tag = dwarf_tag(&type);
    if (type_is_record(&type) || tag == DW_TAG_enumeration_type) {
        const char *keyword = tag == DW_TAG_union_type         ? "union "
                              : tag == DW_TAG_enumeration_type ? "enum "
                                                               : "struct ";
        return mem_printf("%s%s", !name || is_c(&type) ? keyword : "", name ? name : "{...}");
    }
    /* Go calls a generic's type parameters .param0 and so on. */
    if ((name && *name != '.') || tag == DW_TAG_subroutine_type)
        return mem_strdup(name ? name : "function");

    AUTO_FREE char *inner = name_within(&type, depth + 1);
    bool starred = *inner && inner[strlen(inner) - 1] == '*';
    switch (tag) {
    case DW_TAG_pointer_type:
        return mem_printf("%s%s", inner, starred ? "*" : " *");
    case DW_TAG_reference_type:
        return mem_printf("%s &", inner);
    case DW_TAG_rvalue_reference_type:
        return mem_printf("%s &&", inner);
    case DW_TAG_array_type:
        return mem_printf("%s[]", inner);
    default:
        return mem_printf("%s%s", tag == DW_TAG_const_type && !starred ? "const " : "", inner);
    }
}

char *type_name_of(Dwarf_Die *owner)
{
    return name_within(owner, 0);
}

bool type_is_pointer(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);

    /* Go describes a func value, which is a pointer, by its signature alone. */
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_unspecified_type ||
           (tag == DW_TAG_subroutine_type && dwarf_bytesize(type) == 8);
}

bool type_is_record(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);

    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_char(Dwarf_Die *type)
{
    const char *name = dwarf_diename(type);

    return dwarf_tag(type) == DW_TAG_base_type && name && strcmp(name, "char") == 0;
}

bool type_size(Dwarf_Die *type, uint64_t *size)
{
    Dwarf_Word found = 8;
    bool known = type_is_pointer(type) || dwarf_aggregate_size(type, &found) == 0;

    *size = found;
    return known;
}

bool type_scalar(Dwarf_Die *type, struct operand *operand)
{
    Dwarf_Die base = *type;
    int tag = dwarf_tag(type), size = dwarf_bytesize(type);

    if (type_is_pointer(type)) {
        operand->format = OPERAND_POINTER;
        operand->size = 8;
        return true;
    }
    if (tag == DW_TAG_enumeration_type && !type_of(type, &base))
        base = *type;
    uint64_t encoding = entry_number(&base, DW_AT_encoding, DW_ATE_signed);
    if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) ||
        (size != 1 && size != 2 && size != 4 && size != 8) || encoding == DW_ATE_complex_float ||
        (encoding == DW_ATE_float && size < 4))
        return false;
    operand->size = (uint8_t)size;
    if (encoding == DW_ATE_float)
        operand->format = OPERAND_FLOAT;
    else if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        operand->format = OPERAND_SIGNED;
    else
        operand->format = OPERAND_UNSIGNED;
    return true;
}

/* ---- Records ---- */

struct definition_search {
    const char *name;
    Dwarf_Die declaration, found;
    uint64_t wanted_scope; /* a hash of the names around the declaration */
    bool scope_known;
};

static uint64_t scope_within(uint64_t scope, const char *name)
{
    for (; name && *name; name++)
        scope = scope * 31 + (uint8_t)*name;
    return scope * 31 + 1;
}

/* First finds the declaration, to learn its scope; then a definition in the same scope. */
static bool search_scope(struct definition_search *search, Dwarf_Die *parent, uint64_t scope,
                         int depth)
{
    entry_each_child (child, parent) {
        bool record = type_is_record(&child);

        if (!record && dwarf_tag(&child) != DW_TAG_namespace)
            continue;
        const char *name = dwarf_diename(&child);
        if (search->scope_known
                ? record && scope == search->wanted_scope && name &&
                      strcmp(name, search->name) == 0 && !dwarf_hasattr(&child, DW_AT_declaration)
                : child.addr == search->declaration.addr) {
            search->wanted_scope = scope;
            search->found = child;
            return true;
        }
        if (depth < MAX_DEPTH && (!record || !search->scope_known || search->wanted_scope) &&
            search_scope(search, &child, scope_within(scope, name), depth + 1))
            return true;
    }
    return false;
}

bool type_complete(Dwarf_Die *type)
{
    struct definition_search search = {.name = dwarf_diename(type), .declaration = *type};
    Dwarf_Die unit;

    if (!type_is_record(type) || !dwarf_hasattr(type, DW_AT_declaration))
        return true;
    if (!search.name || !dwarf_diecu(type, &unit, NULL, NULL))
        return false;
    search_scope(&search, &unit, 0, 0);
    search.scope_known = true;

    Dwarf *own = dwarf_cu_getdwarf(type->cu), *files[] = {own, dwarf_getalt(own)};
    for (size_t i = 0; i < ARRAY_LEN(files) && files[i]; i++) {
        for (Dwarf_CU *at = NULL;
             dwarf_get_units(files[i], at, &at, NULL, NULL, &unit, NULL) == 0;) {
            if (unit.addr && search_scope(&search, &unit, 0, 0)) {
                *type = search.found;
                return true;
            }
        }
    }
    return false;
}

static bool place_member(Dwarf_Die *entry, struct type_member *member)
{
    uint64_t bits = entry_number(entry, DW_AT_bit_size, 0);
    uint64_t bytes = dwarf_hasattr(entry, DW_AT_data_member_location)
                         ? entry_number(entry, DW_AT_data_member_location, UINT64_MAX)
                         : 0;
    uint64_t first_bit = 8 * bytes + entry_number(entry, DW_AT_data_bit_offset, 0);

    /* Before DWARF 5 the bits count from the top of the field's storage. */
    if (dwarf_hasattr(entry, DW_AT_bit_offset))
        first_bit += 8 * entry_number(entry, DW_AT_byte_size, 0) - bits -
                     entry_number(entry, DW_AT_bit_offset, 0);
    *member = (struct type_member){dwarf_diename(entry), *entry, first_bit / 8,
                                   (uint8_t)(first_bit % 8), (uint8_t)bits};
    return bytes <= INT32_MAX && member->offset <= INT32_MAX && member->shift + bits <= 64;
}

static bool add_members(Dwarf_Die *record, uint64_t offset, int depth, struct type_members *out)
{
    static const int tags[] = {DW_TAG_member, DW_TAG_inheritance};
    bool whole = true;

    if (depth == MAX_DEPTH || out->all.count > MAX_MEMBERS || !type_complete(record))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(tags); i++) {
        entry_each_child (child, record) {
            struct type_member member;
            Dwarf_Die type;

            whole &= dwarf_tag(&child) != DW_TAG_variant_part;
            if (dwarf_tag(&child) != tags[i] || dwarf_hasattr(&child, DW_AT_declaration))
                continue;
            if (!place_member(&child, &member) || !type_of(&child, &type)) {
                whole = false;
                continue;
            }
            member.offset += offset;
            if (member.name)
                vec_push(&out->all, member);
            else if (type_is_record(&type))
                whole &= add_members(&type, member.offset, depth + 1, out);
        }
    }
    return whole;
}

bool type_list_members(Dwarf_Die *record, struct type_members *out)
{
    return add_members(record, 0, 0, out);
}

void type_members_free(struct type_members *members)
{
    vec_free(&members->all);
}
