#include "profile/coverage.h"

#include "base/macros.h"

#include <string.h>

/* The stream's first scope stands for the markers, which pause together. */
#define MARKERS_ID 0
#define MOST_AHEAD (1U << 20) /* between two ticks; only a damaged stream has more */

static const char unnamed[] = "";

struct probe_gaps {
    uint32_t paused, detached; /* how many of its scopes are */
    uint64_t until_ns;         /* `unprobed_ns` is counted up to here */
    uint64_t unprobed_ns;
    bool sliced;
};

/* How many scopes of one name are probed in each way. */
struct probe_ways {
    uint32_t patches, uprobes;
};

static void count_way(struct coverage *coverage, const struct covered_scope *scope, uint32_t more)
{
    struct probe_ways *ways =
        map_get(&coverage->ways, (uintptr_t)scope->name, (uintptr_t)scope->category);

    if (!ways) {
        ways = mem_alloc(1, sizeof *ways);
        map_put(&coverage->ways, (uintptr_t)scope->name, (uintptr_t)scope->category, ways);
    }
    ways->patches += scope->patched ? more : 0;
    ways->uprobes += scope->patched || scope->gone ? 0 : more;
}

static void change_way(struct coverage *coverage, const struct event *event)
{
    if (event->scope >= coverage->scopes.count)
        return;
    struct covered_scope *scope = &coverage->scopes.items[event->scope];

    count_way(coverage, scope, -1U);
    if (event->type == EVENT_SCOPE_DETACHED)
        scope->gone = true;
    else
        scope->patched = event->type == EVENT_SCOPE_PATCHED;
    count_way(coverage, scope, 1);
}

bool coverage_is_patched(const struct coverage *coverage, const char *name, const char *category)
{
    const struct probe_ways *ways = map_get(&coverage->ways, (uintptr_t)name, (uintptr_t)category);

    return ways && ways->patches && !ways->uprobes;
}

static uint64_t unprobed_until(const struct probe_gaps *gaps, uint64_t time_ns)
{
    bool unprobed = gaps->paused || gaps->detached;

    return gaps->unprobed_ns + (unprobed ? time_ns - min_u64(gaps->until_ns, time_ns) : 0);
}

static void count_until(struct probe_gaps *gaps, uint64_t time_ns)
{
    gaps->unprobed_ns = unprobed_until(gaps, time_ns);
    gaps->until_ns = max_u64(gaps->until_ns, time_ns);
}

static struct probe_gaps *gaps_of(const struct coverage *coverage, const char *name,
                                  const char *category)
{
    return map_get(&coverage->gaps, (uintptr_t)name, (uintptr_t)category);
}

void coverage_describe(struct coverage *coverage, uint32_t scope, const char *name,
                       const char *category)
{
    if (scope - coverage->scopes.count > MOST_AHEAD)
        return;
    /* A report's filter leaves some out. */
    while (coverage->scopes.count < scope)
        vec_push(&coverage->scopes, (struct covered_scope){.name = unnamed, .gone = true});
    vec_push(&coverage->scopes, (struct covered_scope){.name = name, .category = category});
    count_way(coverage, vec_last(&coverage->scopes), 1);
}

static void take_edge(struct coverage *coverage, const struct event *edge)
{
    struct covered_scope *scope = &coverage->scopes.items[edge->scope];
    struct probe_gaps *gaps = gaps_of(coverage, scope->name, scope->category);
    /* A recording of format 1 does not say when a scope was detached. */
    uint64_t time_ns = max_u64(edge->time_ns, coverage->now_ns);
    bool joins = edge->type == EVENT_SCOPE_RESUMED && !scope->has_edges;

    if (!gaps) {
        gaps = mem_alloc(1, sizeof *gaps);
        gaps->until_ns = coverage->since_ns;
        gaps->detached = joins;
        map_put(&coverage->gaps, (uintptr_t)scope->name, (uintptr_t)scope->category, gaps);
    }
    if (edge->scope == MARKERS_ID)
        coverage->markers = gaps;
    count_until(gaps, time_ns);
    gaps->paused -= scope->paused;
    scope->paused = edge->type == EVENT_SCOPE_PAUSED;
    scope->has_edges = true;
    gaps->paused += scope->paused;
    gaps->sliced |= scope->paused;
    gaps->detached = joins ? 0 : gaps->detached + (edge->type == EVENT_SCOPE_DETACHED);
}

static void advance(struct coverage *coverage, uint64_t time_ns)
{
    size_t taken = 0;

    while (taken < coverage->ahead.count && coverage->ahead.items[taken].time_ns <= time_ns)
        take_edge(coverage, &coverage->ahead.items[taken++]);
    coverage->now_ns = max_u64(coverage->now_ns, time_ns);
    if (!taken)
        return;
    coverage->ahead.count -= taken;
    memmove(coverage->ahead.items, coverage->ahead.items + taken,
            coverage->ahead.count * sizeof *coverage->ahead.items);
}

static void start_stream(struct coverage *coverage, uint64_t time_ns)
{
    map_each (entry, &coverage->gaps) {
        struct probe_gaps *gaps = entry->value;

        *gaps = (struct probe_gaps){.until_ns = time_ns,
                                    .unprobed_ns = unprobed_until(gaps, coverage->now_ns),
                                    .sliced = gaps->sliced};
    }
    coverage->scopes.count = coverage->ahead.count = 0;
    coverage->since_ns = coverage->now_ns = time_ns;
}

void coverage_put(struct coverage *coverage, const struct event *event)
{
    switch (event->type) {
    case EVENT_START:
        start_stream(coverage, event->time_ns);
        break;
    case EVENT_TICK:
    case EVENT_STOP:
        advance(coverage, event->time_ns);
        break;
    case EVENT_SCOPE_PATCHED:
    case EVENT_SCOPE_UNPATCHED:
        change_way(coverage, event);
        break;
    case EVENT_SCOPE_DETACHED:
        change_way(coverage, event);
        __attribute__((fallthrough));
    case EVENT_SCOPE_PAUSED:
    case EVENT_SCOPE_RESUMED:
        if (event->scope < coverage->scopes.count && coverage->ahead.count < MOST_AHEAD)
            vec_push(&coverage->ahead, *event);
        break;
    default:
        break;
    }
}

static const struct probe_gaps *find(const struct coverage *coverage, const char *name,
                                     const char *category, bool marker)
{
    return gaps_of(coverage, name, category) ?: marker ? coverage->markers : NULL;
}

uint64_t coverage_unprobed_ns(const struct coverage *coverage, const char *name,
                              const char *category, bool marker)
{
    const struct probe_gaps *gaps = find(coverage, name, category, marker);

    return gaps ? unprobed_until(gaps, coverage->now_ns) : 0;
}

bool coverage_was_sliced(const struct coverage *coverage, const char *name, const char *category,
                         bool marker)
{
    const struct probe_gaps *gaps = find(coverage, name, category, marker);

    return gaps && gaps->sliced;
}

void coverage_reset(struct coverage *coverage)
{
    coverage->since_ns = coverage->now_ns;
    map_each (entry, &coverage->gaps) {
        struct probe_gaps *gaps = entry->value;

        gaps->until_ns = coverage->now_ns;
        gaps->unprobed_ns = 0;
        gaps->sliced = gaps->paused;
    }
}

void coverage_free(struct coverage *coverage)
{
    vec_free(&coverage->scopes);
    vec_free(&coverage->ahead);
    map_free_values(&coverage->gaps);
    map_free_values(&coverage->ways);
}
