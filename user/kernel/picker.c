/* Chooses functions for a live view that was given none: samples the target, counts the calls of
 * the hottest functions for a moment, and keeps those that fit the budget. */
#include "kernel/control.h"

#include "base/clock.h"

#include <string.h>

#define SAMPLE_HZ 1999
#define SAMPLE_NS (300 * NS_PER_MS)
#define LEAST_SAMPLES 20
#define TRIAL_NS (200 * NS_PER_MS)
#define MOST_TRIED 40
#define MOST_CHOSEN 20
/* Leaves room for the load to vary. */
#define AIM (0.7 * PICK_BUDGET)

struct trial {
    struct candidate candidate;
    struct plan plan;
    struct site *counter;
};

/* Stacks are scanned, not unwound: few programs keep frame pointers, and a stale return address
 * does no harm here. */
static bool follows_call(const struct binary *binary, uint64_t vaddr)
{
    size_t size;
    const uint8_t *code = binary_bytes(binary, vaddr - 8, &size);

    if (!code || size < 8)
        return false;
    if (binary_arch(binary) == ARCH_ARM64)
        return (code[7] & 0xfc) == 0x94 || (code[7] == 0xd6 && code[6] == 0x3f); /* bl, blr */
    for (int length = 2; length <= 7; length++)
        if (code[8 - length] == 0xff && (code[9 - length] & 0x38) == 0x10)
            return true;
    return code[3] == 0xe8;
}

static void note_address(struct control *control, pid_t pid, uint64_t address, bool on_stack)
{
    uint64_t vaddr;
    struct traced_file *file = process_locate(control, pid, address, &vaddr);

    if (!file || !file->named || (on_stack && !follows_call(file->binary, vaddr)))
        return;
    const struct binary_function *function = binary_function_at(file->binary, vaddr - on_stack);
    if (!function)
        return;
    struct candidate *candidate = map_get(&control->candidates, (uintptr_t)function, 0);
    if (!candidate) {
        candidate = mem_copy(&(struct candidate){file, function, 0, 0}, sizeof *candidate);
        map_put(&control->candidates, (uintptr_t)function, 0, candidate);
    }
    candidate->samples += candidate->last_sample != control->candidate_samples;
    candidate->last_sample = control->candidate_samples;
}

void picker_note_sample(struct control *control, pid_t pid, uint64_t address, const uint64_t *stack,
                        size_t stack_words)
{
    control->candidate_samples++;
    note_address(control, pid, address, false);
    for (size_t i = 0; i < stack_words; i++)
        note_address(control, pid, stack[i], true);
}

static void set_picking(struct control *control, bool picking)
{
    uint32_t usual_hz = control->options->sample_hz;
    struct error err;

    pthread_mutex_lock(&control->lock);
    control->picking = picking;
    pthread_mutex_unlock(&control->lock);
    control->programs.switches->sampling = picking    ? SAMPLE_STACK
                                           : usual_hz ? SAMPLE_ADDRESS
                                                      : SAMPLE_NOTHING;
    if (control_set_timer(control, picking ? SAMPLE_HZ : usual_hz, &err))
        outbox_say(&control->outbox, EVENT_WARNING, "%s", err.text);
}

/* Returns false if there is no more need: the user, or a library with markers, came first. */
static bool gather_samples(struct control *control)
{
    bool enough = false, needed = true;

    control->candidate_samples = 0;
    set_picking(control, true);
    for (int round = 0; !enough && needed; round++) {
        needed = control_wait(control, SAMPLE_NS);
        requests_serve(control);
        needed &= !control->scope_total;
        pthread_mutex_lock(&control->lock);
        enough = control->candidate_samples >= LEAST_SAMPLES;
        pthread_mutex_unlock(&control->lock);
        if (round == 1 && !enough && needed)
            outbox_say(&control->outbox, EVENT_NOTICE,
                       "the target is idle; functions will be chosen when it works");
    }
    set_picking(control, false);
    return needed;
}

static int compare_heat(const void *left, const void *right)
{
    const struct trial *a = left, *b = right;

    return COMPARE(b->candidate.samples, a->candidate.samples)
               ?: COMPARE(a->candidate.function->vaddr, b->candidate.function->vaddr);
}

/* Puts a probe on the entry alone, which only counts. */
static bool start_trial(struct control *control, struct trial *trial)
{
    struct plan_options options = files_plan_options(control);

    plan_function_at(trial->candidate.file->binary, trial->candidate.function->vaddr, &options,
                     &trial->plan);
    vec_each (site, &trial->plan.sites) {
        if (site->role != ROLE_ENTER)
            continue;
        struct plan_site counter = *site;
        counter.role = ROLE_NONE;
        trial->counter = file_add_site(control, trial->candidate.file, NULL, &counter);
        break;
    }
    return trial->counter;
}

