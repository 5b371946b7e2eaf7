#include "plan/explain/catalog.h"

#include "elf/demangle.h"
#include "elf/patch_facts.h"
#include "plan/explain/suggest.h"
#include "plan/match.h"
#include "plan/planner.h"

#include <errno.h>
#include <string.h>

#define SOURCE_BUDGET_BYTES (UINT64_C(4) << 30)
#define MOST_JUDGED_IN_HASTE 20000
#define LONGEST_NOP 10 /* a probe may stand after it */

static void add_text(struct catalog_texts *texts, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return;
    if (texts->count < CATALOG_MAX_TEXTS)
        texts->items[texts->count++] = text;
}

static void visit_skips(const struct plan *plan, enum catalog_part part, enum scope_kind kind,
                        struct catalog_visitor visitor)
{
    vec_each (skip, &plan->skipped) {
        struct scope_info info = {.kind = kind, .name = skip->name};

        visitor.visit(visitor.context, &(struct catalog_entry){
                                           .part = part,
                                           .info = &info,
                                           .reason = &(struct refusal){skip->code, skip->reason}});
    }
}

/* The plan stays empty if the text is no selector of that kind. */
static void plan_one(struct binary *binary, enum selector_kind kind, const char *text,
                     struct plan *plan)
{
    AUTO(selection_free) struct selection selection = {0};
    struct plan_matches matches = {0};
    struct error unused;

    if (selection_add(&selection, kind, text, &unused) == 0)
        plan_file(binary, &selection, NULL, plan, &matches, &unused);
    vec_free(&matches.found);
}

/* ---- Markers ---- */

static int compare_markers(const void *left, const void *right)
{
    const struct scope_info *a = ((const struct plan_scope *)left)->info;
    const struct scope_info *b = ((const struct plan_scope *)right)->info;
    int order = strcmp(a->category, b->category);

    if (!order)
        order = strcmp(a->name, b->name);
    return order ? order : COMPARE(a->source_line, b->source_line);
}

static void visit_markers(struct binary *binary, const char *pattern,
                          struct catalog_visitor visitor)
{
    AUTO(plan_free) struct plan plan = {0};

    plan_one(binary, SELECT_MARKERS, pattern, &plan);
    vec_sort(&plan.scopes, compare_markers);
    vec_each (scope, &plan.scopes)
        visitor.visit(visitor.context,
                      &(struct catalog_entry){.part = CATALOG_MARKERS, .info = scope->info});
    visit_skips(&plan, CATALOG_MARKERS, SCOPE_MARKER, visitor);
}

/* ---- USDT ---- */

static void name_probes(struct binary *binary, struct catalog_entry *entry)
{
    const struct usdt_notes *notes = binary_usdt_notes(binary);
    const char *provider_end = strchr(entry->info->name, ':');

    for (int ends = 0; ends < 2; ends++) {
        for (size_t i = 0; i < entry->site_count; i++) {
            if ((entry->sites[i].role == ROLE_PAIR_END) != ends)
                continue;
            vec_each (note, &notes->all) {
                if (entry->sites[i].vaddr - note->vaddr >
                        (binary_is_on_long_nop(binary, note) ? LONGEST_NOP : 0) ||
                    strstr(note->name, provider_end + 1) != note->name)
                    continue;
                add_text(&entry->probes, note->name);
                entry->operands = entry->operands ? entry->operands : note->operands;
            }
        }
    }
}

static void visit_usdt(struct binary *binary, const char *pattern, struct catalog_visitor visitor)
{
    AUTO_FREE char *text = mem_printf("%s%s", strchr(pattern, ':') ? "" : "*:", pattern);
    AUTO(plan_free) struct plan plan = {0};
    size_t at = 0;

    plan_one(binary, SELECT_USDT, text, &plan);
    for (uint32_t scope = 0; scope < plan.scopes.count; scope++) {
        while (plan.sites.items[at].scope != scope)
            at++;
        struct catalog_entry entry = {.part = CATALOG_USDT,
                                      .info = plan.scopes.items[scope].info,
                                      .sites = &plan.sites.items[at]};
        for (; at < plan.sites.count && plan.sites.items[at].scope == scope; at++)
            entry.site_count++;
        name_probes(binary, &entry);
        visitor.visit(visitor.context, &entry);
    }
    visit_skips(&plan, CATALOG_USDT, SCOPE_USDT, visitor);
}

/* ---- Functions ---- */

/* The caller frees each. */
static void find_aliases(const struct binary *binary, const char *name, struct catalog_entry *entry)
{
    const struct binary_function *own = entry->function;
    size_t total;
    const struct binary_function *all = binary_functions(binary, &total), *end = all + total;

    for (const struct binary_function *other = binary_function_at(binary, own->vaddr);
         other < end && other->vaddr == own->vaddr && entry->aliases.count < CATALOG_MAX_TEXTS;
         other++) {
        if (other == own || ((other->flags ^ own->flags) & FUNCTION_IFUNC))
            continue;
        char *alias = planner_skipped_name(binary, other);
        size_t count = entry->aliases.count;
        if (strcmp(alias, name) != 0)
            add_text(&entry->aliases, alias);
        if (entry->aliases.count == count)
            free(alias);
    }
}

