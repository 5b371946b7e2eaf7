#include "profile/sums.h"

#include "base/mem.h"

#include <string.h>

static void add_counter(struct measures *to, uint32_t index, struct counter_reading more)
{
    if (!to->counters)
        to->counters = mem_alloc(EVENT_MAX_COUNTERS, sizeof *to->counters);
    to->counters[index].count += more.count;
    to->counters[index].enabled_ns += more.enabled_ns;
    to->counters[index].running_ns += more.running_ns;
}

void measures_add_call(struct measures *to, const struct call_measures *from, uint32_t count,
                       const uint32_t *places)
{
    to->wall_ns += from->wall_ns;
    to->probe_ns += from->probe_ns;
    to->runqueue_ns += from->runqueue_ns;
    to->blocked_ns += from->blocked_ns;
    for (uint32_t i = 0; i < count; i++)
        if (!places || places[i] < EVENT_MAX_COUNTERS)
            add_counter(to, places ? places[i] : i, from->counters[i]);
}

void sums_add_call(struct sums *sums, const struct call *call, uint32_t counter_count)
{
    uint32_t count = call->counters_known ? counter_count : 0;

    measures_add_call(&sums->total, &call->fresh, count, NULL);
    measures_add_call(&sums->self, &call->self, count, NULL);
    sums_add_duration(sums, call->total.wall_ns, call->total.probe_ns);
}

static void add_measures(struct measures *to, const struct measures *more)
{
    to->wall_ns += more->wall_ns;
    to->probe_ns += more->probe_ns;
    to->runqueue_ns += more->runqueue_ns;
    to->blocked_ns += more->blocked_ns;
    for (uint32_t i = 0; more->counters && i < EVENT_MAX_COUNTERS; i++)
        add_counter(to, i, more->counters[i]);
}

void sums_add(struct sums *sums, const struct sums *more)
{
    sums->calls += more->calls;
    sums->unwound += more->unwound;
    sums->untimed += more->untimed;
    sums->unmatched_ends += more->unmatched_ends;
    sums->sum_ns += more->sum_ns;
    sums->distorted_calls += more->distorted_calls;
    sums->distorted_up_to_ns = max_u64(sums->distorted_up_to_ns, more->distorted_up_to_ns);
    add_measures(&sums->total, &more->total);
    add_measures(&sums->self, &more->self);
    histogram_merge(&sums->durations, &more->durations);
}

/* A count can fall: a call that seemed unwound is taken back when its end comes after all. */
static uint64_t growth(uint64_t now, uint64_t before)
{
    return now - min_u64(now, before);
}

static struct measures measures_since(const struct measures *now, const struct measures *before)
{
    struct measures since = {.wall_ns = growth(now->wall_ns, before->wall_ns)};

    since.probe_ns = min_u64(growth(now->probe_ns, before->probe_ns), since.wall_ns);
    since.blocked_ns = min_u64(growth(now->blocked_ns, before->blocked_ns), since.wall_ns);
    since.runqueue_ns =
        min_u64(growth(now->runqueue_ns, before->runqueue_ns), since.wall_ns - since.blocked_ns);
    for (uint32_t i = 0; now->counters && i < EVENT_MAX_COUNTERS; i++) {
        struct counter_reading a = now->counters[i];
        struct counter_reading b =
            before->counters ? before->counters[i] : (struct counter_reading){0};

        add_counter(&since, i,
                    (struct counter_reading){growth(a.count, b.count),
                                             growth(a.enabled_ns, b.enabled_ns),
                                             growth(a.running_ns, b.running_ns)});
    }
    return since;
}

void sums_catch_up(struct sums *all, const struct sums *now, struct sums *fresh)
{
    sums_free(fresh);
    fresh->calls = growth(now->calls, all->calls);
    fresh->unwound = growth(now->unwound, all->unwound);
    fresh->untimed = growth(now->untimed, all->untimed);
    fresh->unmatched_ends = growth(now->unmatched_ends, all->unmatched_ends);
    if (fresh->calls) {
        fresh->sum_ns = growth(now->sum_ns, all->sum_ns);
        fresh->total = measures_since(&now->total, &all->total);
        fresh->self = measures_since(&now->self, &all->self);
        fresh->durations = histogram_since(&now->durations, &all->durations);
        fresh->distorted_calls = growth(now->distorted_calls, all->distorted_calls);
        /* It is not known for the interval alone. */
        fresh->distorted_up_to_ns = now->distorted_up_to_ns;
    }
    sums_clear(all);
    sums_add(all, now);
}

static struct measures cleared(struct measures measures)
{
    if (measures.counters)
        memset(measures.counters, 0, EVENT_MAX_COUNTERS * sizeof *measures.counters);
    return (struct measures){.counters = measures.counters};
}

void sums_clear(struct sums *sums)
{
    histogram_clear(&sums->durations);
    *sums = (struct sums){
        .total = cleared(sums->total), .self = cleared(sums->self), .durations = sums->durations};
}

void sums_free(struct sums *sums)
{
    histogram_free(&sums->durations);
    free(sums->total.counters);
    free(sums->self.counters);
    *sums = (struct sums){0};
}

bool sums_any(const struct sums *sums)
{
    return sums->calls || sums->unwound || sums->untimed || sums->unmatched_ends;
}
