#include "output/tree/pprof_stacks.h"

#include "base/clock.h"
#include "profile/stacks/describe.h"

static const char *const kind_names[TIME_KIND_COUNT] = {"cpu", "runqueue", "blocked", "idle"};

void pprof_stacks_begin(struct pprof_file *file, const struct profile *profile, enum time_set set)
{
    pprof_file_comment(file, "times are sampled, not measured");
    if (profile->run.sample_hz)
        pprof_file_period(file, NS_PER_S / profile->run.sample_hz);
    pprof_file_type(file, "samples", "count", false);
    for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
        if (set & (1U << kind))
            pprof_file_type(file, kind_names[kind], "nanoseconds", set == TIMES_RUNNING);
    if (set != TIMES_RUNNING)
        pprof_file_type(file, "wall", "nanoseconds", true);
}

static uint64_t location_of(struct pprof_file *file, const struct profile *profile,
                            const struct path_step *step)
{
    AUTO_FREE char *title = path_step_title(profile, step);

    if (step->frame)
        return pprof_file_location(file, title, step->frame->file, step->frame->line);
    if (step->scope)
        return pprof_file_location(file, title, step->scope->row->source_file,
                                   step->scope->row->source_line);
    return pprof_file_location(file, title, NULL, 0);
}

static void add_sum(struct pprof_file *file, const struct profile *profile, enum time_set set,
                    const struct stack_sum *sum, const struct stack_path *path)
{
    AUTO_FREE uint64_t *locations = mem_alloc(path->count, sizeof *locations);
    AUTO_FREE char *owner = describe_owner(sum);
    AUTO_FREE char *waker = describe_waker(sum);
    AUTO_FREE char *scope = sum->scope ? profile_title(profile, sum->scope->row) : NULL;
    enum time_kind own = stack_sum_kind(sum);
    int64_t values[TIME_KIND_COUNT + 2] = {(int64_t)sum->samples}, *value = values + 1;

    for (size_t i = 0; i < path->count; i++)
        locations[path->count - 1 - i] = location_of(file, profile, &path->items[i]);
    for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
        if (set & (1U << kind))
            *value++ = kind == own ? (int64_t)sum->time_ns : 0;
    *value = (int64_t)sum->time_ns;
    pprof_file_sample(
        file, &(struct pprof_sample){locations,
                                     path->count,
                                     values,
                                     {{sum->pid && !sum->tid ? "process" : "thread", owner},
                                      {"state", set == TIMES_RUNNING ? NULL : kind_names[own]},
                                      {"wait", sum->state == THREAD_BLOCKED ? sum->wait : NULL},
                                      {"waker", waker},
                                      {"scope", scope}}});
}

void pprof_stacks_add(struct pprof_file *file, const struct profile *profile, enum time_set set)
{
    struct stack_parts parts = stacks_sorted(profile->stacks, set);
    struct stack_path path = {0};

    vec_each (part, &parts) {
        stack_path_of(profile, part->sum, true, &path);
        add_sum(file, profile, set, part->sum, &path);
    }
    vec_free(&path);
    vec_free(&parts);
}