static void add_parameter(void *context, const char *name, const char *type)
{
    struct catalog_entry *entry = context;

    vec_push(&entry->parameters, (struct catalog_parameter){name, mem_strdup(type)});
}

static void find_parameters(struct source *source, struct catalog_entry *entry)
{
    Dwarf_Die described;

    entry->has_signature = !(entry->function->flags & FUNCTION_IFUNC) &&
                           source_function_entry(source, entry->function, &described);
    if (entry->has_signature)
        entry->result_type = signature_describe(&described, add_parameter, entry);
}

static void free_entry(struct catalog_entry *entry)
{
    for (size_t i = 0; i < entry->aliases.count; i++)
        free((char *)entry->aliases.items[i]);
    vec_each (parameter, &entry->parameters)
        free(parameter->type);
    vec_free(&entry->parameters);
    free(entry->result_type);
}

/* One file's functions, as they are visited. */
struct function_listing {
    struct binary *binary;
    struct source *source;
    struct catalog_visitor visitor;
    struct lookahead *plain, *patched;
    bool judges_patches;
    const struct refusal *unpatchable; /* a reason that holds for the whole file, or NULL */
};

/* A switch without a default, so that the compiler asks for the code of a new hazard. */
static enum diagnostic hazard_code(enum patch_hazard hazard)
{
    switch (hazard) {
    case PATCH_HAZARD_RUNTIME:
    case PATCH_HAZARD_GO:
        return DIAG_MANAGED_RUNTIME;
    case PATCH_HAZARD_CANCELLATION:
        return DIAG_CANCELS_THREADS;
    case PATCH_HAZARD_TEXT_RELOCATIONS:
        return DIAG_TEXT_RELOCATIONS;
    case PATCH_HAZARD_WRITABLE_CODE:
        return DIAG_WRITABLE_CODE;
    case PATCH_HAZARD_RESTARTABLE_SEQUENCES:
        return DIAG_RESTARTABLE_SEQUENCES;
    case PATCH_HAZARD_PROCESSOR:
        return DIAG_OTHER_PROCESSOR;
    case PATCH_HAZARD_NONE:
        break;
    }
    return DIAG_NONE;
}

static const struct refusal *why_no_room(const struct code_site *site)
{
    if (site->role == ROLE_LEAVE)
        return REFUSAL(DIAG_NO_ROOM_AT_EXIT, "no room at an exit");
    if (site->role == ROLE_RETURNED)
        return REFUSAL(DIAG_NO_ROOM_IN_CALLEE, "no room in a tail callee");
    return REFUSAL(DIAG_NO_ROOM_AT_ENTRY, "no room at its entry");
}

static const struct refusal *why_unpatchable(const struct function_listing *listing,
                                             const struct binary_function *function)
{
    struct planner planner = {.binary = listing->binary,
                              .options = &(struct plan_options){0},
                              .lookahead = listing->patched};
    struct decoded_function decoded;
    const struct refusal *reason = NULL;

    planner_decode(&planner, function, (struct code_request){.patch = true}, &decoded);
    vec_each (site, &decoded.code.sites)
        if (!reason && !site->patch.form)
            reason = why_no_room(site);
    code_plan_free(&decoded.code);
    return reason;
}

static void visit_function(const struct function_listing *listing,
                           const struct binary_function *function)
{
    struct binary *binary = listing->binary;
    struct source *source = listing->source;
    AUTO(plan_free) struct plan plan = {0};
    AUTO(planner_close) struct planner planner = planner_open(binary, NULL, &plan);
    struct catalog_entry entry = {.part = CATALOG_FUNCTIONS, .function = function};
    struct scope_info bare = {.kind = SCOPE_FUNCTION};
    AUTO_FREE char *name = NULL;

    planner.lookahead = listing->plain;
    if (function->flags & FUNCTION_IFUNC)
        bare.note = "an IFUNC: the implementation that the process uses is traced";
    else
        entry.reason = planner_add_function(&planner, function, NULL, source);
    if (plan.scopes.count) {
        entry.info = plan.scopes.items->info;
        entry.sites = plan.sites.items;
        entry.site_count = plan.sites.count;
        entry.patch_known = listing->unpatchable || listing->judges_patches;
        entry.file_unpatchable = listing->unpatchable;
        if (entry.patch_known)
            entry.unpatchable = listing->unpatchable ?: why_unpatchable(listing, function);
    } else {
        struct source_place place = source_find(source, function->vaddr, function->symbol);

        name = planner_skipped_name(binary, function);
        bare.name = name;
        bare.source_file = place.file;
        bare.source_line = place.line;
        entry.info = &bare;
    }
    find_aliases(binary, entry.info->name, &entry);
    find_parameters(source, &entry);
    listing->visitor.visit(listing->visitor.context, &entry);
    free_entry(&entry);
}

