#include "plan/call_values.h"

#include "base/near.h"
#include "code/insn.h"
#include "elf/dwarf/convention.h"
#include "elf/dwarf/types.h"
#include "plan/code_view.h"
#include "stream/filter.h"

#include <errno.h>
#include <string.h>

/* Debug information is left unread where it would take more memory than this, unless the values
 * that were asked for depend on it. */
#define SOURCE_BUDGET_BYTES (24u << 20)
#define OFFERED_BUDGET_BYTES (96u << 20)
#define ASKED_BUDGET_BYTES (UINT64_C(4) << 30)
/* Of text that was not asked for. */
#define OFFERED_TEXT_BYTES 127

struct source *call_values_source(struct binary *binary, const struct selector *selector,
                                  size_t function_count, bool offers)
{
    bool asked = selector && selector->args.count;

    return source_open(binary, function_count,
                       asked    ? ASKED_BUDGET_BYTES
                       : offers ? OFFERED_BUDGET_BYTES
                                : SOURCE_BUDGET_BYTES);
}

struct call_values call_values_open(struct binary *binary, const struct binary_function *function,
                                    struct source *source)
{
    struct call_values values = {.binary = binary, .function = function};
    Dwarf_Die entry;

    /* An IFUNC's entry would be its resolver's. */
    if (source && !(function->flags & FUNCTION_IFUNC) &&
        source_function_entry(source, function, &entry)) {
        values.signature = mem_resize(NULL, 1, sizeof *values.signature);
        signature_read(&entry, binary_arch(binary), function, values.signature);
    } else if (source) {
        values.missing_part = source_missing_part(source, function->vaddr);
    }
    return values;
}

void call_values_close(struct call_values *values)
{
    for (size_t i = 0; i < values->selector.filters.count; i++)
        free(values->numbers[i]);
    free(values->signature);
    free(values->note);
}

static void doubt(struct call_values *values, const char *words)
{
    if (!values->note || !strstr(values->note, words))
        planner_add_note(&values->note, words);
}

static int refuse_untyped(const struct call_values *values, const struct selector_value *value,
                          struct error *err)
{
    const char *build_id = binary_build_id(values->binary);

    if (values->function->flags & (FUNCTION_IFUNC | FUNCTION_CANDIDATE))
        return error_set(err, -ENOENT, "it is an IFUNC, whose parameters have no names; use argN");
    if (values->missing_part)
        return error_set(
            err, -ENOENT,
            "'%.100s%.100s' needs debug information, which is in %.300s; put that file "
            "back where the compiler wrote it, or build without -gsplit-dwarf",
            value->name, value->steps, values->missing_part);
    return error_set(
        err, -ENOENT,
        "'%.100s%.100s' needs debug information, and %s has none for this function; "
        "build it with -g, install its debug package (NAME-dbgsym or NAME-debuginfo%s%s) "
        "or set DEBUGINFOD_URLS. Without it, arg0 to arg%d and retval can be read",
        value->name, value->steps, binary_name(values->binary), build_id ? ", for build id " : "",
        build_id ? build_id : "", SELECTOR_MAX_ARG_INDEX);
}

/* ---- By name ---- */

static int refuse_name(const struct signature *signature, const char *name, struct error *err)
{
    struct near near = {.wanted = name};
    AUTO_FREE char *list = mem_strdup("");

    for (size_t i = 0; i < signature->count; i++) {
        const char *own = signature->parameters[i].name;

        if (!own)
            continue;
        AUTO_FREE char *before = list;
        list = mem_printf("%s%s%s", before, *before ? ", " : "", own);
        near_offer(&near, own);
    }
    if (signature->has_result)
        near_offer(&near, "retval");
    AUTO_FREE char *question = near_question(&near);
    if (!*list)
        return error_set(err, -ENOENT, "it has no parameter '%.100s', nor any other with a name",
                         name);
    return error_set(err, -ENOENT, "it has no parameter '%.100s'; %s%s parameters are %s", name,
                     question ? question : "", question ? " Its" : "its", list);
}

static const struct parameter *find_named(const struct signature *signature, const char *name)
{
    for (size_t i = 0; signature && i < signature->count; i++)
        if (signature->parameters[i].name && strcmp(signature->parameters[i].name, name) == 0)
            return &signature->parameters[i];
    return NULL;
}

static int read_named(struct call_values *values, const struct selector_value *value,
                      enum access_wish wish, struct value_access *out, struct error *err)
{
    const struct parameter *parameter = find_named(values->signature, value->name);

