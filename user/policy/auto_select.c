/* Chooses functions for a live view that was given none: samples the target, tries the hottest
 * functions, and keeps those that fit the budget. */
#include "policy/cost_estimate.h"

#include "base/clock.h"
#include "policy/unwind.h"

#include <string.h>

#define SAMPLE_HZ 2999
#define SAMPLE_NS (300 * NS_PER_MS)
#define PLENTY_OF_SAMPLES 400
#define LEAST_SAMPLES 20
#define MOST_SAMPLES 2000
#define MOST_TRIED 40
#define MOST_CHOSEN 20
#define MOST_UNCALLED 6
/* Of the budget: leaves room for the load to vary. The first function may take all of it. */
#define AIM 0.6
/* A function's probes may cost this much of its own time, or they would be most of what shows. */
#define MOST_DISTORTION 0.25

/* A function that was on the stack in some samples. */
struct candidate {
    struct traced_file *file;
    const struct binary_function *function;
    uint64_t samples;
    const struct stack_sample *last_sample;
};

void picker_note_sample(struct control *control, pid_t pid, uint64_t address,
                        const struct sampled_stack *stack)
{
    if (control->stacks.count < MOST_SAMPLES)
        vec_push(&control->stacks,
                 (struct stack_sample){pid, address, stack ? *stack : (struct sampled_stack){0}});
}

static void count_functions(const struct control *control, const struct stack_sample *sample,
                            struct map *candidates)
{
    struct walk walk = walk_start(control, sample);
    uint64_t vaddr;

    for (struct traced_file *file; (file = walk_next(&walk, &vaddr));) {
        const struct binary_function *function = binary_function_at(file->binary, vaddr);

        if (!function)
            continue;
        struct candidate *candidate = map_get(candidates, (uintptr_t)function, 0);
        if (!candidate) {
            candidate = mem_copy(&(struct candidate){file, function, 0, NULL}, sizeof *candidate);
            map_put(candidates, (uintptr_t)function, 0, candidate);
        }
        candidate->samples += candidate->last_sample != sample;
        candidate->last_sample = sample;
    }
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
        event_queue_say(&control->queue, EVENT_WARNING, "%s", err.text);
}

/* Returns false if there is no more need: the user, or a library with markers, came first. */
static bool gather_samples(struct control *control)
{
    bool enough = false, needed = true;

    set_picking(control, true);
    for (int round = 0; !enough && needed; round++) {
        needed = control_wait(control, SAMPLE_NS);
        requests_serve(control);
        needed &= !control->scope_total;
        pthread_mutex_lock(&control->lock);
        enough = control->stacks.count >= (round ? LEAST_SAMPLES : PLENTY_OF_SAMPLES);
        pthread_mutex_unlock(&control->lock);
        if (round == 1 && !enough && needed)
            event_queue_say(&control->queue, EVENT_NOTICE,
                            "the target is idle; functions will be chosen when it works");
    }
    set_picking(control, false);
    return needed;
}

static int compare_heat(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    return COMPARE(b->samples, a->samples) ?: COMPARE(a->function->vaddr, b->function->vaddr);
}

/* On every stack, and never seen to end. */
static bool starts_a_thread(const char *symbol)
{
    static const char *const roots[] = {"main",     "_start",       "start_thread",
                                        "clone",    "clone3",       "__clone",
                                        "__clone3", "runtime.main", "runtime.goexit"};

    for (size_t i = 0; i < ARRAY_LEN(roots); i++)
        if (!strcmp(symbol, roots[i]))
            return true;
    return !strncmp(symbol, "__libc_start", strlen("__libc_start"));
}

static void append_name(char **list, const char *name)
{
    char *longer = *list ? mem_printf("%s, %s", *list, name) : mem_strdup(name);

    free(*list);
    *list = longer;
}

static void choose(struct control *control, struct trials *trials, double budget)
{
    AUTO_FREE char *chosen = NULL;
    size_t chosen_count = 0, too_hot = 0, uncalled = 0;
    double spent = 0;

    vec_each (trial, trials) {
        /* A function that was running but not entered has long calls, and costs nothing. */
        if (!trial->calls && ++uncalled > MOST_UNCALLED)
            continue;
        bool fits = spent + trial->share <= (spent > 0 ? AIM : 1) * budget;
        if (trial->calls && (!fits || trial->share > MOST_DISTORTION * trial->heat)) {
            trial_refuse(control, trial);
            too_hot++;
        } else if (chosen_count < MOST_CHOSEN) {
            spent += trial->share;
            append_name(&chosen, trial_name(trial));
            if (file_adopt_plan(control, trial->file, &trial->plan)) {
                (*vec_last(&control->scopes))->picked = true;
                chosen_count++;
            }
        }
    }
    event_queue_say(&control->queue, EVENT_NOTICE,
                    "chose %zu function%s by sampling, and %zu more %s too hot to probe%s%s",
                    chosen_count, chosen_count == 1 ? "" : "s", too_hot,
                    too_hot == 1 ? "is" : "are", chosen ? "; chosen: " : "", chosen ? chosen : "");
}

/* Returns false if there was nothing to try, or the target was idle meanwhile. */
static bool try_candidates(struct control *control)
{
    double budget =
        control->options->max_overhead > 0 ? control->options->max_overhead : PICK_BUDGET;
    struct map counted = {0};
    VEC(struct candidate) candidates = {0};
    AUTO(trials_free) struct trials trials = {0};

    vec_each (sample, &control->stacks)
        count_functions(control, sample, &counted);
    map_each (entry, &counted)
        vec_push(&candidates, *(struct candidate *)entry->value);
    map_free_values(&counted);
    vec_sort(&candidates, compare_heat);
    vec_each (candidate, &candidates)
        if (trials.count < MOST_TRIED && candidate->samples > 1 &&
            !starts_a_thread(candidate->function->symbol))
            trials_add(control, &trials, candidate->file, candidate->function->vaddr,
                       (double)candidate->samples / (double)control->stacks.count);
    vec_free(&candidates);
    if (!trials.count || !trials_run(control, &trials, budget))
        return false;
    choose(control, &trials, budget);
    return true;
}

void picker_run(struct control *control)
{
    bool decided = false;

    files_load_names(control);
    control->keep_files = true;
    event_queue_say(&control->queue, EVENT_NOTICE,
                    "no markers: sampling to find the hot functions");
    /* A target that was idle during the trial gets more. */
    for (int attempt = 0; attempt < 3 && !decided && gather_samples(control); attempt++) {
        decided = try_candidates(control);
        control->picked = decided;
        vec_free(&control->stacks);
        if (!decided && attempt == 2)
            event_queue_say(&control->queue, EVENT_NOTICE,
                            "found no hot function that has a name and returns; search for one");
    }
    vec_free(&control->stacks);
    control->keep_files = false;
    attach_update(control);
    meter_restart(control);
}
