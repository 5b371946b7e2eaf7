/* What the probes are costing the target: hits times their calibrated cost, as a share of its CPU
 * time. Warns, and enforces --max-overhead. */
#include "session/control.h"

#include "base/clock.h"

#define PERIOD_NS (190 * NS_PER_MS)
#define WINDOW_NS (380 * NS_PER_MS)
#define STEAL_PERIOD_NS (4 * NS_PER_S)
#define WARN_STEAL_NS (400 * NS_PER_MS)
#define WARN_SHARE 0.2
/* Long enough for a hot function to have moved up a tier first. */
#define WARN_AFTER_WINDOWS 3

/* The probes of a nearly idle target can be much of its CPU time and still delay nothing. */
uint64_t meter_target_ns(uint64_t cpu_ns, uint64_t elapsed_ns)
{
    return cpu_ns > elapsed_ns / 10 ? cpu_ns : elapsed_ns / 10;
}

static void charge(const struct site *site, uint64_t hits, uint64_t cost_ns)
{
    struct scope_period *period = &site->scope->period;

    site->scope->window_cost_ns += cost_ns;
    if (site->plan.role == ROLE_ENTER)
        period->entries += hits;
    else if (site->in_caller)
        period->in_callers_ns += cost_ns;
    else if (site->plan.cost == COST_STEPPED)
        period->stepped_exits += hits;
}

static void count_hits(struct control *control)
{
    uint64_t batched = control->batched_hits;

    control->marker_cost_ns += (batched - control->metered_batched) * control->hit_ns[COST_BATCHED];
    control->metered_batched = batched;
    vec_each (scope, &control->scopes)
        (*scope)->period = (struct scope_period){0};
    map_each (entry, &control->files) {
        vec_each (each, &((struct traced_file *)entry->value)->sites) {
            struct site *site = *each;
            const struct decode_site *decode = &control->decode_sites[site->id];
            uint64_t hits = decode->hits - site->metered_hits;
            uint64_t cost_ns = hits * control->hit_ns[decode->cost];

            site->metered_hits += hits;
            if (site->scope)
                charge(site, hits, cost_ns);
            else if (site->plan.spec.kind == PROBE_PLAIN)
                control->unscoped_cost_ns += cost_ns;
            else
                control->marker_cost_ns += cost_ns;
        }
    }
}

static struct traced_scope *costliest(const struct control *control, bool picked_only)
{
    struct traced_scope *worst = NULL;

    vec_each (scope, &control->scopes)
        if (!(*scope)->detached && (!picked_only || (*scope)->picked) &&
            (*scope)->window_cost_ns > (worst ? worst->window_cost_ns : 0))
            worst = *scope;
    return worst;
}

/* Markers share their probes, so they go together. */
static void detach_markers(struct control *control)
{
    vec_each (scope, &control->scopes)
        if ((*scope)->is_marker)
            scope_detach(control, *scope);
    map_each (entry, &control->files)
        vec_each (site, &((struct traced_file *)entry->value)->sites)
            if ((*site)->plan.spec.kind != PROBE_PLAIN)
                site_set_active(*site, false);
    control->marker_cost_ns = 0;
}

static void enforce(struct control *control, double limit, bool picked_only, uint64_t target_ns)
{
    uint64_t cost_ns = picked_only ? 0 : control->marker_cost_ns;

    vec_each (scope, &control->scopes)
        if (!(*scope)->detached && (!picked_only || (*scope)->picked))
            cost_ns += (*scope)->window_cost_ns;
    /* Without a probe, the same work takes the target less time. */
    for (uint64_t left_ns = target_ns; (double)cost_ns > limit * (double)left_ns;) {
        struct traced_scope *worst = costliest(control, picked_only);
        bool markers =
            !picked_only && control->marker_cost_ns > (worst ? worst->window_cost_ns : 0);

        if (!worst && !markers)
            break;
        uint64_t saved_ns = markers ? control->marker_cost_ns : worst->window_cost_ns;
        event_queue_say(
            &control->queue, EVENT_WARNING,
            "detached %s: its probes took %.1f%% of the target's time, and %s %g%%; its "
            "figures stop here",
            markers ? "the markers" : worst->info->name,
            100.0 * (double)saved_ns / (double)target_ns,
            picked_only ? "functions chosen by sampling may take" : "--max-overhead is",
            100 * limit);
        if (markers)
            detach_markers(control);
        else
            scope_detach(control, worst);
        cost_ns -= saved_ns;
        left_ns = meter_target_ns(left_ns - (saved_ns < left_ns ? saved_ns : left_ns), target_ns);
    }
}

