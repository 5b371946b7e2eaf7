/* Plans markers: a scope for each descriptor, and the few sites that all of a file's share. */
#include "elf/demangle.h"
#include "plan/planner.h"

#include <string.h>

/* The header passes what BPF needs in fixed registers, so no operand is parsed. */
static void add_shared_sites(struct planner *planner)
{
    vec_each (note, &binary_usdt_notes(planner->binary)->all) {
        bool flush = strcmp(note->name, "flush") == 0, retire = strcmp(note->name, "retire") == 0;
        bool batch = flush || retire || strcmp(note->name, "event") == 0;
        struct plan_site site;

        if (!usdt_is_marker(note) || batch != planner->options->batch_markers)
            continue;
        const struct refusal *reason = planner_note_site(planner, note, &site);
        site.spec.kind = flush ? PROBE_FLUSH : retire ? PROBE_RETIRE : PROBE_MARKER;
        /* Planted last, so that a process that is picked up late shows no begin without its end. */
        if (strstr(note->name, "begin"))
            site.role = ROLE_PAIR_BEGIN;
        if (reason) {
            AUTO_FREE char *name = mem_printf("scopetop:%s", note->name);
            planner_skip(planner, name, reason);
        } else {
            planner_add_site(planner, site);
        }
    }
}

static bool selects(const struct selector *selector, const struct scopetop_site_ *site)
{
    if (selector->kind != SELECT_MARKERS)
        return false;
    /* The colon may be the name's own, as in -m Parser::run. */
    if (site->name && selector->provider && name_matches(selector->text, site->name))
        return true;
    if (!name_matches(selector->provider, site->category))
        return false;
    return site->name ? name_matches(selector->pattern, site->name)
                      : !selector->pattern[strspn(selector->pattern, "*")];
}

/* 1 + the index of the key that `arg` names, or 0. */
static uint32_t find_key(const struct scope_info *info, const struct selector_arg *arg)
{
    for (uint32_t i = 0; i < info->arg_count; i++)
        if (strcmp(info->arg_names[i], arg->value.name) == 0)
            return i + 1;
    return arg->value.source == ARG_NUMBERED && arg->value.index < info->arg_count
               ? arg->value.index + 1u
               : 0;
}

static void apply_args(const struct selector *selector, struct scope_info *info, uint32_t *found)
{
    for (uint32_t i = 0; i < selector->args.count; i++) {
        uint32_t key = find_key(info, &selector->args.items[i]);

        if (key)
            *found |= (uint32_t)FOUND_FIRST_ARG << i;
        if (key && selector->group_arg == i + 1 && !info->group_arg) {
            info->group_arg = key;
            info->flags |= selector->args.items[i].sql ? SCOPE_GROUP_SQL : 0;
        }
    }
}

/* The filters of one marker, from every selector that names it. */
struct marker_filters {
    struct scope_filter all[SCOPE_MAX_FILTERS];
    char *note;
};

/* Returns false if the marker lacks a key, so that no call of it can meet the conditions. */
static bool apply_filters(const struct selector *selector, struct scope_info *info,
                          struct marker_filters *filters)
{
    vec_each (filter, &selector->filters)
        if (!find_key(info, &selector->args.items[filter->arg]))
            return false;
    vec_each (filter, &selector->filters) {
        AUTO_FREE char *words = mem_printf("only calls where %s", filter->text);

        if (info->filter_count == SCOPE_MAX_FILTERS)
            break;
        filters->all[info->filter_count++] =
            (struct scope_filter){find_key(info, &selector->args.items[filter->arg]) - 1,
                                  filter->comparison, filter->value};
        planner_add_note(&filters->note, words);
    }
    info->filters = filters->all;
    info->note = filters->note;
    return true;
}

static struct scope_info describe(const struct scopetop_site_ *site)
{
    struct scope_info info = {.kind = SCOPE_MARKER,
                              .flags = site->name ? 0 : SCOPE_DYNAMIC,
                              .name = site->name ? site->name : "(named at run time)",
                              .category = site->category,
                              .source_file = site->file,
                              .source_line = (uint32_t)site->line};

    if (site->op == SCOPETOP_OP_ASYNC_BEGIN_ || site->op == SCOPETOP_OP_ASYNC_END_)
        info.kind = SCOPE_ASYNC;
    if (site->op == SCOPETOP_OP_INSTANT_)
        info.kind = SCOPE_INSTANT;
    if (site->op == SCOPETOP_OP_VALUE_) {
        info.kind = SCOPE_VALUE;
        info.arg_names[info.arg_count++] = "value";
    }
    for (size_t i = 0; i < ARRAY_LEN(site->keys) && site->keys[i]; i++)
        info.arg_names[info.arg_count++] = site->keys[i];
    return info;
}

static void add_marker(struct planner *planner, const struct selection *selection,
                       const struct scopetop_site_ *site, uint32_t *found)
{
    struct scope_info info = describe(site);
    struct marker_filters filters = {0};
    bool narrowed = false, selected = false;

    for (size_t i = 0; i < selection->selectors.count; i++) {
        const struct selector *selector = &selection->selectors.items[i];

        narrowed |= selector->kind == SELECT_MARKERS;
        if (selects(selector, site)) {
            found[i] |= FOUND_ANY;
            apply_args(selector, &info, &found[i]);
            selected |=
                site->op == SCOPETOP_OP_ASYNC_END_ || apply_filters(selector, &info, &filters);
        }
    }
    if (selected || !narrowed) {
        planner_add_scope(planner, &info, NULL);
        vec_last(&planner->plan->scopes)->marker_id = site->id;
    }
    free(filters.note);
}

void plan_markers(struct planner *planner, const struct selection *selection, uint32_t *found)
{
    struct markers markers = binary_read_markers(planner->binary);

    if (markers.newest_layout > SCOPETOP_LAYOUT_) {
        AUTO_FREE char *name = mem_printf("markers of %s", binary_name(planner->binary));
        AUTO_FREE char *reason =
            mem_printf("they have layout %u and this scopetop reads up to %d; upgrade scopetop",
                       markers.newest_layout, SCOPETOP_LAYOUT_);

        planner_skip(planner, name, &(struct refusal){DIAG_NEWER_MARKERS, reason});
    } else {
        vec_each (site, &markers.sites)
            add_marker(planner, selection, site, found);
        /* Even with no marker selected here: this file may end what another began. */
        add_shared_sites(planner);
    }
    vec_free(&markers.sites);
}
