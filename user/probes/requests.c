/* Changes to the selection while the probes run: adding, removing, drilling down and cost
 * estimates. */
#include "probes/probes_private.h"

#include "base/macros.h"
#include "elf/demangle.h"
#include "plan/match.h"

typedef size_t plan_taker(struct probe_set *probes, struct target_file *file, struct plan *plan);

/* Plans `-f pattern` in every file, and sums what `take` returns for each plan. */
static int plan_pattern(struct probe_set *probes, const char *pattern, plan_taker *take,
                        size_t *sum, struct error *err)
{
    struct selection selection = {0};
    struct plan_matches matches = {0};
    int result = selection_add(&selection, SELECT_FUNCTIONS, pattern, err);

    map_each (entry, target_files(probes->target)) {
        struct target_file *file = entry->value;
        AUTO(plan_free) struct plan plan = {0};

        if (result || !file->binary)
            continue;
        struct plan_options options = scopes_plan_options(probes, file);
        if (!(result = plan_file(file->binary, &selection, &options, &plan, &matches, err)))
            *sum += take(probes, file, &plan);
    }
    if (!result)
        result = scopes_check_matches(probes, &selection, &matches, err);
    vec_free(&matches.found);
    selection_free(&selection);
    return result;
}

static size_t adopt_for_user(struct probe_set *probes, struct target_file *file, struct plan *plan)
{
    return scopes_adopt(probes, file, plan, ORIGIN_USER);
}

int probes_add_pattern(struct probe_set *probes, const char *pattern, size_t *added,
                       struct error *err)
{
    return plan_pattern(probes, pattern, adopt_for_user, added, err);
}

static size_t add_function(struct probe_set *probes, struct target_file *file, uint64_t vaddr,
                           enum scope_origin origin)
{
    struct plan_options options = scopes_plan_options(probes, file);
    AUTO(plan_free) struct plan plan = {0};

    plan_function_at(file->binary, vaddr, &options, &plan);
    /* Nobody asked for it, so nobody needs to know why not. */
    return origin == ORIGIN_SCOPETOP && !plan.scopes.count
               ? 0
               : scopes_adopt(probes, file, &plan, origin);
}

static bool is_programs_own(const struct target_file *file, const struct binary_function *function)
{
    AUTO_FREE char *name = name_demangle(function->symbol, false);

    return frame_is_own(
        &(struct frame_info){.function = name, .module = binary_path(file->binary)});
}

const char *probes_add_hot(struct probe_set *probes, uint64_t device, uint64_t inode,
                           uint64_t vaddr)
{
    struct target_file *file = map_get(target_files(probes->target), device, inode);

    if (!file || !file->binary || scopes_function(probes, file, vaddr))
        return NULL;
    binary_load_functions(file->binary);
    const struct binary_function *function = binary_function_at(file->binary, vaddr);
    if (!function || plan_is_thread_root(function->symbol) || !is_programs_own(file, function) ||
        !add_function(probes, file, vaddr, ORIGIN_SCOPETOP))
        return NULL;
    return (*vec_last(&probes->scopes))->info->name;
}

bool probes_remove(struct probe_set *probes, const char *name)
{
    bool found = false;

    vec_each (scope, &probes->scopes) {
        if (scopes_is_named(*scope, name)) {
            scopes_detach(probes, *scope);
            found = true;
        }
    }
    return found;
}

static bool is_live_function(const struct traced_scope *scope)
{
    return !scope->detached && scope->file && scope->info->kind == SCOPE_FUNCTION;
}

/* From the command line's selectors where they apply, for their arguments and groups. */
static void plan_again(struct probe_set *probes, struct target_file *file,
                       const struct selection *functions)
{
    struct plan_options options = scopes_plan_options(probes, file);
    size_t old_count = probes->scopes.count;
    AUTO(map_free) struct map old = {0};
    AUTO(plan_free) struct plan plan = {0};
    struct plan_matches matches = {0};
    struct error ignored;

    vec_each (scope, &probes->scopes) {
        if (options.patch && is_live_function(*scope) && (*scope)->file == file) {
            map_put(&old, (*scope)->vaddr, 0, *scope);
            scopes_detach(probes, *scope);
        }
    }
    if (old.count && functions->selectors.count &&
        !plan_file(file->binary, functions, &options, &plan, &matches, &ignored))
        scopes_adopt(probes, file, &plan, ORIGIN_USER);
    vec_free(&matches.found);
    for (size_t i = old_count; i < probes->scopes.count; i++)
        if (!map_remove(&old, probes->scopes.items[i]->vaddr, 0))
            scopes_detach(probes, probes->scopes.items[i]);
    map_each (entry, &old)
        add_function(probes, file, entry->a,
                     ((struct traced_scope *)entry->value)->capped ? ORIGIN_SCOPETOP : ORIGIN_USER);
}

size_t probes_begin_patching(struct probe_set *probes)
{
    struct selection functions = *probes->options.selection;
    size_t count = 0;

    functions.selectors.items = NULL;
    functions.selectors.count = functions.selectors.capacity = 0;
    vec_each (selector, &probes->options.selection->selectors)
        if (selector->kind == SELECT_FUNCTIONS)
            vec_push(&functions.selectors, *selector);
    if (!atomic_exchange(&probes->patching.on, true)) {
        map_each (entry, &probes->files) {
            struct probed_file *file = entry->value;

            plan_again(probes, file->file, &functions);
            file->changed = true;
        }
    }
    vec_free(&functions.selectors);
    vec_each (scope, &probes->scopes)
        count += is_live_function(*scope);
    return count;
}

