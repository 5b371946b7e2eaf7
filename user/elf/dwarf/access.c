#include "elf/dwarf/access.h"

#include "base/near.h"
#include "elf/dwarf/types.h"

#include <ctype.h>
#include <dwarf.h>
#include <errno.h>
#include <string.h>

#define MAX_LISTED_BYTES 600
/* Go's own attribute of a type, and reflect.String. */
#define GO_KIND 0x2900
#define GO_KIND_STRING 24

/* A value on the way: `offset` bytes into the parameter, or behind the last pointer followed. */
struct value_cursor {
    const struct parameter *root;
    const char *steps, *done; /* the path up to here, for errors */
    Dwarf_Die owner, type;    /* `owner` has the type as it was declared */
    bool behind_pointer;
    struct access access;
    uint64_t offset;
    uint8_t shift, bits;
};

#define PATH_FORMAT "'%s%.*s'"
#define PATH(at) (at)->root->name, (int)((at)->done - (at)->steps), (at)->steps

const char *access_next_step(const char *steps, struct access_step *step)
{
    char *end;

    *step = (struct access_step){0};
    if (steps[0] == '[' && isdigit((unsigned char)steps[1])) {
        step->index = strtoull(steps + 1, &end, 10);
        return *end == ']' && step->index <= INT32_MAX ? end + 1 : NULL;
    }
    if (steps[0] != '.' && strncmp(steps, "->", 2) != 0)
        return NULL;
    step->field = steps + (steps[0] == '.' ? 1 : 2);
    for (const unsigned char *at = (const unsigned char *)step->field;
         isalnum(*at) || *at == '_' || *at == '$' || *at >= 0x80; at++)
        step->length++;
    return step->length ? step->field + step->length : NULL;
}

static int refuse_type(struct value_cursor *at, const char *remedy, struct error *err)
{
    AUTO_FREE char *type = type_name_of(&at->owner);

    return error_set(err, -EINVAL, PATH_FORMAT " has the type %.200s%s", PATH(at), type, remedy);
}

static int load_piece(struct value_cursor *at, uint8_t size, struct error *err)
{
    struct operand *operand = &at->access.operand;

    for (uint32_t i = 0; i < at->root->piece_count; i++) {
        const struct value_piece *piece = &at->root->pieces[i];
        uint64_t within = at->offset - piece->offset;

        if (at->offset < piece->offset || within + size > piece->size)
            continue;
        *operand = (struct operand){.base = REGISTER_NONE, .index = REGISTER_NONE, .scale = 1};
        if (piece->kind == PIECE_STACK) {
            operand->base = REGISTER_FRAME;
            operand->offset = piece->where + (int64_t)within;
            operand->in_memory = true;
            return 0;
        }
        operand->shift = (uint8_t)(8 * within);
        if (piece->kind == PIECE_REGISTER)
            operand->base = (uint8_t)piece->where;
        else
            operand->offset = piece->where;
        return 0;
    }
    return error_set(err, -EINVAL,
                     PATH_FORMAT " is in no integer register: floating-point registers cannot be "
                                 "read, and nor can what is optimised away",
                     PATH(at));
}

/* Makes `access` read `size` bytes here. */
static int load(struct value_cursor *at, uint8_t size, struct error *err)
{
    if (!at->behind_pointer)
        return load_piece(at, size, err);
    if (at->access.hop_count == PROBE_MAX_HOPS || at->offset > INT32_MAX)
        return error_set(err, -E2BIG, PATH_FORMAT " is more than %d pointers, or 2 GB, away",
                         PATH(at), PROBE_MAX_HOPS);
    at->access.hops[at->access.hop_count++] = (int32_t)at->offset;
    return 0;
}

static int follow(struct value_cursor *at, struct error *err)
{
    Dwarf_Die target;

    if (!type_of(&at->type, &target))
        return refuse_type(at, ", which does not say what it points at", err);
    int status = load(at, 8, err);
    at->owner = at->type;
    at->type = target;
    at->behind_pointer = true;
    at->offset = 0;
    return status;
}

