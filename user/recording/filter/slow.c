#include "recording/filter/slow.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "recording/filter/track.h"
#include "stream/event_copy.h"

#include <string.h>

/* The queue is swept when it has grown by this much, while it is still in the cache. */
#define SWEEP_BYTES (256U << 10)

enum group_verdict {
    UNDECIDED,
    KEEP,
    DROP,
};

/* An outermost call and what is inside it. */
struct group {
    enum group_verdict verdict;
    uint32_t open_calls;
    uint64_t references; /* open calls, queued events and inner groups */
    uint64_t begin_ns;
    struct group *outer; /* of an async call or a duration, which is also kept with that one */
    uint64_t stack_key[2];
    bool detached;
    struct group *next_spare, *next_made;
};

/* The event follows. */
struct entry {
    struct group *group; /* NULL: always kept */
    size_t size;         /* with the event */
};

struct queue {
    char *items;
    size_t count, capacity;
};

/* An outermost call that was kept, until its samples have come. */
struct kept_call {
    uint32_t tid;
    uint64_t begin_ns, end_ns;
};

struct slow_filter {
    struct slow_options options;
    struct event_sink next;
    struct tracker *tracker;
    struct queue queue, spare_queue;
    size_t sweep_at;
    struct map stacks; /* (tid, 0) or (pid, goroutine) to its open group */
    struct map pids;   /* tid to pid, plus 1 */
    struct group *spare, *made;
    struct slow_counts counts;
    uint32_t counter_count;
    uint64_t tick_ns;

    /* What the current event has done. */
    struct group *touched;
    bool unwound_kept, revived;
    uint64_t revived_begin_ns;

    bool busy, warned; /* busy: something was passed on since the last tick */
    uint64_t passed_tick_ns, busy_until_ns;
    struct event overhead;

    VEC(struct kept_call) kept_calls;
    bool takes_stacks;
    struct event stack_tick, *thread_list; /* the latest, held like `overhead` */
};

static struct group *hold(struct group *group)
{
    if (group)
        group->references++;
    return group;
}

static void release(struct slow_filter *filter, struct group *group)
{
    while (group && !--group->references) {
        group->next_spare = filter->spare;
        filter->spare = group;
        group = group->outer;
    }
}

static void decide(struct slow_filter *filter, struct group *group, enum group_verdict verdict)
{
    if (group->verdict != UNDECIDED)
        return;
    group->verdict = verdict;
    filter->counts.kept += verdict == KEEP && !group->outer;
}

static bool is_slow(const struct slow_filter *filter, const struct group *group, uint64_t now_ns)
{
    return now_ns > group->begin_ns && now_ns - group->begin_ns > filter->options.threshold_ns;
}

static enum group_verdict judge(struct slow_filter *filter, struct group *group)
{
    enum group_verdict verdict = group ? DROP : KEEP;

    for (; group && verdict != KEEP; group = group->outer) {
        if (is_slow(filter, group, filter->tick_ns))
            decide(filter, group, KEEP);
        if (group->verdict != DROP)
            verdict = group->verdict;
    }
    return verdict;
}

static void stack_key(const struct slow_filter *filter, const struct event *event, uint64_t key[2])
{
    key[1] = event->type == EVENT_PROBE ? event->probe.goroutine : 0;
    key[0] = key[1] ? (uintptr_t)map_get(&filter->pids, event->tid, 0) : event->tid;
}

static struct group *open_group(const struct slow_filter *filter, const struct event *event)
{
    uint64_t key[2];

    stack_key(filter, event, key);
    return map_get(&filter->stacks, key[0], key[1]);
}

static struct group *group_new(struct slow_filter *filter, const struct event *event,
                               const struct call *call)
{
    struct group *group = filter->spare;

    if (group) {
        filter->spare = group->next_spare;
    } else {
        group = mem_alloc(1, sizeof *group);
        group->next_made = filter->made;
        filter->made = group;
    }
    *group = (struct group){
        .begin_ns = call->begin_ns, .detached = call->detached, .next_made = group->next_made};
    if (call->detached) {
        group->outer = hold(open_group(filter, event));
    } else {
        stack_key(filter, event, group->stack_key);
        map_put(&filter->stacks, group->stack_key[0], group->stack_key[1], group);
    }
    filter->counts.seen += !group->outer;
    return group;
}

static void touch(struct slow_filter *filter, struct group *group)
{
    hold(group);
    release(filter, filter->touched);
    filter->touched = group;
}

static uintptr_t on_begin(void *context, const struct event *event, const struct call *call,
                          uintptr_t parent_token)
{
    struct slow_filter *filter = context;
    struct group *group =
        parent_token ? (struct group *)parent_token : group_new(filter, event, call);

    /* This begin is all that shows a kept call to have been unwound. */
    if (filter->unwound_kept)
        decide(filter, group, KEEP);
    group->open_calls++;
    touch(filter, hold(group));
    return (uintptr_t)group;
}

