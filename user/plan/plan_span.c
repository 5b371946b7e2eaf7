/* Plans --span: the points of one span that lie in this file. */
#include "elf/demangle.h"
#include "plan/call_values.h"
#include "plan/match.h"

#include <string.h>

struct span {
    struct planner *planner;
    const struct selector *selector;
    VEC(struct plan_site) sites;
    const char *note;
    char *doubts; /* about its values */
};

static enum role role_of(const struct span_point *point)
{
    if (point->key.text)
        return point->ends ? ROLE_ASYNC_END : ROLE_ASYNC_BEGIN;
    return point->ends ? ROLE_PAIR_END : ROLE_PAIR_BEGIN;
}

/* Two points may name one place, through a glob or an alias. */
static void add_site(struct span *span, const struct plan_site *site)
{
    vec_each (other, &span->sites)
        if (other->vaddr == site->vaddr && other->role == site->role &&
            other->flags == site->flags &&
            memcmp(&other->spec.condition, &site->spec.condition, sizeof site->spec.condition) == 0)
            return;
    vec_push(&span->sites, *site);
}

static int add_probes(struct span *span, const struct span_point *point, bool *found,
                      struct error *err)
{
    const struct usdt_notes *notes = binary_usdt_notes(span->planner->binary);

    vec_each (note, &notes->all) {
        struct plan_site site;

        if (!name_matches(point->prefix, note->provider) || !name_matches(point->name, note->name))
            continue;
        const struct refusal *reason = planner_note_site(span->planner, note, &site);
        if (reason) {
            planner_skip(span->planner, point->text, reason);
            continue;
        }
        int status = planner_note_args(span->planner, note, &site, &point->key,
                                       point->ends ? NULL : span->selector, err);
        if (status)
            return status;
        site.role = role_of(point);
        add_site(span, &site);
        *found = true;
    }
    return 0;
}

static void add_decoded(struct span *span, const struct span_point *point,
                        const struct decoded_function *decoded, const struct probe_spec *operands)
{
    bool borrows = false;

    vec_each (code, &decoded->code.sites)
        borrows |= code->role == ROLE_RETURNED;
    vec_each (code, &decoded->code.sites) {
        struct plan_site site = planner_code_site(code, 0, decoded->go);
        bool exit = code->role == ROLE_LEAVE || code->role == ROLE_RETURNED;

        if (code->role == ROLE_REENTER && !point->at_return && !decoded->go)
            span->note = "one of its functions loops back to its entry, which counts each time";
        if (code->role == ROLE_ENTER && point->at_return && borrows) {
            site.role = ROLE_ARM;
            add_site(span, &site);
        }
        if (point->at_return ? !exit : code->role != ROLE_ENTER)
            continue;
        site.role = role_of(point);
        site.flags = code->role == ROLE_RETURNED ? PLAN_GUARDED : 0;
        call_values_apply(operands, &site);
        add_site(span, &site);
    }
    if (point->at_return && decoded->code.note)
        span->note = decoded->code.note;
}

static int add_function(struct span *span, const struct span_point *point,
                        const struct binary_function *function, bool *found, struct error *err)
{
    struct binary *binary = span->planner->binary;
    const struct selector *with_args = point->ends ? NULL : span->selector;
    bool typed = (with_args && with_args->args.count) || expression_needs_types(&point->key);
    struct source *source = typed ? source_open(binary, 1, UINT64_MAX) : NULL;
    AUTO(call_values_close) struct call_values values = call_values_open(binary, function, source);
    int status = call_values_ask_point(&values, &point->key, with_args, err);
    bool needs_result = values.entry.operand_count;
    struct code_request request = {.exact_exits = point->at_return,
                                   .keep_registers =
                                       point->at_return ? 0 : call_values_registers(&values.entry)};
    struct decoded_function decoded;

    source_close(source);
    if (status)
        return status;
    if (values.note && !(span->doubts && strstr(span->doubts, values.note)))
        planner_add_note(&span->doubts, values.note);
    const struct refusal *reason = planner_decode(span->planner, function, request, &decoded);
    if (reason && point->at_return && !needs_result) {
        code_plan_free(&decoded.code);
        reason = planner_decode(span->planner, function, (struct code_request){0}, &decoded);
    }
    if (reason) {
        AUTO_FREE char *name = planner_skipped_name(span->planner->binary, function);
        planner_skip(span->planner, name, reason);
    } else {
        add_decoded(span, point, &decoded, &values.entry);
        *found = true;
    }
    code_plan_free(&decoded.code);
    return 0;
}

static int add_point(struct span *span, const struct span_point *point, bool *found,
                     struct error *err)
{
    struct binary *binary = span->planner->binary;
    int status = point->prefix && !point->at_return ? add_probes(span, point, found, err) : 0;

    if (status || *found || !planner_is_file(span->planner, point->prefix) ||
        (!point->prefix && binary_is_dynamic_linker(binary)))
        return status;
    struct function_matches matches = match_functions(binary, point->name);
    for (size_t i = 0; !status && i < matches.functions.count; i++)
        status = add_function(span, point, matches.functions.items[i], found, err);
    vec_free(&matches.functions);
    return status;
}

int plan_span(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err)
{
    struct span span = {.planner = planner, .selector = selector};
    int status = 0;

    /* Ends first: where one place both ends a span and begins the next, its sites fire in order. */
    for (size_t i = selector->points.count; !status && i-- > 0;) {
        const struct span_point *point = &selector->points.items[i];
        bool here = false;

        status = add_point(&span, point, &here, err);
        if (status)
            error_set(err, status, "--span '%s' cannot read what was asked of '%s': %s",
                      selector->pattern, point->text, err->text);
        *found |= (uint32_t)here << i;
    }
    if (!status && span.sites.count) {
        planner_add_note(&span.doubts, span.note);
        struct scope_info info = {
            .kind = SCOPE_SPAN, .name = selector->pattern, .note = span.doubts};
        uint32_t scope = planner_add_scope(planner, &info, selector);

        vec_each (site, &span.sites) {
            site->scope = scope;
            planner_add_site(planner, *site);
        }
    }
    vec_free(&span.sites);
    free(span.doubts);
    return status;
}
