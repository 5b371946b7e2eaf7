/* Turns BPF's count of each site's hits into counts and costs by scope. BPF counts a hit whether or
 * not it reaches the reader, so a reader that is behind hides no cost. */
#include "probes/probes_private.h"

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

static void count_site(struct probe_set *probes, struct site *site, struct probe_counts *counts)
{
    uint32_t hits = probes->options.programs->site_hits[HIT_COUNTER(site->id)] - site->counted_hits;

    if (!hits)
        return;
    uint64_t cost_ns = (uint64_t)hits * probes->hit_ns[probes->decode_sites[site->id].cost];
    site->counted_hits += hits;
    counts->cost_ns += cost_ns;
    if (site->scope)
        charge(counts_of(counts, site->scope), site, hits, cost_ns);
    if (site->part == PART_TRIAL && site->active) {
        counts->trial_calls += hits;
        counts->trial_cost_ns += (uint64_t)hits * site->call_cost_ns;
    }
}

void probes_count(struct probe_set *probes, uint64_t now_ns, struct probe_counts *counts)
{
    uint64_t cpu_ns = target_cpu_ns(probes->target);
    uint64_t batched = probes->options.programs->switches->batched_events;

    *counts = (struct probe_counts){.now_ns = now_ns,
                                    .elapsed_ns = now_ns - probes->counted_ns,
                                    .cpu_ns = cpu_ns - probes->counted_cpu_ns,
                                    .cost_ns = (batched - probes->counted_batched) *
                                               probes->hit_ns[COST_BATCHED],
                                    .stepped_hit_ns = probes->hit_ns[COST_STEPPED],
                                    .scopes = {counts->scopes.items, 0, counts->scopes.capacity}};
    probes->counted_ns = now_ns;
    probes->counted_cpu_ns = cpu_ns;
    probes->counted_batched = batched;

    if (counts->cost_ns)
        counts_of(counts, &probes->markers)->cost_ns = counts->cost_ns;
    map_each (entry, &probes->files)
        vec_each (site, &((struct probed_file *)entry->value)->sites)
            count_site(probes, *site, counts);
    vec_each (each, &probes->scopes) {
        struct traced_scope *scope = *each;

        if (scope->changed || (!scope->detached && place_of(scope) == EXITS_IN_CALLERS))
            counts_of(counts, scope);
        scope->changed = false;
        scope->counts_index = 0;
    }
    probes->markers.counts_index = 0;
}