bool probes_would_patch(struct probe_set *probes, uint32_t id)
{
    const struct traced_scope *scope = scopes_find(probes, id);

    return !probes->patching.on && id != MARKERS_SCOPE && is_live_function(scope) &&
           fitness_is_likely(probes, scope->file);
}

/* Under the cap, since others call it too: think of malloc. */
static size_t add_shared(struct probe_set *probes, const char *name)
{
    size_t added = 0;

    map_each (entry, target_files(probes->target)) {
        struct target_file *file = entry->value;

        if (!file->binary)
            continue;
        struct function_matches matches = match_functions(file->binary, name);
        /* A name such as [libc.so.6], for code without a symbol, is no pattern. */
        vec_each (function, &matches.functions)
            if (matches.exact)
                added += add_function(probes, file, (*function)->vaddr, ORIGIN_SCOPETOP);
        vec_free(&matches.functions);
    }
    return added;
}

static size_t add_callees(struct probe_set *probes, struct target_file *file, uint64_t vaddr,
                          bool *watching)
{
    struct plan_callees callees = {0};
    size_t added = 0;

    plan_find_callees(file->binary, vaddr, &callees);
    vec_each (callee, &callees.direct)
        added += add_function(probes, file, *callee, ORIGIN_USER);
    vec_each (symbol, &callees.imported)
        added += add_shared(probes, *symbol);
    vec_each (call, &callees.indirect) {
        struct site *site = sites_add(probes, file, NULL, call, PART_INDIRECT_CALL);

        if (site) {
            probes->decode_sites[site->id].seen_addresses =
                mem_alloc(1, sizeof(struct seen_addresses));
            *watching = true;
        }
    }
    plan_callees_free(&callees);
    return added;
}

size_t probes_drill(struct probe_set *probes, const char *name, char *const *sampled,
                    size_t sampled_count, bool *watching)
{
    size_t added = 0;

    /* By index, and not past the present end: the list grows meanwhile. */
    for (size_t i = 0, count = probes->scopes.count; i < count; i++) {
        struct traced_scope *scope = probes->scopes.items[i];

        if (!scopes_is_named(scope, name) || !scope->file || !scope->vaddr)
            continue;
        scope->capped = false; /* it is the user's choice now */
        scope->changed = true;
        added += add_callees(probes, scope->file, scope->vaddr, watching);
    }
    for (size_t i = 0; i < sampled_count; i++)
        added += add_shared(probes, sampled[i]);
    return added;
}

struct site_list {
    struct site **items; /* a VEC */
    size_t count, capacity;
};

static struct site_list retire_sites(struct probe_set *probes, enum site_part part)
{
    struct site_list retired = {0};

    map_each (entry, &probes->files) {
        vec_each (site, &((struct probed_file *)entry->value)->sites) {
            if ((*site)->part == part && (*site)->active) {
                sites_set_active(probes, *site, false);
                vec_push(&retired, *site);
            }
        }
    }
    return retired;
}

size_t probes_end_drill(struct probe_set *probes)
{
    struct site_list calls = retire_sites(probes, PART_INDIRECT_CALL);
    size_t added = 0;

    vec_each (site, &calls) {
        const struct seen_addresses *seen = probes->decode_sites[(*site)->id].seen_addresses;

        for (uint32_t i = 0; i < seen->count; i++) {
            uint64_t vaddr;
            struct target_file *file = target_locate(probes->target, (pid_t)seen->items[i].pid,
                                                     seen->items[i].address, &vaddr);

            if (!file)
                continue;
            binary_load_functions(file->binary);
            const struct binary_function *function = binary_function_at(file->binary, vaddr);
            if (function && function->vaddr == vaddr)
                added += add_function(probes, file, vaddr, ORIGIN_USER);
        }
    }
    vec_free(&calls);
    return added;
}

static uint32_t hit_ns_of(const struct probe_set *probes, const struct plan_site *site)
{
    return probes->hit_ns[sites_is_patchable(site) ? COST_PATCHED : site->cost];
}

static size_t add_counters(struct probe_set *probes, struct target_file *file, struct plan *plan)
{
    AUTO_FREE uint64_t *exit_ns = mem_alloc(plan->scopes.count, sizeof *exit_ns);

    vec_each (site, &plan->sites)
        if (site->role != ROLE_ENTER && site->scope != PLAN_NO_SCOPE)
            exit_ns[site->scope] = max_u64(exit_ns[site->scope], hit_ns_of(probes, site));
    vec_each (entry, &plan->sites) {
        if (entry->role != ROLE_ENTER)
            continue;
        entry->role = ROLE_NONE;
        entry->spec = (struct probe_spec){.frame_register = entry->spec.frame_register};

        struct site *site = sites_add(probes, file, NULL, entry, PART_ESTIMATE);
        if (site)
            site->call_cost_ns = hit_ns_of(probes, entry) + (uint32_t)exit_ns[entry->scope];
    }
    return 0;
}

int probes_begin_estimate(struct probe_set *probes, const char *pattern, struct error *err)
{
    probes_end_estimate(probes);
    return plan_pattern(probes, pattern, add_counters, &(size_t){0}, err);
}

void probes_end_estimate(struct probe_set *probes)
{
    struct site_list counters = retire_sites(probes, PART_ESTIMATE);

    vec_free(&counters);
}