static void judge(struct control *control, uint64_t now_ns)
{
    uint64_t probe_ns = control->marker_cost_ns + control->unscoped_cost_ns;
    uint64_t target_ns = meter_target_ns(processes_cpu_ns(control), now_ns - control->judged_ns);

    vec_each (scope, &control->scopes)
        probe_ns += (*scope)->window_cost_ns;
    /* The CPU time of a child that came and went is not known. */
    target_ns = target_ns > probe_ns ? target_ns : probe_ns;
    event_queue_post(&control->queue,
                     (struct queued_event){.event = {.type = EVENT_OVERHEAD,
                                                     .time_ns = now_ns,
                                                     .overhead = {probe_ns, target_ns}}});

    double share = (double)probe_ns / (double)target_ns;
    control->slow_windows = share > WARN_SHARE ? control->slow_windows + 1 : 0;
    if (!control->warned_slow && control->slow_windows >= WARN_AFTER_WINDOWS) {
        const struct traced_scope *worst = costliest(control, false);

        control->warned_slow = true;
        event_queue_say(
            &control->queue, EVENT_WARNING,
            "tracing slows the target: overhead is about %.0f%% of its time, most of it for "
            "%s; trace less, or set --max-overhead",
            100 * share,
            worst && worst->window_cost_ns > control->marker_cost_ns ? worst->info->name
                                                                     : "markers");
    }
    if (control->options->max_overhead > 0)
        enforce(control, control->options->max_overhead, false, target_ns);
    else if (control->picked)
        enforce(control, PICK_BUDGET, true, target_ns);

    control->marker_cost_ns = control->unscoped_cost_ns = 0;
    vec_each (scope, &control->scopes)
        (*scope)->window_cost_ns = 0;
    control->judged_ns = now_ns;
}

/* The scheduler does not switch a thread out when the hypervisor takes its CPU. */
static void check_steal(struct control *control, uint64_t now_ns)
{
    struct machine_time before = control->machine_time;
    bool first = !control->steal_checked_ns;

    control->machine_time = proc_machine_time();
    control->steal_checked_ns = now_ns;
    uint64_t stolen_ns = control->machine_time.stolen_ns - before.stolen_ns;
    uint64_t wanted_ns = control->machine_time.used_ns - before.used_ns + stolen_ns;

    if (first || stolen_ns < WARN_STEAL_NS || stolen_ns < wanted_ns / 10 || stolen_ns > wanted_ns)
        return;
    control->warned_steal = true;
    event_queue_say(
        &control->queue, EVENT_WARNING,
        "the hypervisor took %.0f%% of this machine's CPU time for a while, and what it "
        "took during a scope counts as that scope's CPU time; measure on a quieter host",
        100.0 * (double)stolen_ns / (double)wanted_ns);
}

void meter_restart(struct control *control)
{
    count_hits(control);
    processes_cpu_ns(control);
    control->unscoped_cost_ns = 0;
    control->metered_ns = control->judged_ns = control_now_ns(control);
}

void meter_tick(struct control *control, uint64_t now_ns)
{
    if (now_ns < control->metered_ns + PERIOD_NS)
        return;
    count_hits(control);
    if (control->hit_ns[COST_STEPPED] && now_ns >= control->judged_ns + WINDOW_NS)
        judge(control, now_ns);
    if (!control->warned_steal && now_ns >= control->steal_checked_ns + STEAL_PERIOD_NS)
        check_steal(control, now_ns);
    tiers_tick(control, now_ns - control->metered_ns);
    control->metered_ns = now_ns;
    attach_update(control);
}