    if (parameter)
        return access_resolve(parameter, value->steps, wish, out, err);
    return values->signature ? refuse_name(values->signature, value->name, err)
                             : refuse_untyped(values, value, err);
}

/* ---- By number ---- */

static struct operand whole_register(uint8_t reg)
{
    return (struct operand){
        .base = reg, .index = REGISTER_NONE, .scale = 1, .size = 8, .format = OPERAND_SIGNED};
}

static int locate_numbered(const struct call_values *values, size_t index, struct operand *out,
                           struct error *err)
{
    enum arch arch = binary_arch(values->binary);
    bool go = values->function->flags & FUNCTION_GO;
    size_t in_registers = 0;

    while (convention_register(arch, go, in_registers) != REGISTER_NONE)
        in_registers++;
    *out = whole_register(convention_register(arch, go, index));
    if (index < in_registers)
        return 0;
    if (go)
        return error_set(err, -EINVAL, "Go passes only arg0 to arg%zu in registers",
                         in_registers - 1);
    out->base = REGISTER_FRAME;
    out->offset = 8 * (int64_t)(index - in_registers);
    out->in_memory = true;
    return 0;
}

static bool is_at(const struct value_piece *piece, const struct operand *place)
{
    if (place->in_memory)
        return piece->kind == PIECE_STACK && piece->where == place->offset;
    return piece->kind == PIECE_REGISTER && piece->where == place->base;
}

/* The parameter that starts at `place`, or NULL. */
static const struct parameter *find_at(const struct signature *signature,
                                       const struct operand *place)
{
    for (size_t i = 0; signature && i < signature->count; i++) {
        const struct parameter *parameter = &signature->parameters[i];

        if (parameter->located && parameter->piece_count && is_at(parameter->pieces, place))
            return parameter;
    }
    return NULL;
}

static void doubt_numbered(struct call_values *values, size_t index, const struct parameter *there)
{
    const struct signature *signature = values->signature;
    const struct parameter *nth =
        signature && index < signature->count ? &signature->parameters[index] : NULL;
    AUTO_FREE char *holds =
        there && there->name ? mem_printf(", but %s", there->name) : mem_strdup("");
    AUTO_FREE char *words = NULL;

    if (!signature && signature_is_of_clone(values->function))
        words = mem_strdup("a clone: the compiler may have dropped or changed its arguments");
    else if (nth && nth != there && nth->name)
        words = mem_printf("arg%zu is a register, and here does not hold parameter %zu (%s)%s; use "
                           "the parameter's name",
                           index, index, nth->name, holds);
    else if (signature && (!nth || nth != there))
        words = mem_printf("arg%zu is a register, and here does not hold parameter %zu%s", index,
                           index, holds);
    if (words)
        doubt(values, words);
}

/* The upper half of an int's register is not part of it. */
static bool take_type(const struct parameter *parameter, struct operand *operand)
{
    struct parameter own = *parameter;
    struct operand scalar;
    Dwarf_Die type;

    if (!type_of(&own.entry, &type) || !type_scalar(&type, &scalar))
        return false;
    operand->format = scalar.format;
    operand->size = scalar.size;
    return true;
}

static int read_numbered(struct call_values *values, const struct selector_value *value,
                         enum access_wish wish, struct value_access *out, struct error *err)
{
    int status = locate_numbered(values, value->index, &out->value.operand, err);
    const struct parameter *there = status ? NULL : find_at(values->signature, &out->value.operand);

    /* A length that is implied is the second half of a parameter. */
    if (!status && strncasecmp(value->name, "arg", 3) == 0)
        doubt_numbered(values, value->index, there);
    if (status || !*value->steps) {
        if (there && wish == ACCESS_AS_DECLARED)
            take_type(there, &out->value.operand);
        return status;
    }
    if (!there)
        return values->signature ? error_set(err, -EINVAL,
                                             "no parameter starts in %s, so it has no fields; use "
                                             "a parameter's name",
                                             value->name)
                                 : refuse_untyped(values, value, err);
    struct parameter renamed = *there;
    renamed.name = value->name;
    return access_resolve(&renamed, value->steps, wish, out, err);
}

/* ---- The result ---- */

static int read_result(struct call_values *values, const struct selector_value *value,
                       enum access_wish wish, struct value_access *out, struct error *err)
{
    const struct signature *signature = values->signature;

