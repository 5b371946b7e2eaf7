/* The names and labels here are a promise: docs/prometheus.md. */
#include "output/prometheus/series.h"

#include "base/clock.h"

#include <inttypes.h>
#include <math.h>

struct family {
    const char *name, *help;
    size_t figure;
    bool seconds;
};

static const struct family scope_families[] = {
    {"scope_inclusive_seconds_total", "Time in the scope, with recursion counted once.",
     COLUMN_TOTAL, true},
    {"scope_self_seconds_total", "Time in the scope but in none of its child scopes.", COLUMN_SELF,
     true},
    {"scope_cpu_seconds_total", "Inclusive time on a CPU.", COLUMN_CPU, true},
    {"scope_runqueue_seconds_total", "Inclusive time waiting for a CPU.", COLUMN_RUNQUEUE, true},
    {"scope_blocked_seconds_total", "Inclusive time asleep or blocked.", COLUMN_BLOCKED, true},
    {"scope_probe_cost_seconds_total", "Estimate of the inclusive time that probes added.",
     COLUMN_PROBE_COST, true},
    {"scope_unwound_total", "Calls left without their end.", COLUMN_UNWOUND, false},
    {"scope_unmatched_ends_total", "Ends that had no begin.", COLUMN_UNMATCHED, false},
    {"scope_untimed_total", "Calls whose end could not be seen.", COLUMN_UNTIMED, false},
    {"scope_revived_total", "Calls counted as unwound or untimed that ended after all.",
     FIGURE_REVIVED, false},
    {"scope_probed_seconds_total",
     "Time for which the scope had its probes; its rate is the coverage.", FIGURE_PROBED, true},
};

static void write_head(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP scopetop_%s %s\n# TYPE scopetop_%s %s\n", name, help, name, type);
}

/* `more` is further labels, or NULL. */
static void write_sample(FILE *out, const struct family *family, const struct series *series,
                         const char *more)
{
    uint64_t value = series->figures[family->figure];

    if (series->unknown >> family->figure & 1)
        return;
    fprintf(out, "scopetop_%s{%s%s%s} ", family->name, series->labels, more ? "," : "",
            more ? more : "");
    if (family->seconds)
        fprintf(out, "%" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_S, value % NS_PER_S);
    else
        fprintf(out, "%" PRIu64 "\n", value);
}

static void write_family(FILE *out, const struct family *family, const struct series_set *set)
{
    write_head(out, family->name, "counter", family->help);
    vec_each (series, &set->all)
        write_sample(out, family, *series, NULL);
}

static void write_durations(FILE *out, const struct series_set *set)
{
    struct family bucket = {.name = "scope_duration_seconds_bucket"};
    const struct family sum = {"scope_duration_seconds_sum", NULL, FIGURE_SUM, true},
                        count = {"scope_duration_seconds_count", NULL, COLUMN_CALLS, false};
    struct short_text edges[SERIES_BUCKETS + 1] = {[SERIES_BUCKETS] = {"le=\"+Inf\""}};

    for (size_t i = 0; i < SERIES_BUCKETS; i++)
        snprintf(edges[i].text, sizeof edges[i].text, "le=\"%g\"",
                 (double)series_bucket_ns(i) / 1e9);
    write_head(out, "scope_duration_seconds", "histogram",
               "Duration of each call that began and ended in view.");
    vec_each (series, &set->all) {
        for (size_t i = 0; i <= SERIES_BUCKETS; i++) {
            bucket.figure = i < SERIES_BUCKETS ? FIGURE_FIRST_BUCKET + i : COLUMN_CALLS;
            write_sample(out, &bucket, *series, edges[i].text);
        }
        write_sample(out, &sum, *series, NULL);
        write_sample(out, &count, *series, NULL);
    }
}

static void write_counters(FILE *out, const struct metrics *metrics)
{
    struct family family = {.name = "scope_perf_events_total"};

    write_head(out, family.name, "counter", "Inclusive count of an event given to -e.");
    for (size_t i = 0; i < EVENT_MAX_COUNTERS; i++) {
        family.figure = FIGURE_FIRST_COUNTER + i;
        for (size_t s = 0; metrics->counter_labels[i] && s < metrics->scopes.all.count; s++)
            write_sample(out, &family, metrics->scopes.all.items[s], metrics->counter_labels[i]);
    }
    write_head(out, "perf_event_estimated", "gauge",
               "1 if the event was multiplexed, and its counts scaled.");
    for (size_t i = 0; i < EVENT_MAX_COUNTERS; i++) {
        if (metrics->counter_labels[i])
            fprintf(out, "scopetop_perf_event_estimated{%s} %d\n", metrics->counter_labels[i],
                    metrics->estimated[i]);
    }
}

static void write_values(FILE *out, const struct series_set *set)
{
    write_head(out, "value", "gauge", "The latest of a value marker.");
    vec_each (item, &set->all) {
        const struct series *series = *item;

        if (!series->has_value)
            continue;
        fprintf(out, "scopetop_value{%s} ", series->labels);
        if (isfinite(series->value))
            fprintf(out, "%.17g\n", series->value);
        else
            fputs(isnan(series->value) ? "NaN\n" : series->value > 0 ? "+Inf\n" : "-Inf\n", out);
    }
}

static void write_own(FILE *out, const struct metrics *metrics)
{
    const struct {
        const char *name, *type, *help;
        uint64_t value;
    } own[] = {
        {"events_total", "counter", "Probe hits received.", metrics->events},
        {"lost_events_total", "counter", "Probe hits lost; other figures are then too low.",
         metrics->lost_events},
        {"processes", "gauge", "Processes being traced.", metrics->processes},
        {"skipped_scopes", "gauge", "Scopes selected but not traced.", metrics->skipped},
        {"folded_scopes", "gauge", "Scopes summed as (other) for lack of series.",
         metrics->scopes.folded + metrics->instants.folded + metrics->values.folded},
        {"warnings", "gauge", "Distinct warnings; the text is on standard error.",
         metrics->warnings},
    };

    for (size_t i = 0; i < ARRAY_LEN(own); i++) {
        write_head(out, own[i].name, own[i].type, own[i].help);
        fprintf(out, "scopetop_%s %" PRIu64 "\n", own[i].name, own[i].value);
    }
    write_head(out, "overhead_ratio", "gauge",
               "Estimated share of the target's time that probes take.");
    if (metrics->overhead >= 0)
        fprintf(out, "scopetop_overhead_ratio %g\n", metrics->overhead);
    write_head(out, "build_info", "gauge", "The version of scopetop.");
    fputs("scopetop_build_info{version=\"" SCOPETOP_VERSION "\"} 1\n", out);
}

void metrics_write(const struct metrics *metrics, FILE *out)
{
    static const struct family instants = {"instants_total", "Hits of an instant.", COLUMN_CALLS,
                                           false},
                               updates = {"value_updates_total", "Hits of a value marker.",
                                          COLUMN_CALLS, false};

    write_durations(out, &metrics->scopes);
    for (size_t i = 0; i < ARRAY_LEN(scope_families); i++)
        write_family(out, &scope_families[i], &metrics->scopes);
    write_counters(out, metrics);
    write_family(out, &instants, &metrics->instants);
    write_values(out, &metrics->values);
    write_family(out, &updates, &metrics->values);
    write_own(out, metrics);
}