static uint64_t call_cost_ns(const struct control *control, const struct plan *plan)
{
    uint32_t entry_ns = 0, exit_ns = 0;

    vec_each (site, &plan->sites) {
        uint32_t *slot = site->role == ROLE_ENTER ? &entry_ns : &exit_ns;

        *slot = control->hit_ns[site->cost] > *slot ? control->hit_ns[site->cost] : *slot;
    }
    return entry_ns + exit_ns;
}

static void append_name(char **list, const char *name)
{
    char *longer = *list ? mem_printf("%s, %s", *list, name) : mem_strdup(name);

    free(*list);
    *list = longer;
}

/* Returns whether any function was called at all. */
static bool choose(struct control *control, struct trial *trials, size_t count, uint64_t target_ns)
{
    double left = control->options->max_overhead > 0 ? 0.7 * control->options->max_overhead : AIM;
    AUTO_FREE char *chosen = NULL;
    size_t chosen_count = 0, too_hot = 0;

    for (struct trial *trial = trials; trial < trials + count && chosen_count < MOST_CHOSEN;
         trial++) {
        uint64_t calls = trial->counter ? control->decode_sites[trial->counter->id].hits : 0;

        /* Such as main, which is on every stack but would never end in view. */
        if (!calls)
            continue;
        const char *name = trial->plan.scopes.items[0].info->name;
        double share = (double)(calls * call_cost_ns(control, &trial->plan)) / (double)target_ns;
        if (share > left) {
            AUTO_FREE char *reason =
                mem_printf("too hot to probe unasked: it would add %.0f%% to the target's time",
                           100 * share + 0.5);

            outbox_skip(&control->outbox, name, reason);
            too_hot++;
            continue;
        }
        left -= share;
        append_name(&chosen, name);
        if (file_adopt_plan(control, trial->candidate.file, &trial->plan)) {
            (*vec_last(&control->scopes))->picked = true;
            chosen_count++;
        }
    }
    if (chosen_count + too_hot)
        outbox_say(&control->outbox, EVENT_NOTICE,
                   "chose %zu hot functions by sampling; %zu more are too hot to probe%s%s",
                   chosen_count, too_hot, chosen ? ". Chosen: " : "", chosen ? chosen : "");
    return chosen_count + too_hot;
}

static bool try_candidates(struct control *control)
{
    VEC(struct trial) trials = {0};
    size_t started = 0;

    map_each (entry, &control->candidates)
        vec_push(&trials, (struct trial){.candidate = *(struct candidate *)entry->value});
    vec_sort(&trials, compare_heat);
    vec_each (trial, &trials)
        started += started < MOST_TRIED && start_trial(control, trial);

    attach_update(control);
    uint64_t start_ns = control_now_ns(control), trial_cost_ns = 0;
    processes_cpu_ns(control);
    control_wait(control, TRIAL_NS);
    vec_each (trial, &trials)
        if (trial->counter)
            site_set_active(trial->counter, false);
    uint64_t cpu_ns = processes_cpu_ns(control), elapsed_ns = control_now_ns(control) - start_ns;
    attach_update(control);
    control_wait(control, TRIAL_NS * 3 / 4); /* for the rings to be read */

    vec_each (trial, &trials)
        if (trial->counter)
            trial_cost_ns += control->decode_sites[trial->counter->id].hits *
                             control->hit_ns[trial->counter->plan.cost];
    bool decided =
        choose(control, trials.items, trials.count,
               meter_target_ns(cpu_ns > trial_cost_ns ? cpu_ns - trial_cost_ns : 0, elapsed_ns));
    vec_each (trial, &trials)
        plan_free(&trial->plan);
    vec_free(&trials);
    return decided;
}

void picker_run(struct control *control)
{
    bool decided = false;

    files_load_names(control);
    control->keep_files = true;
    outbox_say(&control->outbox, EVENT_NOTICE, "no markers: sampling to find the hot functions");
    /* A target that was idle during the trial gets more. */
    for (int attempt = 0; attempt < 3 && !decided && gather_samples(control); attempt++) {
        decided = try_candidates(control);
        control->picked = decided;
        map_free_values(&control->candidates);
        if (!decided && attempt == 2)
            outbox_say(&control->outbox, EVENT_NOTICE,
                       "found no hot function that has a name and returns; search for one");
    }
    map_free_values(&control->candidates);
    control->keep_files = false;
    attach_update(control);
    meter_restart(control);
}