    if (signature && !signature->has_result)
        return error_set(err, -EINVAL, "it returns nothing, so it has no retval");
    if (signature && signature->result_doubtful)
        doubt(values, "the compiler may have dropped its result, if no caller needs it");
    if (signature && (*value->steps || wish != ACCESS_NUMBER))
        return access_resolve(&signature->result, value->steps, wish, out, err);
    if (*value->steps)
        return refuse_untyped(values, value, err);
    out->value.operand = whole_register(convention_result_register(binary_arch(values->binary)));
    return 0;
}

static int read_value(void *context, const struct selector_value *value, enum access_wish wish,
                      struct value_access *out, struct error *err)
{
    struct call_values *values = context;

    *out = (struct value_access){0};
    if (value->source == ARG_RETVAL)
        return read_result(values, value, wish, out, err);
    if (value->source == ARG_NAMED)
        return read_named(values, value, wish, out, err);
    return read_numbered(values, value, wish, out, err);
}

static struct arg_reader reader_of(struct call_values *values)
{
    return (struct arg_reader){values, read_value, values->function->flags & FUNCTION_GO};
}

static int number_enumerators(struct call_values *values, const struct selector *selector,
                              struct error *err)
{
    values->selector = *selector;
    values->selector.filters.items = values->filters;
    for (size_t i = 0; i < selector->filters.count; i++) {
        struct selector_filter *filter = &values->filters[i];
        struct value_access access;
        struct error unused;

        *filter = selector->filters.items[i];
        const struct selector_arg *arg = &selector->args.items[filter->arg];
        if (arg->cast || filter->comparison == COMPARE_GLOB ||
            filter_compile(&(struct scope_filter){.value = filter->value}).is_number ||
            read_value(values, &arg->value, ACCESS_AS_DECLARED, &access, &unused) ||
            !access.enumeration.addr)
            continue;
        values->numbers[i] =
            access_enumerator(&access.enumeration, filter->value + (*filter->value == '"'), err);
        if (!values->numbers[i])
            return -ENOENT;
        filter->value = values->numbers[i];
    }
    return 0;
}

int call_values_ask(struct call_values *values, const struct selector *selector, struct error *err)
{
    struct arg_reader reader = reader_of(values);
    int status = number_enumerators(values, selector, err);

    if (status)
        return status;
    vec_each (arg, &selector->args) {
        bool result = arg->value.source == ARG_RETVAL;

        status = planner_add_arg(result ? &values->exit : &values->entry, &values->selector, arg,
                                 &reader, err);
        if (status)
            return status;
        if (result)
            values->exit_names[values->exit_count++] = arg->text;
        else
            values->entry_names[values->entry_count++] = arg->text;
        if (result && !arg->cast && !values->signature)
            doubt(values, "without debug information retval has 64 bits; use int(retval) for an "
                          "int that may be negative");
        values->needs_result |= result;
    }
    return 0;
}

int call_values_ask_point(struct call_values *values, const struct selector_arg *key,
                          const struct selector *selector, struct error *err)
{
    struct arg_reader reader = reader_of(values);
    struct signature *signature = values->signature;

    /* A key is compared with those of other functions, so no type may change how it is read. */
    if (key && key->text && !expression_needs_types(key))
        values->signature = NULL;
    int status = planner_add_args(&values->entry, key, NULL, &reader, err);
    values->signature = signature;
    if (!status && values->entry.operand_count && values->entry.args->format >= OPERAND_STRING)
        return error_set(err, -EINVAL, "a key is a number or a pointer, not text; use hex()");
    return status ? status : planner_add_args(&values->entry, NULL, selector, &reader, err);
}

/* ---- Unasked ---- */

/* The entry site lies some way into the straight line that starts the function. */
static uint64_t written_before_entry(struct binary *binary, const struct decoded_function *decoded)
{
    struct code_view view = code_view_of(binary);
    struct code_insn insn;
    uint64_t written = 0;

    for (uint64_t at = decoded->vaddr; at < decoded->code.sites.items->vaddr; at += insn.size) {
        if (!code_decode_at(&view, at, &insn))
            return UINT64_MAX;
        written |= insn.writes;
    }
    return written;
}

