#include "plan/planner.h"

#include "plan/match.h"
#include "stream/filter.h"

#include <errno.h>
#include <string.h>

/* For each file. `list` gives the reason for any function. */
#define MAX_LISTED_SKIPS 500

struct planner planner_open(struct binary *binary, const struct plan_options *options,
                            struct plan *plan)
{
    static const struct plan_options defaults = {0};
    struct planner planner = {.binary = binary,
                              .options = options ? options : &defaults,
                              .plan = plan,
                              .only_asked_values =
                                  options && (options->only_asked_values || options->patch)};

    vec_each (scope, &plan->scopes)
        if (scope->vaddr)
            map_put(&planner.planned, scope->vaddr, 0, plan);
    return planner;
}

void planner_close(struct planner *planner)
{
    if (planner->unlisted_skips)
        vec_push(&planner->plan->skipped,
                 (struct plan_skip){mem_printf("%zu more in %s", planner->unlisted_skips,
                                               binary_name(planner->binary)),
                                    mem_strdup("`scopetop list` gives the reason for each"),
                                    DIAG_TOO_MANY_SKIPPED});
    map_free(&planner->planned);
    map_free_values(&planner->file_verdicts);
}

bool planner_is_file(struct planner *planner, const char *file)
{
    size_t length = file ? strlen(file) : 0;
    uint64_t hash = map_hash(MAP_HASH_START, file, length);
    bool *verdict = map_get(&planner->file_verdicts, hash, length);

    if (!verdict) {
        verdict = mem_copy(&(bool){match_file(planner->binary, file)}, sizeof *verdict);
        map_put(&planner->file_verdicts, hash, length, verdict);
    }
    return *verdict;
}

void planner_add_note(char **note, const char *more)
{
    if (!more)
        return;
    AUTO_FREE char *before = *note;
    *note = before ? mem_printf("%s; %s", before, more) : mem_strdup(more);
}

static uint32_t index_of(const struct scope_info *info, const struct selector_arg *arg)
{
    uint32_t index = 0;

    while (index < info->arg_count && strcmp(info->arg_names[index], arg->text) != 0)
        index++;
    return index;
}

static void set_group(struct scope_info *info, const struct selector_arg *arg)
{
    info->group_arg = index_of(info, arg) + 1;
    info->flags |=
        (arg->sql ? SCOPE_GROUP_SQL : 0) |
        (expression_needs_types(arg) || info->group_arg > info->arg_count - info->result_count
             ? SCOPE_GROUP_NULL
             : 0);
}

uint32_t planner_add_scope(struct planner *planner, const struct scope_info *info,
                           const struct selector *selector)
{
    struct scope_info whole = *info;
    struct scope_filter filters[SCOPE_MAX_FILTERS];
    AUTO_FREE char *note = mem_strdup(info->note);

    for (size_t i = 0; selector && !info->arg_count && i < selector->args.count; i++)
        whole.arg_names[whole.arg_count++] = selector->args.items[i].text;
    if (selector && selector->group_arg)
        set_group(&whole, &selector->args.items[selector->group_arg - 1]);
    for (size_t i = 0; selector && i < selector->filters.count; i++) {
        const struct selector_filter *filter = &selector->filters.items[i];
        AUTO_FREE char *words = mem_printf("only calls where %s", filter->text);

        filters[whole.filter_count++] =
            (struct scope_filter){index_of(&whole, &selector->args.items[filter->arg]),
                                  filter->comparison, filter->value};
        whole.filters = filters;
        planner_add_note(&note, words);
    }
    whole.note = note;
    vec_push(&planner->plan->scopes, (struct plan_scope){.info = scope_info_copy(&whole)});
    return (uint32_t)planner->plan->scopes.count - 1;
}

void planner_add_site(struct planner *planner, struct plan_site site)
{
    if (binary_offset_of(planner->binary, site.vaddr, &site.file_offset))
        vec_push(&planner->plan->sites, site);
}

struct plan_site planner_code_site(const struct code_site *site, uint32_t scope, bool go)
{
    return (struct plan_site){.vaddr = site->vaddr,
                              .scope = scope,
                              .role = site->role,
                              .cost = site->cost,
                              .flags = site->sees_result ? PLAN_SEES_RESULT : 0,
                              .patch = site->patch,
                              .spec = {.flags = go ? PROBE_GO : 0,
                                       .frame_register = site->frame_register,
                                       .frame_offset = site->frame_offset,
                                       .condition = site->condition}};
}

void planner_skip(struct planner *planner, const char *name, const struct refusal *reason)
{
    struct plan *plan = planner->plan;

    for (size_t i = plan->skipped.count - planner->skips; i < plan->skipped.count; i++)
        if (strcmp(plan->skipped.items[i].name, name) == 0 &&
            strcmp(plan->skipped.items[i].reason, reason->text) == 0)
            return;
    if (planner->skips == MAX_LISTED_SKIPS) {
        planner->unlisted_skips++;
        return;
    }
    planner->skips++;
    vec_push(&plan->skipped,
             (struct plan_skip){mem_strdup(name), mem_strdup(reason->text), reason->code});
}

