#include "policy/cost_estimate.h"

#include "base/clock.h"
#include "linux/proc.h"

#include <math.h>
#include <sys/param.h>

#define FIRST_ROUND_NS (80 * NS_PER_MS) /* short, since it may slow the target tenfold */
#define ROUND_NS (200 * NS_PER_MS)
#define READ_NS (130 * NS_PER_MS) /* for the rings to be read */
#define MOST_ROUNDS 3
/* A round that slows the target by more than this also changes how it works: an event loop that
 * has fallen behind turns far less often. */
#define FAIR_SHARE 0.15

static bool is_known(const struct control *control, const struct trials *trials,
                     const struct traced_file *file, uint64_t vaddr)
{
    vec_each (scope, &control->scopes)
        if ((*scope)->file == file && (*scope)->vaddr == vaddr && !(*scope)->detached)
            return true;
    vec_each (trial, trials)
        if (trial->file == file && trial->vaddr == vaddr)
            return true;
    return false;
}

void trials_add(struct control *control, struct trials *trials, struct traced_file *file,
                uint64_t vaddr, double heat)
{
    struct plan_options options = files_plan_options(control);
    struct trial trial = {.file = file, .vaddr = vaddr, .heat = heat};

    if (is_known(control, trials, file, vaddr))
        return;
    plan_function_at(file->binary, vaddr, &options, &trial.plan);
    vec_each (site, &trial.plan.sites) {
        if (site->role != ROLE_ENTER || trial.counter)
            continue;
        struct plan_site counter = *site;
        counter.role = ROLE_NONE;
        trial.counter = file_add_site(control, file, NULL, &counter);
    }
    if (trial.counter)
        vec_push(trials, trial);
    else
        plan_free(&trial.plan);
}

void trials_free(struct trials *trials)
{
    vec_each (trial, trials)
        plan_free(&trial->plan);
    vec_free(trials);
}

static uint64_t call_cost_ns(const struct control *control, const struct plan *plan)
{
    uint32_t entry_ns = 0, exit_ns = 0;

    vec_each (site, &plan->sites) {
        uint32_t *slot = site->role == ROLE_ENTER ? &entry_ns : &exit_ns;

        *slot = MAX(*slot, control->hit_ns[site->cost]);
    }
    return entry_ns + exit_ns;
}

/* Not processes_cpu_ns(), which would take this time from the meter. */
static uint64_t target_cpu_ns(const struct control *control)
{
    uint64_t sum_ns = 0;

    map_each (entry, &control->processes) {
        const struct process *process = entry->value;

        sum_ns += process->exited_ns ? 0 : proc_cpu_ns(process->pid);
    }
    return sum_ns;
}

struct round {
    uint64_t cpu_ns, elapsed_ns, cost_ns;
};

static struct round count_calls(struct control *control, struct trials *trials, uint64_t length_ns)
{
    struct round round = {0};

    vec_each (trial, trials) {
        site_set_active(trial->counter, !trial->settled);
        if (!trial->settled)
            trial->calls = control->decode_sites[trial->counter->id].hits;
    }
    uint64_t start_ns = control_now_ns(control), start_cpu_ns = target_cpu_ns(control);
    attach_update(control);
    control_wait(control, length_ns);
    vec_each (trial, trials)
        site_set_active(trial->counter, false);
    attach_update(control);
    uint64_t end_cpu_ns = target_cpu_ns(control);
    round.cpu_ns = end_cpu_ns - MIN(start_cpu_ns, end_cpu_ns);
    round.elapsed_ns = control_now_ns(control) - start_ns;
    control_wait(control, READ_NS);

    vec_each (trial, trials) {
        if (trial->settled)
            continue;
        trial->calls = control->decode_sites[trial->counter->id].hits - trial->calls;
        round.cost_ns += trial->calls * control->hit_ns[trial->counter->plan.cost];
    }
    return round;
}

bool trials_run(struct control *control, struct trials *trials, double budget)
{
    bool worked = false, again = true;

    for (int i = 0; i < MOST_ROUNDS && again && !control->stopping; i++) {
        struct round round = count_calls(control, trials, i ? ROUND_NS : FIRST_ROUND_NS);
        double slowed_ns = (double)meter_target_ns(round.cpu_ns, round.elapsed_ns);
        double own_ns = fmax(slowed_ns - (double)round.cost_ns, slowed_ns / 10);
        size_t left = 0;

        worked |= round.cost_ns || round.cpu_ns > round.elapsed_ns / 50;
        vec_each (trial, trials) {
            if (trial->settled)
                continue;
            double cost_ns = (double)(trial->calls * call_cost_ns(control, &trial->plan));
            trial->share = cost_ns / own_ns;
            /* Over the budget even of the slowed target. */
            trial->settled = cost_ns > budget * slowed_ns;
            left += !trial->settled;
        }
        again = left && (double)round.cost_ns > FAIR_SHARE * slowed_ns;
    }
    return worked && !control->stopping;
}

const char *trial_name(const struct trial *trial)
{
    return trial->plan.scopes.items[0].info->name;
}

void trial_refuse(struct control *control, const struct trial *trial)
{
    AUTO_FREE char *heat = trial->heat > 0
                               ? mem_printf(" in %2.0f%% of samples;", ceil(100 * trial->heat))
                               : mem_strdup("");
    AUTO_FREE char *reason =
        mem_printf("too hot:%s probes would add %s %.0f%%", heat,
                   trial->share > 1 ? "over" : "about", ceil(100 * fmin(trial->share, 1)));

    event_queue_skip(&control->queue, trial_name(trial), reason);
}