/* Those that hold `word` come first, since not all may fit. */
static char *list_names(const struct type_members *members, const char *word)
{
    char *list = mem_strdup("");
    size_t left = members->all.count;

    for (int holding = 1; holding >= 0; holding--) {
        vec_each (member, &members->all) {
            if ((strcasestr(member->name, word) != NULL) != holding)
                continue;
            AUTO_FREE char *before = list;
            if (strlen(before) > MAX_LISTED_BYTES)
                return mem_printf("%s and %zu more", before, left);
            list = mem_printf("%s%s%s", before, *before ? ", " : "", member->name);
            left--;
        }
    }
    return list;
}

/* "did you mean 'a'? Its fields are a, b" */
static char *offer_names(const struct type_members *members, const char *kind, const char *wanted)
{
    struct near near = {.wanted = wanted};
    AUTO_FREE char *list = list_names(members, wanted);

    vec_each (member, &members->all)
        near_offer(&near, member->name);
    AUTO_FREE char *question = near_question(&near);
    return mem_printf("%s%s %s are %s", question ? question : "", question ? " Its" : "its", kind,
                      *list ? list : "none");
}

static int enter_field(struct value_cursor *at, const struct access_step *step, struct error *err)
{
    AUTO(type_members_free) struct type_members members = {0};
    AUTO_FREE char *field = mem_printf("%.*s", (int)step->length, step->field);

    for (int i = 0; i < 2 && type_is_pointer(&at->type); i++) {
        int status = follow(at, err);

        if (status)
            return status;
    }
    if (!type_is_record(&at->type))
        return refuse_type(at, ", which has no fields", err);
    if (!type_complete(&at->type))
        return refuse_type(at,
                           ", which the debug information only declares; build the code that "
                           "defines it with -g, and with clang also -fstandalone-debug",
                           err);
    type_list_members(&at->type, &members);
    vec_each (member, &members.all) {
        if (strcmp(member->name, field) == 0 && type_of(&member->entry, &at->type)) {
            at->owner = member->entry;
            at->offset += member->offset;
            at->shift = member->shift;
            at->bits = member->bits;
            return 0;
        }
    }
    AUTO_FREE char *offer = offer_names(&members, "fields", field);
    return error_set(err, -ENOENT, PATH_FORMAT " has no field '%.100s'; %s", PATH(at), field,
                     offer);
}

static bool has_one_dimension(Dwarf_Die *array)
{
    size_t count = 0;

    entry_each_child (child, array)
        count++;
    return count <= 1;
}

static int enter_element(struct value_cursor *at, uint64_t index, struct error *err)
{
    uint64_t size, whole = 0;
    int status = 0;

    if (type_is_pointer(&at->type)) {
        status = follow(at, err);
    } else if (dwarf_tag(&at->type) == DW_TAG_array_type && has_one_dimension(&at->type)) {
        at->owner = at->type;
        if (!type_size(&at->owner, &whole))
            whole = 0;
        if (!type_of(&at->owner, &at->type))
            return refuse_type(at, ", which has no elements", err);
    } else {
        return refuse_type(at, ", which is no pointer or array of one dimension", err);
    }
    if (status || !index)
        return status;
    if (!type_complete(&at->type) || !type_size(&at->type, &size) || size > INT32_MAX)
        return refuse_type(at, ", whose size is not known", err);
    /* An array of one element often stands for one that goes on. */
    if (whole > size && index * size >= whole)
        return error_set(err, -ERANGE, PATH_FORMAT " has only %llu elements", PATH(at),
                         (unsigned long long)(whole / size));
    at->offset += index * size;
    return 0;
}