static void on_end(void *context, const struct call *call)
{
    struct slow_filter *filter = context;
    struct group *group = (struct group *)call->token;

    if (call->revived) { /* its group may be gone */
        filter->revived = true;
        filter->revived_begin_ns = call->begin_ns;
    }
    if (call->revived || call->outcome == CALL_UNMATCHED)
        return;
    if (!--group->open_calls) {
        decide(filter, group, is_slow(filter, group, call->end_ns) ? KEEP : DROP);
        if (filter->takes_stacks && group->verdict == KEEP && !group->detached)
            vec_push(&filter->kept_calls,
                     (struct kept_call){call->thread->tid, group->begin_ns, call->end_ns});
        if (!group->detached)
            map_remove(&filter->stacks, group->stack_key[0], group->stack_key[1]);
        filter->unwound_kept |= call->outcome == CALL_UNWOUND && group->verdict == KEEP;
    }
    if (call->outcome == CALL_ENDED)
        touch(filter, group);
    release(filter, group);
}

/* Returns whether the event is one of which only the latest matters, and so waits for a tick. */
static bool hold_for_tick(struct slow_filter *filter, const struct event *event)
{
    if (event->type == EVENT_OVERHEAD) {
        filter->overhead = *event;
    } else if (event->type == EVENT_STACK_TICK) {
        filter->stack_tick = *event;
    } else if (event->type == EVENT_THREAD_LIST) {
        free(filter->thread_list);
        filter->thread_list = event_copy(event, 0);
    } else {
        return false;
    }
    return true;
}

static void pass_on_held(struct slow_filter *filter)
{
    if (filter->overhead.type)
        event_put(&filter->next, &filter->overhead);
    if (filter->thread_list)
        event_put(&filter->next, filter->thread_list);
    if (filter->stack_tick.type)
        event_put(&filter->next, &filter->stack_tick);
    free(filter->thread_list);
    filter->thread_list = NULL;
    filter->overhead = filter->stack_tick = (struct event){0};
}

/* For days of nothing, ten ticks a second would be all that the file holds. */
static void pass_on(struct slow_filter *filter, const struct event *event)
{
    if (hold_for_tick(filter, event))
        return;
    if (event->type == EVENT_TICK) {
        if (filter->busy)
            filter->busy_until_ns = event->time_ns + NS_PER_S;
        filter->busy = false;
        if (event->time_ns > filter->busy_until_ns &&
            event->time_ns < filter->passed_tick_ns + filter->options.idle_tick_ns)
            return;
        filter->passed_tick_ns = event->time_ns;
    } else if (event->type != EVENT_FRAME && event->type != EVENT_STACK) {
        filter->busy = true;
    }
    if (event->type == EVENT_TICK || event->type == EVENT_STOP)
        pass_on_held(filter);
    event_put(&filter->next, event);
}

static void enqueue(struct slow_filter *filter, struct queue *queue, const struct event *event,
                    struct group *group)
{
    bool flat = event->type == EVENT_PROBE && !event->probe.name && !event->probe.arg_count &&
                !event->probe.counters;
    size_t size = sizeof(struct entry) +
                  (flat ? sizeof *event : event_copy_to(NULL, event, filter->counter_count));

    /* Entries point into themselves, so a queue that grows copies them one by one. */
    if (queue->count + size > queue->capacity) {
        struct queue grown = {.capacity = 2 * (queue->count + size)};

        grown.items = mem_alloc(grown.capacity, 1);
        for (size_t at = 0; at < queue->count; at += ((struct entry *)(queue->items + at))->size) {
            struct entry *old = (struct entry *)(queue->items + at),
                         *moved = (void *)(grown.items + at);

            *moved = *old;
            event_copy_to(moved + 1, (struct event *)(old + 1), filter->counter_count);
        }
        grown.count = queue->count;
        free(queue->items);
        *queue = grown;
    }

    struct entry *entry = (struct entry *)(queue->items + queue->count);
    *entry = (struct entry){group, size};
    if (flat)
        *(struct event *)(entry + 1) = *event;
    else
        event_copy_to(entry + 1, event, filter->counter_count);
    queue->count += size;
}

/* Passes on the kept events up to the first that must wait, and discards the dropped. `forced` is
 * given to every group that is still undecided. */
static void sweep(struct slow_filter *filter, enum group_verdict forced)
{
    struct queue swept = filter->queue, *rest = &filter->spare_queue;

    for (size_t at = 0; at < swept.count; at += ((struct entry *)(swept.items + at))->size) {
        struct entry *entry = (struct entry *)(swept.items + at);
        const struct event *event = (struct event *)(entry + 1);
        enum group_verdict verdict = judge(filter, entry->group);

        if (verdict == UNDECIDED && forced != UNDECIDED) {
            for (struct group *group = entry->group; group; group = group->outer)
                decide(filter, group, forced);
            verdict = forced;
        }
        if (verdict == UNDECIDED || (verdict == KEEP && rest->count)) {
            enqueue(filter, rest, event, entry->group);
            continue;
        }
        if (verdict == KEEP)
            pass_on(filter, event);
        release(filter, entry->group);
    }
    filter->queue = *rest;
    *rest = (struct queue){swept.items, 0, swept.capacity};
    filter->sweep_at = 2 * filter->queue.count + SWEEP_BYTES;
}