struct inlined_listing {
    const char *pattern;
    struct catalog_visitor visitor;
    struct map named; /* by hash, without parameters */
};

static bool is_new_name(struct map *named, const char *name)
{
    uint64_t hash = map_hash_text(name);
    bool is_new = !map_get(named, hash, 0);

    map_put(named, hash, 0, named);
    return is_new;
}

static void visit_inlined(void *context, const char *symbol, const struct source_place *place)
{
    struct inlined_listing *listing = context;
    AUTO_FREE char *name = name_demangle(symbol, false);
    struct scope_info info = {.kind = SCOPE_FUNCTION,
                              .name = name,
                              .source_file = place->file,
                              .source_line = place->line};

    if (name_matches(listing->pattern, name) && is_new_name(&listing->named, name))
        listing->visitor.visit(
            listing->visitor.context,
            &(struct catalog_entry){.part = CATALOG_FUNCTIONS,
                                    .info = &info,
                                    .reason =
                                        REFUSAL(DIAG_INLINED, "it is inlined into its callers")});
}

static void visit_functions(struct binary *binary, const char *text, struct catalog_visitor visitor)
{
    AUTO(selection_free) struct selection selection = {0};
    struct error unused;

    if (selection_add(&selection, SELECT_FUNCTIONS, text, &unused) ||
        !match_file(binary, selection.selectors.items->file))
        return;
    struct inlined_listing inlined = {selection.selectors.items->pattern, visitor, {0}};
    struct function_matches matches = match_functions(binary, inlined.pattern);
    AUTO(patch_facts_free) struct patch_facts facts = patch_facts_read(binary);
    enum patch_hazard hazard = facts.process_hazard ?: facts.own_hazard;
    AUTO_FREE char *hazard_text = facts.process_hazard
                                      ? mem_printf("its program %s", patch_hazard_text(hazard))
                                      : mem_strdup(patch_hazard_text(hazard));
    const struct refusal *unpatchable =
        hazard ? &(struct refusal){hazard_code(hazard), hazard_text} : NULL;
    struct source *source = source_open(binary, UINT32_MAX, SOURCE_BUDGET_BYTES);
    bool judges =
        !unpatchable && (!visitor.hasty || matches.functions.count <= MOST_JUDGED_IN_HASTE);
    struct function_listing listing = {
        binary,
        source,
        visitor,
        lookahead_start(binary, &matches, (struct code_request){0}),
        judges ? lookahead_start(binary, &matches, (struct code_request){.patch = true}) : NULL,
        judges,
        unpatchable};

    vec_each (function, &matches.functions)
        visit_function(&listing, *function);
    lookahead_free(listing.plain);
    lookahead_free(listing.patched);
    vec_each (function, &matches.functions) {
        if (!matches.exact && source_unit_at(source, (*function)->vaddr, &(Dwarf_Die){0})) {
            AUTO_FREE char *name = name_demangle((*function)->symbol, false);
            is_new_name(&inlined.named, name);
        }
    }
    if (!matches.exact)
        source_each_inlined(source, visit_inlined, &inlined);
    source_close(source);
    map_free(&inlined.named);
    vec_free(&matches.functions);
    binary_drop_pages(binary);
}

void catalog_visit(struct binary *binary, const char *pattern, struct catalog_visitor visitor)
{
    pattern = pattern ? pattern : "*";
    visit_markers(binary, pattern, visitor);
    visit_usdt(binary, pattern, visitor);
    visit_functions(binary, pattern, visitor);
}

int catalog_explain(const char *pattern, struct binary *const *binaries, size_t binary_count,
                    struct error *err)
{
    struct searched_files files = {binaries, binary_count};
    AUTO_FREE char *wanted = suggest_wanted(pattern);
    struct near nearby = {.wanted = wanted};

    suggest_markers(files, &nearby);
    suggest_probes(files, false, &nearby);
    for (size_t i = 0; i < files.count; i++) {
        suggest_functions(files.items[i], &nearby);
    }
    AUTO_FREE char *near = near_question(&nearby);
    AUTO_FREE char *advice = suggest_symbols(files, NULL);
    if (!near && !advice)
        return error_set(err, -ENOENT,
                         "nothing matches '%.300s'; a pattern matches whole names, "
                         "so put * before or after a part of one",
                         pattern);
    return error_set(err, -ENOENT, "nothing matches '%.300s'; %s%s%s", pattern, near ? near : "",
                     near && advice ? " " : "", advice ? advice : "");
}
