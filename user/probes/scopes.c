/* The scopes that plans become, and what the stream is told of them. */
#include "probes/probes_private.h"

#include <string.h>

_Static_assert(MARKERS_SCOPE == DECODE_HIDDEN_SCOPE, "a marker's site has no scope of its own");

struct traced_scope *scopes_find(struct probe_set *probes, uint32_t id)
{
    return id == MARKERS_SCOPE ? &probes->markers : probes->scopes.items[id - DECODE_FIRST_SCOPE];
}

struct traced_scope *scopes_function(const struct probe_set *probes, const struct target_file *file,
                                     uint64_t vaddr)
{
    return map_get(&probes->functions, (uintptr_t)file, vaddr);
}

bool scopes_is_named(const struct traced_scope *scope, const char *name)
{
    return !scope->detached && scope->info->name && !strcmp(scope->info->name, name);
}

static void tell(struct probe_set *probes, enum event_type type, uint32_t scope)
{
    event_queue_post(
        probes->options.queue,
        (struct queued_event){
            .event = {.type = type, .scope = scope, .time_ns = probes_now_ns(probes)}});
}

void scopes_detach(struct probe_set *probes, struct traced_scope *scope)
{
    if (scope->detached)
        return;
    scope->detached = scope->changed = true;
    probes->scope_total--;
    probes->patching.scope_total -= scope->told_patched;
    tell(probes, EVENT_SCOPE_DETACHED, scope->id);
    sites_refresh(probes, scope);
}

void scopes_refuse_site(struct probe_set *probes, struct site *site, enum diagnostic code,
                        const char *reason)
{
    struct traced_scope *scope = site->scope == &probes->markers ? NULL : site->scope;

    site->refused = true;
    sites_set_active(probes, site, false);
    if (scope && scope->detached)
        return;
    event_queue_skip(probes->options.queue, code,
                     scope ? scope->info->name : binary_path(site->file->binary), reason);
    if (scope)
        scopes_detach(probes, scope);
}

static void tell_edge(struct probe_set *probes, struct traced_scope *scope)
{
    enum event_type type = scope->paused ? EVENT_SCOPE_PAUSED : EVENT_SCOPE_RESUMED;

    if (scope->told_paused == scope->paused)
        return;
    scope->told_paused = scope->paused;
    if (scope != &probes->markers) {
        tell(probes, type, scope->id);
        return;
    }
    for (uint32_t id = 0; id < DECODE_FIRST_SCOPE; id++)
        tell(probes, type, id);
    vec_each (marker, &probes->scopes)
        if ((*marker)->is_marker && !(*marker)->detached)
            tell(probes, type, (*marker)->id);
}

/* A link's probes come and go one by one, so a slice lies within the time that all are there. */
void probes_pause(struct probe_set *probes, uint32_t id, bool paused)
{
    struct traced_scope *scope = scopes_find(probes, id);

    if (scope->detached || scope->paused == paused)
        return;
    scope->paused = paused;
    sites_refresh(probes, scope);
    if (paused)
        tell_edge(probes, scope);
    else
        vec_push(&probes->resuming, scope);
}

void scopes_announce_slices(struct probe_set *probes)
{
    vec_each (scope, &probes->resuming)
        if (!(*scope)->paused && !(*scope)->detached)
            tell_edge(probes, *scope);
    probes->resuming.count = 0;
}

void scopes_set_patched(struct probe_set *probes, struct traced_scope *scope, bool patched)
{
    if (scope->told_patched == patched)
        return;
    tell(probes, patched ? EVENT_SCOPE_PATCHED : EVENT_SCOPE_UNPATCHED, scope->id);
    scope->told_patched = patched;
    probes->patching.scope_total += patched ? 1 : SIZE_MAX;
}

struct plan_options scopes_plan_options(struct probe_set *probes, const struct target_file *file)
{
    return (struct plan_options){.batch_markers = probes->options.batch_markers,
                                 .fast_returns = probes->options.fast_returns,
                                 .patch = probes->patching.on && fitness_is_likely(probes, file),
                                 .resolve_ifunc = target_resolve_ifunc,
                                 .unbound_ifuncs = true,
                                 .only_asked_values = probes->options.selection->only_asked_values,
                                 .context = probes->target};
}