/* With `named`, errors name the path as far as it has come. */
static int walk(struct value_cursor *at, const char *steps, bool named, struct error *err)
{
    struct access_step step;
    int status = 0;

    while (!status && (steps = access_next_step(steps, &step))) {
        status = step.field ? enter_field(at, &step, err) : enter_element(at, step.index, err);
        if (named)
            at->done = steps;
    }
    return status;
}

static int read_scalar(struct value_cursor *at, struct access *out, struct error *err)
{
    struct operand scalar;

    if (!type_scalar(&at->type, &scalar)) {
        AUTO(type_members_free) struct type_members members = {0};

        if (type_is_record(&at->type))
            type_list_members(&at->type, &members);
        AUTO_FREE char *list = list_names(&members, "");
        AUTO_FREE char *remedy =
            mem_printf("; name %s%s", *list ? "one of its fields: " : "a part of it", list);
        return refuse_type(at, remedy, err);
    }
    if (at->bits)
        scalar.size = (uint8_t)((at->shift + at->bits + 7) / 8);
    int status = load(at, scalar.size, err);
    *out = at->access;
    out->operand.size = scalar.size;
    out->operand.format = scalar.format;
    out->operand.shift += at->shift;
    out->operand.bits = at->bits;
    return status;
}

/* ---- Text ---- */

static bool read_part(struct value_cursor at, const char *steps, uint8_t format, struct access *out)
{
    struct error unused;

    return walk(&at, steps, false, &unused) == 0 && read_scalar(&at, out, &unused) == 0 &&
           (out->operand.format == OPERAND_POINTER) == (format == OPERAND_POINTER);
}

static bool holds_bytes(struct value_cursor at, const char *steps)
{
    struct error unused;
    Dwarf_Die target;

    return walk(&at, steps, false, &unused) == 0 && type_of(&at.type, &target) &&
           dwarf_tag(&target) == DW_TAG_base_type && dwarf_bytesize(&target) == 1;
}

/* Those with a name are text by their nature; the others only if str() says so. */
static bool read_string_type(struct value_cursor *at, enum access_wish wish,
                             struct value_access *out)
{
    static const struct {
        const char *name, *pointer, *length;
    } strings[] = {
        {"basic_string<char", "._M_dataplus._M_p", "._M_string_length"},
        {"basic_string_view<char", "._M_str", "._M_len"},
        {"basic_string_view<char", ".__data_", ".__size_"},
        {"string", ".str", ".len"},
        {"&str", ".data_ptr", ".length"},
        {NULL, ".array", ".len"},
        {NULL, ".data_ptr", ".length"},
        {NULL, ".data", ".len"},
        {NULL, ".data", ".size"},
        {NULL, ".ptr", ".len"},
    };
    const char *name =
        entry_number(&at->type, GO_KIND, 0) == GO_KIND_STRING ? "string" : dwarf_diename(&at->type);

    for (size_t i = 0; i < ARRAY_LEN(strings); i++) {
        const char *known = strings[i].name;

        if ((known ? name && strncmp(name, known, strlen(known)) == 0 : wish == ACCESS_TEXT) &&
            holds_bytes(*at, strings[i].pointer) &&
            read_part(*at, strings[i].pointer, OPERAND_POINTER, &out->value) &&
            read_part(*at, strings[i].length, OPERAND_UNSIGNED, &out->length)) {
            out->value.operand.format = OPERAND_SIZED_STRING;
            out->constant_text = true;
            return true;
        }
    }
    return false;
}

static int read_characters(struct value_cursor *at, struct access *out, struct error *err)
{
    uint64_t size;
    int status = load(at, 1, err);

    *out = at->access;
    out->operand.size = 8;
    out->operand.format = out->hop_count ? OPERAND_CHARACTERS : OPERAND_STRING;
    if (type_size(&at->type, &size) && size > 1 && size < PROBE_MAX_STRING)
        out->text_limit = (uint16_t)size;
    if (status || out->hop_count)
        return status;
    if (!out->operand.in_memory)
        return refuse_type(at, " and is passed in registers; name one element", err);
    out->operand.in_memory = false;
    return 0;
}

