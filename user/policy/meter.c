#include "policy/meter.h"

#include "base/clock.h"
#include "base/macros.h"

#define WINDOW_NS (380 * NS_PER_MS)
#define WARN_STEAL_NS (400 * NS_PER_MS)
#define WARN_SHARE 0.2
/* Long enough for a hot function's exits to have moved first. */
#define WARN_AFTER_WINDOWS 3

struct scope_cost {
    const char *name;
    uint64_t cost_ns;
};

static void warn_slow(const struct meter *meter, double share, struct actions *actions)
{
    struct scope_cost worst = {0};

    map_each (entry, &meter->scopes)
        if (((const struct scope_cost *)entry->value)->cost_ns > worst.cost_ns)
            worst = *(const struct scope_cost *)entry->value;

    double part = (double)worst.cost_ns / (double)meter->cost_ns;
    AUTO_FREE char *blame = part > 0.5 ? mem_printf(", most of it for %s", worst.name)
                            : part > 0 ? mem_printf(", over %zu scopes, of which %s costs most",
                                                    meter->scopes.count, worst.name)
                                       : mem_strdup("");
    actions_warn(actions, DIAG_OVERHEAD_HIGH,
                 mem_printf("tracing slows the target: overhead is about %.0f%% of its time%s; "
                            "trace less, or %s --max-overhead",
                            100 * share, blame, meter->capped ? "lower" : "set"));
}

void meter_step(struct meter *meter, const struct probe_counts *counts, struct actions *actions)
{
    meter->elapsed_ns += counts->elapsed_ns;
    meter->cpu_ns += counts->cpu_ns;
    meter->cost_ns += counts->cost_ns;
    vec_each (scope, &counts->scopes) {
        struct scope_cost *sum = map_get(&meter->scopes, scope->scope, 0);

        if (!sum && scope->cost_ns) {
            sum = mem_copy(&(struct scope_cost){.name = scope->name}, sizeof *sum);
            map_put(&meter->scopes, scope->scope, 0, sum);
        }
        if (sum)
            sum->cost_ns += scope->cost_ns;
    }
    if (meter->elapsed_ns < WINDOW_NS)
        return;

    /* The CPU time of a child that came and went is not known. */
    uint64_t target_ns =
        max_u64(policy_target_ns(meter->cpu_ns, meter->elapsed_ns), meter->cost_ns);
    double share = (double)meter->cost_ns / (double)target_ns;

    vec_push(actions, (struct action){ACTION_OVERHEAD, .overhead = {meter->cost_ns, target_ns}});
    meter->slow_windows = share > WARN_SHARE ? meter->slow_windows + 1 : 0;
    if (!meter->warned_slow && meter->slow_windows >= WARN_AFTER_WINDOWS) {
        meter->warned_slow = true;
        warn_slow(meter, share, actions);
    }
    meter->elapsed_ns = meter->cpu_ns = meter->cost_ns = 0;
    map_free_values(&meter->scopes);
}

/* The scheduler does not switch a thread out when the hypervisor takes its CPU. */
void meter_step_steal(struct meter *meter, uint64_t used_ns, uint64_t stolen_ns,
                      struct actions *actions)
{
    bool first = !meter->used_ns;
    uint64_t taken_ns = stolen_ns - meter->stolen_ns;
    uint64_t wanted_ns = used_ns - meter->used_ns + taken_ns;

    meter->used_ns = used_ns;
    meter->stolen_ns = stolen_ns;
    if (first || meter->warned_steal || taken_ns < WARN_STEAL_NS || taken_ns < wanted_ns / 10 ||
        taken_ns > wanted_ns)
        return;
    meter->warned_steal = true;
    actions_warn(
        actions, DIAG_CPU_STOLEN,
        mem_printf("the hypervisor took %.0f%% of this machine's CPU time for a while, and what it "
                   "took during a scope counts as that scope's CPU time; measure on a quieter host",
                   100.0 * (double)taken_ns / (double)wanted_ns));
}

void meter_free(struct meter *meter)
{
    map_free_values(&meter->scopes);
}
