#include "elf/dwarf/convention.h"

#include "elf/dwarf/types.h"

#include <dwarf.h>
#include <string.h>

#define MAX_DEPTH 16
#define MAX_FIELDS 32

uint8_t convention_register(enum arch arch, bool go, size_t nth)
{
    static const uint8_t c[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9};
    static const uint8_t go_x86[] = {X86_RAX, X86_RBX, X86_RCX, X86_RDI, X86_RSI,
                                     X86_R8,  X86_R9,  X86_R10, X86_R11};

    if (arch == ARCH_ARM64)
        return nth < (go ? 16u : 8u) ? (uint8_t)nth : REGISTER_NONE;
    if (go)
        return nth < ARRAY_LEN(go_x86) ? go_x86[nth] : REGISTER_NONE;
    return nth < ARRAY_LEN(c) ? c[nth] : REGISTER_NONE;
}

uint8_t convention_result_register(enum arch arch)
{
    return arch == ARCH_X86_64 ? X86_RAX : 0;
}

/* ---- What a type is made of ---- */

struct type_shape {
    uint64_t size, alignment;
    size_t count; /* over MAX_FIELDS if there are more */
    struct shape_field {
        uint64_t offset, size;
        bool floating;
    } fields[MAX_FIELDS];
    bool unknown;
    bool has_array; /* of several elements */
    bool packed;
    bool extended;      /* has a long double */
    bool has_lifecycle; /* C++ may not copy it byte by byte, so passes its address */
};

static bool is_user_provided(Dwarf_Die *method)
{
    return !dwarf_hasattr(method, DW_AT_artificial) && !dwarf_hasattr(method, DW_AT_deleted) &&
           entry_number(method, DW_AT_defaulted, DW_DEFAULTED_no) != DW_DEFAULTED_in_class;
}

static bool copies_or_moves(Dwarf_Die *method, Dwarf_Die *record)
{
    const char *name = dwarf_diename(method), *own = dwarf_diename(record);
    size_t count = 0;
    bool takes_own = false;

    if (!name || !own || strlen(name) != strcspn(own, "<") || strncmp(name, own, strlen(name)) != 0)
        return false;
    entry_each_child (child, method) {
        Dwarf_Die type, target;

        if (dwarf_tag(&child) != DW_TAG_formal_parameter || dwarf_hasattr(&child, DW_AT_artificial))
            continue;
        count++;
        takes_own = type_of(&child, &type) && type_is_pointer(&type) &&
                    dwarf_tag(&type) != DW_TAG_pointer_type && type_of(&type, &target) &&
                    target.addr == record->addr;
    }
    return count == 1 && takes_own;
}

