#include "recording/filter/track.h"

#include "base/map.h"
#include "base/vec.h"
#include "stream/event_copy.h"

/* Then the earlier half goes on without waiting for its tick, as in the pairer. */
#define MAX_WAITING PAIR_MAX_QUEUED

struct waiting {
    uint64_t time_ns, order;
    struct event *event;
};

struct tracker {
    struct tracker_client client;
    struct pairer *pairer;
    struct event_sink paired;
    const struct event *event; /* the one that the pairer is acting on */
    struct event rewritten;
    bool acted; /* it has begun, ended or marked something */
    bool sorting;
    uint32_t counter_count;
    uint64_t order, latest_ns;
    VEC(struct waiting) waiting;
    struct map thread_times; /* tid to the time of its last waiting event, plus 1 */
    struct map hidden;       /* tid to the number of its hidden begins that are open */
};

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    struct tracker *tracker = context;

    tracker->acted = true;
    return tracker->client.begin(tracker->client.context, tracker->event, call, parent_token);
}

static void on_end(void *context, const struct call *call)
{
    struct tracker *tracker = context;

    tracker->acted = true;
    tracker->client.end(tracker->client.context, call);
}

static void on_point(void *context, const struct call *call)
{
    (void)call;
    ((struct tracker *)context)->acted = true;
}

static bool crosses_threads(const struct event *event)
{
    return event->type == EVENT_PROBE &&
           (event->probe.goroutine || event->role == ROLE_ASYNC_BEGIN ||
            event->role == ROLE_ASYNC_END);
}

/* Whether this hit, which did nothing, is a hidden begin or the end of one. */
static bool count_hidden(struct tracker *tracker, const struct event *event)
{
    if (event->role != ROLE_BEGIN && event->role != ROLE_END)
        return false;

    uintptr_t open = (uintptr_t)map_remove(&tracker->hidden, event->tid, 0);
    if (event->role == ROLE_END && !open)
        return false;
    open = event->role == ROLE_BEGIN ? open + 1 : open - 1;
    if (open)
        map_put(&tracker->hidden, event->tid, 0, (void *)open);
    return true;
}

/* Every call must be seen as it begins. Whoever reads the recording applies the conditions. */
static void describe_plainly(struct tracker *tracker, const struct event *event)
{
    struct scope_info info = *event->info;
    struct event plain = *event;

    info.filter_count = info.result_count = 0;
    plain.info = &info;
    event_put(&tracker->paired, &plain);
}

static void pass(struct tracker *tracker, const struct event *event)
{
    bool probe = event->type == EVENT_PROBE, guarded = probe && (event->flags & EVENT_GUARDED);
    struct event *rewritten = &tracker->rewritten;

    tracker->event = event;
    tracker->acted = false;
    if (guarded) {
        *rewritten = *event;
        rewritten->flags &= ~EVENT_GUARDED;
        tracker->event = rewritten;
    }
    if (event->type == EVENT_SCOPE)
        describe_plainly(tracker, event);
    else if (event->type != EVENT_STOP)
        event_put(&tracker->paired, event);
    if (crosses_threads(event))
        event_put(&tracker->paired,
                  &(struct event){.type = EVENT_TICK, .time_ns = event->time_ns + 1});
    if (probe && !tracker->acted && (guarded || count_hidden(tracker, event))) {
        *rewritten = *event;
        rewritten->role = ROLE_NONE;
        tracker->event = rewritten;
    }
    if (event->type == EVENT_THREAD_END)
        map_remove(&tracker->hidden, event->tid, 0);
    tracker->client.put(tracker->client.context, tracker->event);
}

static int compare_waiting(const void *left, const void *right)
{
    const struct waiting *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

/* Passes on what is before `time_ns`, and at least `least` events. */
static void release(struct tracker *tracker, uint64_t time_ns, size_t least)
{
    size_t kept = 0;

    vec_sort(&tracker->waiting, compare_waiting);
    map_free(&tracker->thread_times);
    for (size_t i = 0; i < tracker->waiting.count; i++) {
        struct waiting item = tracker->waiting.items[i];

        if (i < least || item.time_ns < time_ns) {
            pass(tracker, item.event);
            free(item.event);
        } else {
            tracker->waiting.items[kept++] = item;
            map_put(&tracker->thread_times, item.event->tid, 0, (void *)(item.time_ns + 1));
        }
    }
    tracker->waiting.count = kept;
}

/* Some events have no time. They stay behind what came before on their thread, or on all. */
static void hold(struct tracker *tracker, const struct event *event)
{
    uint64_t last_ns = (uintptr_t)map_get(&tracker->thread_times, event->tid, 0);
    uint64_t time_ns = event->tid ? event->time_ns : tracker->latest_ns;

    if (last_ns > time_ns)
        time_ns = last_ns - 1;
    if (tracker->latest_ns < time_ns)
        tracker->latest_ns = time_ns;
    map_put(&tracker->thread_times, event->tid, 0, (void *)(time_ns + 1));
    vec_push(&tracker->waiting, (struct waiting){time_ns, tracker->order++,
                                                 event_copy(event, tracker->counter_count)});
    if (tracker->waiting.count == MAX_WAITING)
        release(tracker, 0, MAX_WAITING / 2);
}

static void put(void *context, const struct event *event)
{
    struct tracker *tracker = context;

    tracker->sorting |= crosses_threads(event);
    if (event->type == EVENT_START) {
        tracker->counter_count = event->run->counter_count;
    } else if (tracker->sorting && event->type == EVENT_TICK) {
        release(tracker, event->time_ns, 0);
    } else if (tracker->sorting && event->type == EVENT_STOP) {
        release(tracker, 0, SIZE_MAX);
    } else if (tracker->sorting && event->type != EVENT_SCOPE) {
        hold(tracker, event);
        return;
    }
    pass(tracker, event);
}

struct tracker *tracker_new(struct tracker_client client)
{
    struct tracker *tracker = mem_alloc(1, sizeof *tracker);

    tracker->client = client;
    tracker->pairer = pair_new((struct pair_observer){
        .context = tracker, .begin = on_begin, .end = on_end, .point = on_point});
    tracker->paired = pair_sink(tracker->pairer);
    return tracker;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    vec_each (item, &tracker->waiting)
        free(item->event);
    vec_free(&tracker->waiting);
    map_free(&tracker->thread_times);
    map_free(&tracker->hidden);
    pair_free(tracker->pairer);
    free(tracker);
}

struct event_sink tracker_sink(struct tracker *tracker)
{
    return (struct event_sink){.put = put, .context = tracker};
}

const struct pairer *tracker_pairer(const struct tracker *tracker)
{
    return tracker->pairer;
}