static void make_room(struct slow_filter *filter)
{
    sweep(filter, UNDECIDED);
    if (filter->queue.count < filter->options.max_bytes / 2)
        return;
    sweep(filter, KEEP);
    if (!filter->warned)
        pass_on(filter,
                &(struct event){.type = EVENT_WARNING,
                                .code = DIAG_SLOW_FILTER_FULL,
                                .text = "too much happened inside some calls to hold until "
                                        "they proved slow, so they were kept whatever they "
                                        "took; lower --slower-than, or trace fewer scopes"});
    filter->warned = true;
}

static void put_inside(struct slow_filter *filter, const struct event *event)
{
    struct group *group = filter->touched ? filter->touched : open_group(filter, event);

    /* Without its begin, which was in another group, it would be an unmatched end. */
    if (filter->revived && !filter->touched && group && filter->revived_begin_ns < group->begin_ns)
        return;
    if (group || filter->unwound_kept)
        enqueue(filter, &filter->queue, event, hold(group));
}

/* A sample comes late: its call may be open still, or over. */
static void put_sample(struct slow_filter *filter, const struct event *event)
{
    const struct thread_sample *sample = event->sample;
    struct group *group = map_get(&filter->stacks, sample->tid, 0);

    if (group && group->begin_ns <= sample->end_ns) {
        enqueue(filter, &filter->queue, event, hold(group));
        return;
    }
    vec_each (call, &filter->kept_calls) {
        if (call->tid == sample->tid && call->begin_ns <= sample->end_ns &&
            sample->end_ns <= call->end_ns) {
            enqueue(filter, &filter->queue, event, NULL);
            return;
        }
    }
}

static void forget_calls_before(struct slow_filter *filter, uint64_t time_ns)
{
    size_t kept = 0;

    vec_each (call, &filter->kept_calls)
        if (call->end_ns >= time_ns)
            filter->kept_calls.items[kept++] = *call;
    filter->kept_calls.count = kept;
    filter->takes_stacks = true;
}

static void announce(struct slow_filter *filter)
{
    AUTO_FREE char *text = mem_printf("only outermost calls slower than %s were recorded",
                                      text_duration((double)filter->options.threshold_ns).text);

    pass_on(filter, &(struct event){.type = EVENT_NOTICE, .text = text});
}

static void put(void *context, const struct event *event)
{
    struct slow_filter *filter = context;

    if (event->type == EVENT_PROBE || event->type == EVENT_OFF_CPU || event->type == EVENT_SAMPLE ||
        event->type == EVENT_STACK_TAKEN) {
        put_inside(filter, event);
    } else if (event->type == EVENT_STACK_SAMPLE) {
        put_sample(filter, event);
    } else if (event->type == EVENT_START) {
        filter->counter_count = event->run->counter_count;
        pass_on(filter, event);
        announce(filter);
    } else if (event->type == EVENT_SCOPE) {
        pass_on(filter, event);
    } else {
        enqueue(filter, &filter->queue, event, NULL);
    }
    touch(filter, NULL);
    filter->unwound_kept = filter->revived = false;

    if (event->type == EVENT_THREAD) {
        map_put(&filter->pids, event->tid, 0, (void *)((uintptr_t)event->thread.pid + 1));
    } else if (event->type == EVENT_THREAD_END) {
        map_remove(&filter->pids, event->tid, 0);
    } else if (event->type == EVENT_STACK_TICK) {
        forget_calls_before(filter, event->time_ns);
    } else if (event->type == EVENT_TICK || event->type == EVENT_STOP) {
        filter->tick_ns = event->time_ns;
        sweep(filter, event->type == EVENT_STOP ? DROP : UNDECIDED);
    }
    if (filter->queue.count >= filter->sweep_at || filter->queue.count >= filter->options.max_bytes)
        make_room(filter);
}

struct slow_filter *slow_filter_new(struct slow_options options, struct event_sink next)
{
    struct slow_filter *filter = mem_alloc(1, sizeof *filter);

    filter->options = options;
    filter->next = next;
    filter->sweep_at = SWEEP_BYTES;
    filter->tracker = tracker_new((struct tracker_client){filter, on_begin, on_end, put});
    return filter;
}

void slow_filter_free(struct slow_filter *filter)
{
    if (!filter)
        return;
    tracker_free(filter->tracker);
    for (struct group *group = filter->made, *next; group; group = next) {
        next = group->next_made;
        free(group);
    }
    vec_free(&filter->queue);
    vec_free(&filter->spare_queue);
    map_free(&filter->stacks);
    map_free(&filter->pids);
    vec_free(&filter->kept_calls);
    free(filter->thread_list);
    free(filter);
}

struct event_sink slow_filter_sink(struct slow_filter *filter)
{
    return tracker_sink(filter->tracker);
}

struct slow_counts slow_filter_counts(const struct slow_filter *filter)
{
    return filter->counts;
}
