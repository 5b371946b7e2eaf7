#include "output/tree/pprof.h"

#include "output/tree/pprof_file.h"
#include "output/tree/pprof_stacks.h"

#include <math.h>

enum value {
    VALUE_CALLS,
    VALUE_WALL,
    VALUE_CPU,
    VALUE_RUNQUEUE,
    VALUE_BLOCKED,
    VALUE_COUNTERS,
    VALUE_COUNT = VALUE_COUNTERS + EVENT_MAX_COUNTERS,
};

struct writer {
    struct pprof_file *file;
    const struct profile *profile;
    struct map locations; /* by row */
    enum value values[VALUE_COUNT];
    size_t value_count;
};

static struct figure figure_of(const struct profile *profile, const struct node *node,
                               enum value value)
{
    const struct measures *self = &node->self;
    const uint64_t plain[VALUE_COUNTERS] = {node->calls, self->wall_ns,
                                            self->wall_ns - self->runqueue_ns - self->blocked_ns,
                                            self->runqueue_ns, self->blocked_ns};

    if (value >= VALUE_COUNTERS)
        return measures_counter(profile, node->row, self, value - VALUE_COUNTERS);
    if (value >= VALUE_CPU && row_cpu_ns(node->row).certainty == FIGURE_UNKNOWN)
        return (struct figure){FIGURE_UNKNOWN, 0};
    return (struct figure){FIGURE_EXACT, (double)plain[value]};
}

/* A bit for each enum certainty that the value has somewhere below `node`. */
static unsigned survey(const struct profile *profile, const struct node *node, enum value value)
{
    unsigned found = node->calls ? 1U << figure_of(profile, node, value).certainty : 0;

    vec_each (child, &node->children)
        found |= survey(profile, *child, value);
    return found;
}

/* The format has no unknown value, so one that was never measured is left out altogether. */
static void add_sample_type(struct writer *writer, enum value value)
{
    static const char *const names[VALUE_COUNTERS] = {"calls", "wall", "cpu", "runqueue",
                                                      "blocked"};
    const struct profile *profile = writer->profile;
    bool counter = value >= VALUE_COUNTERS;
    const char *name = counter ? profile->run.counters[value - VALUE_COUNTERS].name : names[value];
    unsigned found = survey(profile, profile->root, value);

    if (found & 1U << FIGURE_UNKNOWN) {
        AUTO_FREE char *text = mem_printf(
            "%s was not measured%s", name,
            found == 1U << FIGURE_UNKNOWN ? "" : " in every scope, and is 0 where it was not");

        pprof_file_comment(writer->file, text);
    }
    if (found & 1U << FIGURE_ESTIMATE) {
        AUTO_FREE char *text = mem_printf("%s was multiplexed, and is an estimate", name);

        pprof_file_comment(writer->file, text);
    }
    if (found == 1U << FIGURE_UNKNOWN)
        return;
    pprof_file_type(writer->file, name, counter || value == VALUE_CALLS ? "count" : "nanoseconds",
                    value == VALUE_WALL);
    writer->values[writer->value_count++] = value;
}

static uint64_t location_of(struct writer *writer, const struct row *row)
{
    uint64_t id = (uintptr_t)map_get(&writer->locations, (uintptr_t)row, 0);

    if (!id) {
        AUTO_FREE char *title = profile_title(writer->profile, row);

        id = pprof_file_location(writer->file, title, row->source_file, row->source_line);
        map_put(&writer->locations, (uintptr_t)row, 0, (void *)(uintptr_t)id);
    }
    return id;
}

static void add_sample(struct writer *writer, const struct node *node)
{
    uint64_t ids[PROFILE_MAX_DEPTH + 1];
    int64_t values[VALUE_COUNT];
    size_t depth = 0;
    const struct row *split = NULL;

    for (const struct node *at = node; at->row; at = at->parent) {
        ids[depth++] = location_of(writer, at->row);
        if (at->row->pid && !split)
            split = at->row;
    }
    for (size_t i = 0; i < writer->value_count; i++)
        values[i] = llround(figure_of(writer->profile, node, writer->values[i]).value);

    AUTO_FREE char *owner = split ? profile_owner(split) : NULL;
    pprof_file_sample(
        writer->file,
        &(struct pprof_sample){
            ids, depth, values, {{split && split->tid ? "thread" : "process", owner}}});
}

static void add_tree(struct writer *writer, const struct node *node)
{
    if (node->calls)
        add_sample(writer, node);
    vec_each (child, &node->children)
        add_tree(writer, *child);
}

void pprof_write(FILE *out, const struct profile *profile, const struct view *view)
{
    struct writer writer = {.file = pprof_file_open(out, profile->run.target), .profile = profile};
    enum time_set set = view_times(view, profile);

    vec_each (warning, &profile->warnings)
        pprof_file_comment(writer.file, *warning);
    if (set) {
        pprof_stacks_begin(writer.file, profile, set);
        pprof_stacks_add(writer.file, profile, set);
    } else {
        for (uint32_t value = 0; value < VALUE_COUNTERS + profile->run.counter_count; value++)
            add_sample_type(&writer, value);
        add_tree(&writer, profile->root);
    }
    pprof_file_close(writer.file, profile->run.epoch_ns, profile->duration_ns);
    map_free(&writer.locations);
}