/* A Go interface, such as an error, is nil if the pointer to its type is. */
static const char *steps_to_go_type(Dwarf_Die *type)
{
    const char *name = dwarf_diename(type) ?: "";

    return !strcmp(name, "runtime.iface")   ? ".tab"
           : !strcmp(name, "runtime.eface") ? "._type"
                                            : NULL;
}

static int read_value(struct value_cursor *at, enum access_wish wish, struct value_access *out,
                      struct error *err)
{
    bool pointer = type_is_pointer(&at->type), array = dwarf_tag(&at->type) == DW_TAG_array_type;
    Dwarf_Die target;
    bool has_target = (pointer || array) && type_of(&at->type, &target);
    bool text =
        wish == ACCESS_TEXT || (wish == ACCESS_AS_DECLARED && has_target && type_is_char(&target));
    struct value_cursor behind = *at;
    struct error unused;

    /* A reference stands for what it refers to, as far as that can be read. */
    bool reference = pointer && dwarf_tag(&at->type) != DW_TAG_pointer_type;
    if (has_target && pointer && (reference || (wish == ACCESS_TEXT && type_is_record(&target))) &&
        follow(&behind, &unused) == 0 && read_value(&behind, wish, out, &unused) == 0)
        return 0;
    *out = (struct value_access){0};
    if (wish != ACCESS_NUMBER && type_is_record(&at->type) && read_string_type(at, wish, out))
        return 0;
    if (!text && steps_to_go_type(&at->type) &&
        read_part(*at, steps_to_go_type(&at->type), OPERAND_POINTER, &out->value))
        return 0;
    if (text && array && has_target && dwarf_bytesize(&target) == 1)
        return read_characters(at, &out->value, err);
    if (wish == ACCESS_TEXT && has_target && type_is_record(&target))
        return refuse_type(at, ", which is not text; name one of its fields", err);
    int status = read_scalar(at, &out->value, err);
    if (dwarf_tag(&at->type) == DW_TAG_enumeration_type)
        out->enumeration = at->type;
    if (status || !text)
        return status;
    if (!pointer)
        return refuse_type(at, ", which is not text", err);
    out->value.operand.format = OPERAND_STRING;
    out->constant_text = type_is_const(&at->type);
    return 0;
}

int access_resolve(const struct parameter *root, const char *steps, enum access_wish wish,
                   struct value_access *out, struct error *err)
{
    struct value_cursor at = {.root = root, .steps = steps, .done = steps, .owner = root->entry};
    int status = 0;

    *out = (struct value_access){0};
    if (!root->located || !type_of(&at.owner, &at.type))
        return error_set(
            err, -EINVAL,
            "'%s' is optimised away, or the debug information does not say where it is",
            root->name);
    if (root->indirect) {
        status = load(&at, 8, err);
        at.behind_pointer = true;
    }
    if (!status)
        status = walk(&at, steps, true, err);
    return status ? status : read_value(&at, wish, out, err);
}

char *access_enumerator(Dwarf_Die *enumeration, const char *name, struct error *err)
{
    AUTO(type_members_free) struct type_members names = {0};
    const char *wanted = near_last_part(name);

    entry_each_child (child, enumeration) {
        const char *own = dwarf_diename(&child);
        int64_t value;
        struct operand scalar;

        if (!own || !entry_constant(&child, &value) || !type_scalar(enumeration, &scalar))
            continue;
        if (strcmp(own, wanted) == 0)
            return scalar.format == OPERAND_SIGNED ? mem_printf("%lld", (long long)value)
                                                   : mem_printf("%llu", (unsigned long long)value);
        vec_push(&names.all, (struct type_member){.name = own});
    }
    AUTO_FREE char *offer = offer_names(&names, "values", wanted);
    error_set(err, -ENOENT, "the enumeration has no value '%.100s'; %s", wanted, offer);
    return NULL;
}