/* A `char *` may be a buffer that is yet to be filled, so it is shown as an address. */
static bool offer(const struct parameter *parameter, uint64_t written, struct probe_spec *spec)
{
    struct probe_spec longer = *spec, alone = {0};
    struct value_access access;
    struct error unused;

    if (access_resolve(parameter, "", ACCESS_AS_DECLARED, &access, &unused))
        return false;
    if (access.value.operand.format >= OPERAND_STRING && !access.constant_text &&
        access_resolve(parameter, "", ACCESS_NUMBER, &access, &unused))
        return false;
    if (access.value.operand.format >= OPERAND_STRING)
        access.value.text_limit = OFFERED_TEXT_BYTES;
    if (planner_add_access(&alone, &access, &unused) || (call_values_registers(&alone) & written) ||
        planner_add_access(&longer, &access, &unused))
        return false;
    *spec = longer;
    return true;
}

static bool was_asked(const struct call_values *values, const char *name)
{
    AUTO_FREE char *as_text = mem_printf("str(%s)", name);

    for (uint32_t i = 0; i < values->entry_count; i++)
        if (strcmp(values->entry_names[i], name) == 0 ||
            strcmp(values->entry_names[i], as_text) == 0)
            return true;
    return false;
}

static void offer_result(struct call_values *values, const struct decoded_function *decoded)
{
    const struct signature *signature = values->signature;
    struct operand scalar = whole_register(convention_result_register(binary_arch(values->binary)));
    bool seen = false;

    vec_each (site, &decoded->code.sites)
        seen |= site->result.size;
    /* What it points at may not be filled in yet, so it is never followed. */
    if (!seen || values->exit_count || values->entry_count == SCOPE_MAX_ARGS ||
        !signature->has_result || signature->result_doubtful || !signature->result.located ||
        !signature->result.piece_count || !take_type(&signature->result, &scalar))
        return;
    values->exit.args[values->exit.operand_count++] = scalar;
    values->exit_names[values->exit_count++] = signature->result.name;
}

void call_values_offer(struct call_values *values, const struct decoded_function *decoded)
{
    if (!values->signature)
        return;
    uint64_t written = written_before_entry(values->binary, decoded);

    offer_result(values, decoded);
    for (size_t i = 0; i < values->signature->count; i++) {
        const struct parameter *parameter = &values->signature->parameters[i];
        const char *name = parameter->name;

        /* Go names those that its source does not with a dot or a tilde. */
        if (values->entry_count + values->exit_count < SCOPE_MAX_ARGS && name &&
            !strchr(".~", *name) && !was_asked(values, name) &&
            offer(parameter, written, &values->entry))
            values->entry_names[values->entry_count++] = name;
    }
}

/* ---- Sites and scopes ---- */

uint64_t call_values_registers(const struct probe_spec *operands)
{
    uint64_t registers = 0;

    for (size_t i = 0; i < operands->operand_count; i++)
        registers |= code_register_bit(operands->args[i].base);
    return registers;
}

void call_values_apply(const struct probe_spec *operands, struct plan_site *site)
{
    struct probe_spec *spec = &site->spec;

    spec->flags |= operands->flags;
    spec->operand_count = operands->operand_count;
    memcpy(spec->args, operands->args, sizeof spec->args);
    memcpy(spec->paths, operands->paths, sizeof spec->paths);
    memcpy(spec->hops, operands->hops, sizeof spec->hops);
    for (size_t i = 0; i < spec->operand_count; i++) {
        if (spec->args[i].base == REGISTER_FRAME) {
            spec->args[i].base = spec->frame_register;
            spec->args[i].offset += spec->frame_offset;
        }
    }
}

void call_values_apply_exit(const struct call_values *values, const struct code_site *exit,
                            struct plan_site *site)
{
    struct probe_spec early = values->exit;

    if (exit->sees_result) {
        call_values_apply(&values->exit, site);
    } else if (!values->needs_result && values->exit_count &&
               early.args->size <= exit->result.size) {
        early.args->base = exit->result.base;
        early.args->offset = exit->result.offset;
        early.args->in_memory = (uint8_t)exit->result.in_memory;
        call_values_apply(&early, site);
    }
}

void call_values_describe(const struct call_values *values, struct scope_info *info)
{
    for (uint32_t i = 0; i < values->entry_count; i++)
        info->arg_names[info->arg_count++] = values->entry_names[i];
    for (uint32_t i = 0; i < values->exit_count; i++)
        info->arg_names[info->arg_count++] = values->exit_names[i];
    info->result_count = values->exit_count;
    info->flags |= values->needs_result ? SCOPE_NEEDS_RESULT : 0;
}
