#include "plan/planner.h"

#include <errno.h>
#include <string.h>

/* For each file. `list` gives the reason for any function. */
#define MAX_LISTED_SKIPS 500

struct planner planner_open(struct binary *binary, const struct plan_options *options,
                            struct plan *plan)
{
    static const struct plan_options defaults = {0};
    struct planner planner = {
        .binary = binary, .options = options ? options : &defaults, .plan = plan};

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
}

uint32_t planner_add_scope(struct planner *planner, struct scope_info *info,
                           const struct selector *selector)
{
    if (selector) {
        vec_each (arg, &selector->args)
            info->arg_names[info->arg_count++] = arg->text;
        info->group_arg = selector->group_arg;
        if (selector->group_arg && selector->args.items[selector->group_arg - 1].sql)
            info->flags |= SCOPE_GROUP_SQL;
    }
    vec_push(&planner->plan->scopes, (struct plan_scope){.info = scope_info_copy(info)});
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

static int add_operand(struct probe_spec *spec, size_t index, const struct arg_reader *reader,
                       struct error *err)
{
    if (spec->operand_count == PROBE_MAX_OPERANDS)
        return error_set(err, -E2BIG, "a probe reads at most %d values, and text takes two here",
                         PROBE_MAX_OPERANDS);
    return reader->read(reader->context, index, &spec->args[spec->operand_count++], err);
}

static int add_arg(struct probe_spec *spec, const struct selector_arg *arg,
                   const struct arg_reader *reader, struct error *err)
{
    int status = add_operand(spec, arg->source == ARG_RETVAL ? SIZE_MAX : arg->index, reader, err);

    if (status || !arg->cast)
        return status;
    struct operand *operand = &spec->args[spec->operand_count - 1];
    bool text = arg->format == OPERAND_STRING || arg->format == OPERAND_SIZED_STRING;
    if (text && (operand->size != 8 || operand->format == OPERAND_FLOAT))
        return error_set(err, -EINVAL, "its arg%u is a number, not a pointer to text", arg->index);
    operand->format = arg->format;
    if (arg->size < operand->size)
        operand->size = arg->size;
    if (arg->format == OPERAND_SIZED_STRING)
        return add_operand(spec, arg->length_index, reader, err);
    if (text && reader->sized_strings && arg->source == ARG_NUMBERED) {
        operand->format = OPERAND_SIZED_STRING;
        return add_operand(spec, arg->index + 1u, reader, err);
    }
    return 0;
}

int planner_add_args(struct probe_spec *spec, const struct selector_arg *key,
                     const struct selector *selector, const struct arg_reader *reader,
                     struct error *err)
{
    int status = 0;

    if (key && key->text) {
        spec->flags |= PROBE_KEYED;
        status = add_arg(spec, key, reader, err);
    }
    for (size_t i = 0; !status && selector && i < selector->args.count; i++)
        status = add_arg(spec, &selector->args.items[i], reader, err);
    return status;
}
