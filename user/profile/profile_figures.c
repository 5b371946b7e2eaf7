#include "profile/profile_state.h"

#include <string.h>
#include <strings.h>

static const struct metric {
    const char *name;
    const char *part, *whole; /* the names that perf has for each counter, between spaces */
} metrics[PROFILE_METRIC_COUNT] = {
    {"ipc", "instructions", "cycles cpu-cycles"},
    {"cpi", "cycles cpu-cycles", "instructions"},
    {"branch_miss_rate", "branch-misses", "branches branch-instructions"},
    {"l1d_miss_rate", "L1-dcache-load-misses L1-dcache-read-misses", "L1-dcache-loads"},
    {"llc_miss_rate", "LLC-load-misses LLC-read-misses", "LLC-loads"},
};

static const struct figure unknown = {FIGURE_UNKNOWN, 0};

struct figure row_cpu_ns(const struct row *row)
{
    const struct measures *total = &row->total;

    if (row->cpu_unknown || row->kind == SCOPE_ASYNC)
        return unknown;
    return (struct figure){FIGURE_EXACT,
                           (double)(total->wall_ns - total->runqueue_ns - total->blocked_ns)};
}

struct figure measures_counter(const struct profile *profile, const struct row *row,
                               const struct measures *measures, uint32_t index)
{
    if (index >= profile->run.counter_count || profile->run.counters[index].missing ||
        row->counters_unknown || (row->counters_lacking & (1U << index)) ||
        row->kind == SCOPE_ASYNC)
        return unknown;
    if (!measures->counters)
        return (struct figure){FIGURE_EXACT, 0};
    const struct counter_reading *sum = &measures->counters[index];

    if (sum->running_ns >= sum->enabled_ns)
        return (struct figure){FIGURE_EXACT, (double)sum->count};
    if (!sum->running_ns)
        return unknown;
    return (struct figure){FIGURE_ESTIMATE,
                           (double)sum->count * (double)sum->enabled_ns / (double)sum->running_ns};
}

struct figure row_counter(const struct profile *profile, const struct row *row, uint32_t index,
                          bool self)
{
    return measures_counter(profile, row, self ? &row->self : &row->total, index);
}

const char *profile_metric_name(uint32_t metric)
{
    return metrics[metric].name;
}

/* If `counter` has one of `names`, the privilege levels that it counts. Otherwise NULL. */
static const char *levels_of(const char *counter, const char *names)
{
    size_t length = strcspn(counter, ":");

    for (const char *name = names; *name; name += strspn(name, " ")) {
        size_t name_length = strcspn(name, " ");

        if (name_length == length && strncasecmp(name, counter, length) == 0)
            return counter[length] ? counter + length + 1 : "u";
        name += name_length;
    }
    return NULL;
}

/* A ratio of user-mode to kernel-mode counts would mean nothing, so the levels must agree. */
static bool find_inputs(const struct run_info *run, const struct metric *metric, uint32_t *part,
                        uint32_t *whole)
{
    for (*part = 0; *part < run->counter_count; ++*part) {
        const char *levels = levels_of(run->counters[*part].name, metric->part);

        for (*whole = 0; levels && *whole < run->counter_count; ++*whole) {
            const char *others = levels_of(run->counters[*whole].name, metric->whole);

            if (others && strlen(levels) == strlen(others) && !levels[strspn(levels, others)])
                return true;
        }
    }
    return false;
}

bool profile_has_metric(const struct profile *profile, uint32_t metric)
{
    uint32_t part, whole;

    return find_inputs(&profile->run, &metrics[metric], &part, &whole);
}

struct figure row_metric(const struct profile *profile, const struct row *row, uint32_t metric)
{
    uint32_t part_index, whole_index;

    if (!find_inputs(&profile->run, &metrics[metric], &part_index, &whole_index))
        return unknown;
    struct figure part = row_counter(profile, row, part_index, false);
    struct figure whole = row_counter(profile, row, whole_index, false);
    if (part.certainty == FIGURE_UNKNOWN || whole.certainty == FIGURE_UNKNOWN || whole.value <= 0)
        return unknown;
    return (struct figure){part.certainty == FIGURE_EXACT ? whole.certainty : FIGURE_ESTIMATE,
                           part.value / whole.value};
}

static const struct coverage *coverage_of(const struct profile *profile)
{
    return &((const struct profile_state *)profile)->coverage;
}

uint64_t row_unprobed_ns(const struct profile *profile, const struct row *row)
{
    return coverage_unprobed_ns(coverage_of(profile), row->name, row->category,
                                row->kind == SCOPE_MARKER);
}

double row_coverage(const struct profile *profile, const struct row *row)
{
    uint64_t unprobed_ns = min_u64(row_unprobed_ns(profile, row), profile->duration_ns);

    return unprobed_ns ? 1 - (double)unprobed_ns / (double)profile->duration_ns : 1;
}

bool row_was_sliced(const struct profile *profile, const struct row *row)
{
    return coverage_was_sliced(coverage_of(profile), row->name, row->category,
                               row->kind == SCOPE_MARKER);
}

bool row_slices_bias(const struct profile *profile, const struct row *row, double quantile)
{
    /* With a fifth of the calls above it unseen, a p99 is at worst the p98.8. */
    return (double)row->untimed > (1 - quantile) / 5 * (double)(row->calls + row->untimed) &&
           row_was_sliced(profile, row);
}

bool measures_are_distorted(const struct measures *measures)
{
    return probes_distort(measures->wall_ns, measures->probe_ns);
}

bool row_distorts_duration(const struct row *row, uint64_t ns)
{
    /* A percentile may be 1% above the call that it stands for. A few distorted calls, such as the
     * first, whose probes were cold, hardly move its rank. */
    return ns - ns / 100 <= row->distorted_up_to_ns &&
           10 * row->distorted_calls > histogram_count_up_to(&row->durations, ns);
}

bool row_is_distorted(const struct row *row)
{
    return measures_are_distorted(&row->total) || measures_are_distorted(&row->self) ||
           (row->durations.count &&
            row_distorts_duration(row, histogram_percentile(&row->durations, 0.5)));
}

bool row_is_mostly_probes(const struct row *row)
{
    return row->total.probe_ns > row->total.wall_ns / 2;
}

struct sums sums_of_row(const struct row *row)
{
    return row->sums;
}

struct sums sums_of_node(const struct node *node)
{
    struct sums sums = node->sums;

    sums.sum_ns = sums.total.wall_ns;
    return sums;
}

void sums_as_row(const struct sums *sums, const struct row *like, struct row *out)
{
    *out = (struct row){.sums = *sums,
                        .kind = like->kind,
                        .name = like->name,
                        .category = like->category,
                        .cpu_unknown = like->cpu_unknown,
                        .counters_unknown = like->counters_unknown,
                        .counters_lacking = like->counters_lacking};
}

const char *row_probe_name(const struct profile *profile, const struct row *row)
{
    if (row->kind == SCOPE_MARKER || row->kind == SCOPE_ASYNC)
        return "marker";
    return coverage_is_patched(coverage_of(profile), row->name, row->category) ? "patch" : "uprobe";
}
