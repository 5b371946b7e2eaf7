/* Turns BPF's count of each site's hits into counts and costs by scope. BPF counts a hit whether or
 * not it reaches the reader, so a reader that is behind hides no cost. */
#include "probes/probes_private.h"

#include "base/macros.h"

static enum exit_place place_of(const struct traced_scope *scope)
{
    return (enum exit_place)__builtin_ctz(scope->exit_places);
}

static struct scope_counts *counts_of(struct probe_counts *counts, struct traced_scope *scope)
{
    if (!scope->counts_index) {
        vec_push(&counts->scopes,
                 (struct scope_counts){.scope = scope->id,
                                       .name = scope->info ? scope->info->name : "the markers",
                                       .capped = scope->capped,
                                       .detached = scope->detached,
                                       .exits = place_of(scope),
                                       .can_use_callers = scope->can_use_callers,
                                       .can_use_jumps = scope->can_use_jumps});
        scope->counts_index = counts->scopes.count;
    }
    return &counts->scopes.items[scope->counts_index - 1];
}

static void charge(struct scope_counts *scope, const struct site *site, uint64_t hits,
                   uint64_t cost_ns)
{
    scope->cost_ns += cost_ns;
    if (site->plan.role == ROLE_ENTER)
        scope->entries += hits;
    else if (site->part == PART_CALLER)
        scope->in_callers_ns += cost_ns;
    else if (site->plan.cost == COST_STEPPED)
        scope->stepped_exits += hits;
    if (site->part == PART_TAIL_CALLEE)
        scope->tail_callee_hits += hits;
}

/* BPF counts the records of trampolines only in sum. The decoder knows their sites, but may be
 * behind or have lost some, so its counts serve to share out that sum. */
struct patch_share {
    double hits, ns; /* for each hit that has been decoded */
};

static uint32_t decoded_hits(const struct probe_set *probes, const struct site *site)
{
    return site->patch_number
               ? patch_ids_hits(probes->patching.ids, site->patch_number) - site->counted_patch_hits
               : 0;
}

/* Takes the records that are not markers' out of `*batched`. */
static struct patch_share share_patches(struct probe_set *probes, uint64_t *batched,
                                        struct probe_counts *counts)
{
    struct patching *patching = &probes->patching;
    uint64_t decoded = 0;

    if (!patching->in_use)
        return (struct patch_share){0};
    map_each (entry, &probes->files) {
        vec_each (site, &((struct probed_file *)entry->value)->sites) {
            (*site)->new_patch_hits = decoded_hits(probes, *site);
            (*site)->counted_patch_hits += (*site)->new_patch_hits;
            decoded += (*site)->new_patch_hits;
        }
    }
    uint32_t traps =
        probes->options.programs->site_hits[HIT_COUNTER(COOKIE_SITE(patching->trap_cookie))] -
        patching->counted_traps;
    uint64_t records = probes->has_markers ? min_u64(*batched, decoded) : *batched;
    uint64_t cost_ns =
        records * probes->hit_ns[COST_PATCHED] + (uint64_t)traps * probes->hit_ns[COST_EMULATED];

    patching->counted_traps += traps;
    *batched -= records;
    patching->unshared_hits += records + traps;
    patching->unshared_ns += cost_ns;
    counts->cost_ns += cost_ns;
    if (!decoded)
        return (struct patch_share){0};
    struct patch_share share = {(double)patching->unshared_hits / (double)decoded,
                                (double)patching->unshared_ns / (double)decoded};
    patching->unshared_hits = patching->unshared_ns = 0;
    return share;
}

static void warn_of_jumps(struct probe_set *probes, struct traced_scope *scope)
{
    if (!scope->warned_jumps)
        event_queue_warn(probes->options.queue, DIAG_ENDS_AT_TAIL_CALL,
                         "some calls of %s end where it jumps to another function, and lack that "
                         "one's time: others call it far more often, and probes in it would slow "
                         "them; select it too, to time it",
                         scope->info->name);
    scope->warned_jumps = true;
}

static void count_site(struct probe_set *probes, struct site *site, struct patch_share share,
                       struct probe_counts *counts)
{
    uint32_t traps =
        probes->options.programs->site_hits[HIT_COUNTER(site->id)] - site->counted_hits;
    uint64_t hits = traps + (uint64_t)(site->new_patch_hits * share.hits);

    if (!hits)
        return;
    uint64_t cost_ns = (uint64_t)traps * probes->hit_ns[probes->decode_sites[site->id].cost];
    site->counted_hits += traps;
    counts->cost_ns += cost_ns;
    cost_ns += (uint64_t)(site->new_patch_hits * share.ns);
    if (site->scope && site->part == PART_TAIL_JUMP)
        warn_of_jumps(probes, site->scope);
    if (site->scope)
        charge(counts_of(counts, site->scope), site, hits, cost_ns);
    if (site->part == PART_ESTIMATE && site->active) {
        counts->estimate_calls += hits;
        counts->estimate_cost_ns += (uint64_t)hits * site->call_cost_ns;
    }
}

void probes_count(struct probe_set *probes, uint64_t now_ns, struct probe_counts *counts)
{
    uint64_t cpu_ns = target_cpu_ns(probes->target);
    uint64_t batched = probes->options.programs->switches->batched_events - probes->counted_batched;

    *counts = (struct probe_counts){.now_ns = now_ns,
                                    .elapsed_ns = now_ns - probes->counted_ns,
                                    .cpu_ns = cpu_ns - probes->counted_cpu_ns,
                                    .stepped_hit_ns = probes->hit_ns[COST_STEPPED],
                                    .scopes = {counts->scopes.items, 0, counts->scopes.capacity}};
    probes->counted_ns = now_ns;
    probes->counted_cpu_ns = cpu_ns;
    probes->counted_batched += batched;

    struct patch_share share = share_patches(probes, &batched, counts);
    counts->cost_ns += batched * probes->hit_ns[COST_BATCHED];
    if (batched)
        counts_of(counts, &probes->markers)->cost_ns = batched * probes->hit_ns[COST_BATCHED];
    map_each (entry, &probes->files)
        vec_each (site, &((struct probed_file *)entry->value)->sites)
            count_site(probes, *site, share, counts);
    vec_each (each, &probes->scopes) {
        struct traced_scope *scope = *each;

        if (scope->changed || (!scope->detached && place_of(scope) == EXITS_IN_CALLERS))
            counts_of(counts, scope);
        scope->changed = false;
        scope->counts_index = 0;
    }
    probes->markers.counts_index = 0;
}