/* clang says so outright. For gcc it follows from the methods, by the Itanium C++ ABI. */
static bool has_lifecycle(Dwarf_Die *record, int depth)
{
    uint64_t stated = entry_number(record, DW_AT_calling_convention, 0);
    size_t copiers = 0, deleted = 0;

    if (stated || depth == MAX_DEPTH)
        return stated == DW_CC_pass_by_reference;
    entry_each_child (child, record) {
        int tag = dwarf_tag(&child);
        const char *name = dwarf_diename(&child);
        Dwarf_Die base;

        if (entry_number(&child, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none)
            return true;
        if (tag == DW_TAG_inheritance && type_of(&child, &base) && type_complete(&base) &&
            has_lifecycle(&base, depth + 1))
            return true;
        if (tag != DW_TAG_subprogram)
            continue;
        bool copier = copies_or_moves(&child, record);
        if ((copier || (name && *name == '~')) && is_user_provided(&child))
            return true;
        copiers += copier;
        deleted += copier && dwarf_hasattr(&child, DW_AT_deleted);
    }
    return copiers && copiers == deleted;
}

static void add_field(struct type_shape *shape, uint64_t offset, uint64_t size, bool floating)
{
    if (shape->count < MAX_FIELDS)
        shape->fields[shape->count] = (struct shape_field){offset, size, floating};
    shape->count++;
    shape->packed |= offset % size != 0;
    shape->extended |= floating && size > 8;
    if (size > shape->alignment)
        shape->alignment = size;
}

static void add_type(struct type_shape *shape, Dwarf_Die *type, uint64_t offset, int depth);

static void add_record(struct type_shape *shape, Dwarf_Die *record, uint64_t offset, int depth)
{
    AUTO(type_members_free) struct type_members members = {0};

    shape->has_lifecycle |= has_lifecycle(record, 0);
    if (shape->has_lifecycle)
        return;
    shape->unknown |= !type_list_members(record, &members);
    vec_each (member, &members.all) {
        Dwarf_Die type;

        if (member->bits) {
            add_field(shape, offset + member->offset, 1, false);
        } else if (type_of(&member->entry, &type)) {
            add_type(shape, &type, offset + member->offset, depth + 1);
        }
    }
}

static void add_type(struct type_shape *shape, Dwarf_Die *type, uint64_t offset, int depth)
{
    uint64_t size, step, encoding = entry_number(type, DW_AT_encoding, 0);
    uint64_t alignment = entry_number(type, DW_AT_alignment, 1);
    bool array = dwarf_tag(type) == DW_TAG_array_type;
    Dwarf_Die element;

    if (depth == MAX_DEPTH || !type_complete(type) || dwarf_hasattr(type, DW_AT_GNU_vector)) {
        shape->unknown = true;
        return;
    }
    if (alignment > shape->alignment)
        shape->alignment = alignment;
    if (!type_size(type, &size) || !size) {
        shape->unknown |= !array && size;
    } else if (type_is_record(type)) {
        add_record(shape, type, offset, depth);
    } else if (array && type_of(type, &element) && type_size(&element, &step) && step) {
        shape->has_array |= size > step;
        for (uint64_t at = 0; at < size && at / step <= MAX_FIELDS && shape->count <= MAX_FIELDS;
             at += step)
            add_type(shape, &element, offset + at, depth + 1);
    } else if (encoding == DW_ATE_complex_float && size > 1) {
        add_field(shape, offset, size / 2, true);
        add_field(shape, offset + size / 2, size / 2, true);
    } else {
        shape->unknown |= array;
        add_field(shape, offset, size, encoding == DW_ATE_float);
    }
}

static struct type_shape shape_of(struct parameter *parameter, enum convention convention)
{
    struct type_shape shape = {.alignment = 1};
    Dwarf_Die type;

    shape.unknown = !type_of(&parameter->entry, &type) || !type_complete(&type) ||
                    !type_size(&type, &shape.size) || shape.size > INT32_MAX;
    if (shape.unknown)
        return shape;
    add_type(&shape, &type, 0, 0);
    if (convention == CONVENTION_RUST && shape.size && dwarf_tag(&type) != DW_TAG_base_type &&
        !type_is_pointer(&type)) {
        const char *name = dwarf_diename(&type);

        /* Of all else, only a reference to a slice is sure to be passed as C would. */
        shape.unknown |= !name || *name != '&';
    }
    return shape;
}

/* ---- Handing out registers ---- */

struct call_state {
    enum arch arch;
    bool go;
    size_t integers, floats; /* registers used */
    uint64_t stack_bytes;
};

static void add_piece(struct parameter *to, enum piece_kind kind, uint64_t offset, uint64_t size,
                      int64_t where)
{
    to->pieces[to->piece_count++] =
        (struct value_piece){kind, (uint32_t)offset, (uint32_t)size, where};
}

static bool has_registers(const struct call_state *call, size_t integers, size_t floats)
{
    size_t most_floats = !call->go ? 8 : call->arch == ARCH_X86_64 ? 15 : 16;

    return call->floats + floats <= most_floats &&
           (!integers || convention_register(call->arch, call->go, call->integers + integers - 1) !=
                             REGISTER_NONE);
}

static void take_register(struct call_state *call, struct parameter *to, uint64_t offset,
                          uint64_t size)
{
    add_piece(to, PIECE_REGISTER, offset, size,
              convention_register(call->arch, call->go, call->integers++));
}

static void take_stack(struct call_state *call, struct parameter *to, uint64_t size,
                       uint64_t alignment)
{
    alignment = alignment < 8 ? 8 : alignment;
    call->stack_bytes = (call->stack_bytes + alignment - 1) / alignment * alignment;
    add_piece(to, PIECE_STACK, 0, size, (int64_t)call->stack_bytes);
    call->stack_bytes += size;
}

static void pass_address(struct call_state *call, struct parameter *to)
{
    to->indirect = true;
    if (has_registers(call, 1, 0))
        take_register(call, to, 0, 8);
    else
        take_stack(call, to, 8, 8);
}

static bool x86_in_memory(const struct type_shape *shape)
{
    return shape->size > 16 || shape->packed || shape->count > MAX_FIELDS;
}

/* Each half of up to 16 bytes goes in an integer register, unless it holds only floats. */
static void pass_x86(struct call_state *call, const struct type_shape *shape, struct parameter *to)
{
    bool integer[2] = {false}, floating[2] = {false};

    for (size_t i = 0; !x86_in_memory(shape) && i < shape->count; i++) {
        const struct shape_field *field = &shape->fields[i];
        bool *halves = field->floating ? floating : integer;

        halves[field->offset >= 8] = halves[field->offset + field->size > 8] = true;
    }
    size_t floats = (size_t)(floating[0] && !integer[0]) + (floating[1] && !integer[1]);
    if (x86_in_memory(shape) || shape->extended ||
        !has_registers(call, (size_t)integer[0] + integer[1], floats)) {
        take_stack(call, to, shape->size, shape->alignment);
        return;
    }
    call->floats += floats;
    for (uint64_t half = 0; half < 2; half++)
        if (integer[half])
            take_register(call, to, 8 * half, 8);
}

static bool is_floats_alike(const struct type_shape *shape)
{
    for (size_t i = 0; i < shape->count; i++)
        if (i == 4 || !shape->fields[i].floating || shape->fields[i].size != shape->fields->size)
            return false;
    return shape->count;
}

static void pass_arm64(struct call_state *call, const struct type_shape *shape,
                       struct parameter *to)
{
    size_t words = (shape->size + 7) / 8;
    uint64_t alignment = shape->alignment > 16 ? 16 : shape->alignment;

    if (is_floats_alike(shape)) {
        /* Of a union's members only one counts. */
        size_t count = shape->size / shape->fields->size;

        if (!has_registers(call, 0, count))
            take_stack(call, to, shape->size, alignment);
        call->floats = has_registers(call, 0, count) ? call->floats + count : 8;
    } else if (shape->size > 16) {
        pass_address(call, to);
    } else {
        call->integers += alignment == 16 && call->integers % 2;
        if (!has_registers(call, words, 0)) {
            call->integers = 8;
            take_stack(call, to, shape->size, alignment);
            return;
        }
        for (uint64_t word = 0; word < words; word++)
            take_register(call, to, 8 * word, 8);
    }
}

/* Each field has a register of its own. What does not fit goes on the stack, and is not located. */
static bool pass_go(struct call_state *call, const struct type_shape *shape, struct parameter *to)
{
    size_t floats = 0;

    if (shape->has_array || shape->count > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < shape->count; i++)
        floats += shape->fields[i].floating;
    if (!has_registers(call, shape->count - floats, floats))
        return false;
    call->floats += floats;
    for (size_t i = 0; i < shape->count; i++)
        if (!shape->fields[i].floating)
            take_register(call, to, shape->fields[i].offset, shape->fields[i].size);
    return true;
}

static void pass(struct call_state *call, const struct type_shape *shape, struct parameter *to)
{
    to->located = true;
    if (call->go)
        to->located = pass_go(call, shape, to);
    else if (shape->has_lifecycle)
        pass_address(call, to);
    else if (call->arch == ARCH_X86_64)
        pass_x86(call, shape, to);
    else
        pass_arm64(call, shape, to);
}

/* Returns false if it is unsure whether the result takes a register from the parameters. */
static bool place_result(struct call_state *call, enum convention convention,
                         struct parameter *result)
{
    struct type_shape shape = shape_of(result, convention);
    struct call_state returned = *call;
    bool x86_c = call->arch == ARCH_X86_64 && !call->go;

    if (shape.unknown && !shape.has_lifecycle)
        return !x86_c;
    /* The caller passes the room for it first, and gets that address back. */
    if (x86_c && (shape.has_lifecycle || x86_in_memory(&shape))) {
        call->integers++;
        pass_address(&returned, result);
        result->located = true;
    } else {
        pass(&returned, &shape, result);
        result->located &= !result->indirect;
    }
    result->piece_count = result->piece_count && result->pieces->kind == PIECE_REGISTER;
    result->pieces->where = convention_result_register(call->arch);
    return true;
}

void convention_place(enum arch arch, enum convention convention, struct signature *signature)
{
    struct call_state call = {.arch = arch, .go = convention == CONVENTION_GO};

    if (signature->has_result && !place_result(&call, convention, &signature->result))
        return;
    for (size_t i = 0; i < signature->count; i++) {
        struct type_shape shape = shape_of(&signature->parameters[i], convention);

        if (shape.unknown && !shape.has_lifecycle)
            return;
        pass(&call, &shape, &signature->parameters[i]);
    }
}