static struct traced_scope *add_scope(struct probe_set *probes, struct target_file *file,
                                      const struct plan_scope *wanted, enum scope_origin origin)
{
    struct traced_scope *scope = mem_alloc(1, sizeof *scope);

    *scope = (struct traced_scope){.id = DECODE_FIRST_SCOPE + (uint32_t)probes->scopes.count,
                                   .info = scope_info_copy(wanted->info),
                                   .file = file,
                                   .vaddr = wanted->vaddr,
                                   .is_marker = wanted->marker_id,
                                   .capped = origin == ORIGIN_SCOPETOP,
                                   .told_paused = origin != ORIGIN_SELECTION,
                                   .exit_places = 1 << EXITS_OWN};
    vec_push(&probes->scopes, scope);
    probes->scope_total++;
    if (scope->info->kind == SCOPE_FUNCTION)
        map_put(&probes->functions, (uintptr_t)file, scope->vaddr, scope);
    if (scope->is_marker)
        probes->has_markers = true;
    event_queue_post(probes->options.queue,
                     (struct queued_event){
                         .event = {.type = EVENT_SCOPE, .scope = scope->id, .info = scope->info},
                         .marker_id = wanted->marker_id});
    if (scope->told_paused)
        vec_push(&probes->resuming, scope);
    if (scope->is_marker && probes->markers.told_paused)
        tell(probes, EVENT_SCOPE_PAUSED, scope->id);
    return scope;
}

static enum site_part part_of(const struct traced_scope *scope, const struct plan_site *site)
{
    if (!scope || !scope->info || scope->info->kind != SCOPE_FUNCTION || site->role == ROLE_ENTER ||
        site->role == ROLE_REENTER)
        return PART_ALWAYS;
    return site->role == ROLE_RETURNED ? PART_TAIL_CALLEE : PART_OWN_EXIT;
}

/* A note means that the scope ends before the function returns, which its callers would not show.
 * arm64 emulates `ret` anyway. */
static void note_exit(const struct probe_set *probes, struct traced_scope *scope,
                      const struct plan_site *site)
{
    enum site_part part = part_of(scope, site);

    if (part == PART_ALWAYS || site->flags & PLAN_RETURN_PROBE || sites_is_patchable(site) ||
        scope->info->flags & SCOPE_NEEDS_RESULT)
        return;
    scope->can_use_jumps |= part == PART_TAIL_CALLEE;
    scope->can_use_callers |= probes->options.move_exits && !scope->info->note &&
                              site->cost == COST_STEPPED &&
                              binary_arch(scope->file->binary) == ARCH_X86_64;
}

static void add_site(struct probe_set *probes, struct target_file *file, struct traced_scope *scope,
                     struct plan_site *wanted)
{
    bool is_entry = scope && wanted->role == ROLE_ENTER;

    /* With a second entry, a function's callers cannot be told apart. */
    if (is_entry && scope->entry)
        scope->can_use_callers = false;
    if (is_entry && scope->can_use_callers)
        wanted->spec.flags |= PROBE_CALLER;
    struct site *site = sites_add(probes, file, scope, wanted, part_of(scope, wanted));
    if (is_entry)
        scope->entry = site;
    if (!site && scope && scope != &probes->markers)
        scopes_detach(probes, scope);
}

size_t scopes_adopt(struct probe_set *probes, struct target_file *file, struct plan *plan,
                    enum scope_origin origin)
{
    AUTO_FREE struct traced_scope **scopes = mem_alloc(plan->scopes.count, sizeof *scopes);
    bool fresh = !sites_file(probes, file);
    size_t added = 0;

    for (size_t i = 0; i < plan->scopes.count; i++) {
        const struct plan_scope *wanted = &plan->scopes.items[i];
        struct traced_scope *known = fresh ? NULL : scopes_function(probes, file, wanted->vaddr);

        if (!known || known->detached) {
            scopes[i] = add_scope(probes, file, wanted, origin);
            added++;
        } else if (known->capped && origin != ORIGIN_SCOPETOP) {
            known->capped = false;
            known->changed = true;
        }
    }
    vec_each (site, &plan->sites)
        if (site->scope != PLAN_NO_SCOPE && scopes[site->scope])
            note_exit(probes, scopes[site->scope], site);
    vec_each (site, &plan->sites) {
        if (site->scope == PLAN_NO_SCOPE)
            add_site(probes, file, site->spec.kind == PROBE_PLAIN ? NULL : &probes->markers, site);
        else if (scopes[site->scope] && !scopes[site->scope]->detached)
            add_site(probes, file, scopes[site->scope], site);
    }
    vec_each (skip, &plan->skipped)
        event_queue_skip(probes->options.queue, skip->code, skip->name, skip->reason);
    plan_free(plan);
    return added;
}

int scopes_check_matches(const struct probe_set *probes, const struct selection *selection,
                         const struct plan_matches *matches, struct error *err)
{
    VEC(struct binary *) binaries = {0};

    /* The program first, for the message. */
    map_each (entry, target_files(probes->target)) {
        const struct target_file *file = entry->value;

        if (!file->binary)
            continue;
        vec_push(&binaries, file->binary);
        if (!strstr(binary_path(file->binary), ".so")) {
            *vec_last(&binaries) = binaries.items[0];
            binaries.items[0] = file->binary;
        }
    }
    int result = plan_check_matches(selection, matches, binaries.items, binaries.count, err);
    vec_free(&binaries);
    return result;
}