static uint32_t hops_used(const struct probe_spec *spec)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < spec->operand_count; i++)
        count += spec->paths[i].hop_count;
    return count;
}

static void add_operand(struct probe_spec *spec, const struct access *access)
{
    uint32_t first = access->hop_count ? hops_used(spec) : 0;

    memcpy(spec->hops + first, access->hops, access->hop_count * sizeof *access->hops);
    spec->paths[spec->operand_count] =
        (struct operand_path){(uint8_t)first, (uint8_t)access->hop_count, access->text_limit};
    spec->args[spec->operand_count++] = access->operand;
}

int planner_add_access(struct probe_spec *spec, const struct value_access *access,
                       struct error *err)
{
    bool sized = access->value.operand.format == OPERAND_SIZED_STRING;

    if (spec->operand_count + sized >= PROBE_MAX_OPERANDS)
        return error_set(err, -E2BIG, "a probe reads at most %d values, and text takes two here",
                         PROBE_MAX_OPERANDS);
    if (hops_used(spec) + access->value.hop_count + access->length.hop_count > PROBE_MAX_HOPS)
        return error_set(err, -E2BIG, "a probe follows at most %d pointers; drop a value",
                         PROBE_MAX_HOPS);
    add_operand(spec, &access->value);
    if (sized)
        add_operand(spec, &access->length);
    return 0;
}

static int read_text(const struct selector_arg *arg, const struct arg_reader *reader,
                     struct value_access *out, struct error *err)
{
    struct selector_value next = {
        .index = arg->value.index + 1u, .name = "its length", .steps = ""};
    bool implied = reader->sized_strings && arg->value.source == ARG_NUMBERED && !*arg->value.steps;
    struct operand *operand = &out->value.operand;
    struct value_access length;
    int status = reader->read(reader->context, &arg->value, ACCESS_TEXT, out, err);

    if (status)
        return status;
    if (operand->size != 8 || operand->format == OPERAND_FLOAT)
        return error_set(err, -EINVAL, "its %s is a number, not a pointer to text",
                         arg->value.name);
    if (operand->format < OPERAND_STRING)
        operand->format = OPERAND_STRING;
    if (!arg->length.name && !implied)
        return 0;
    if (operand->format == OPERAND_CHARACTERS)
        return error_set(err, -EINVAL, "'%s%s' is an array, so give it no length", arg->value.name,
                         arg->value.steps);
    status = reader->read(reader->context, arg->length.name ? &arg->length : &next, ACCESS_NUMBER,
                          &length, err);
    operand->format = OPERAND_SIZED_STRING;
    out->length = length.value;
    return status;
}

static int read_arg(const struct selector_arg *arg, const struct arg_reader *reader,
                    struct value_access *out, struct error *err)
{
    struct operand *operand = &out->value.operand;

    if (arg->cast && arg->format >= OPERAND_STRING)
        return read_text(arg, reader, out, err);
    int status = reader->read(reader->context, &arg->value,
                              arg->cast ? ACCESS_NUMBER : ACCESS_AS_DECLARED, out, err);
    if (!status && arg->cast) {
        operand->format = arg->format;
        operand->size = arg->size < operand->size ? arg->size : operand->size;
    }
    return status;
}

int planner_add_arg(struct probe_spec *spec, const struct selector *selector,
                    const struct selector_arg *arg, const struct arg_reader *reader,
                    struct error *err)
{
    struct value_access access = {0};
    int status = read_arg(arg, reader, &access, err);

    for (size_t i = 0; !status && selector && i < selector->filters.count; i++) {
        const struct selector_filter *own = &selector->filters.items[i];
        struct filter filter = filter_compile(&(struct scope_filter){.value = own->value});

        if (&selector->args.items[own->arg] == arg &&
            access.value.operand.format < OPERAND_STRING &&
            (own->comparison == COMPARE_GLOB || !(filter.is_number || filter.is_null)))
            status = error_set(err, -EINVAL,
                               "--where '%.200s' compares a number with text; give a number, or "
                               "use str() if it points at text",
                               own->text);
    }
    return status ? status : planner_add_access(spec, &access, err);
}

int planner_add_args(struct probe_spec *spec, const struct selector_arg *key,
                     const struct selector *selector, const struct arg_reader *reader,
                     struct error *err)
{
    int status = 0;

    if (key && key->text) {
        spec->flags |= PROBE_KEYED;
        status = planner_add_arg(spec, NULL, key, reader, err);
    }
    for (size_t i = 0; !status && selector && i < selector->args.count; i++)
        status = planner_add_arg(spec, selector, &selector->args.items[i], reader, err);
    return status;
}
