#include "recording/filter/replay_filter.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/vec.h"
#include "stream/stack_marks.h"

#include <fnmatch.h>
#include <string.h>

/* Observers' tokens are even. A call that is not seen has its parent's, plus this. */
#define UNSEEN 1U

/* A wait that is under way at the end of the range is reported within this long after it. */
#define STACKS_LATE_NS (3 * NS_PER_S / 2)

enum choice {
    NOT_JUDGED,
    CHOSEN,
    LEFT_OUT,
};

struct replay_filter {
    const struct replay_selection *filter;
    struct pair_observer inner;
    struct pairer *pairer;
    struct event_sink paired, remarks;
    bool filters, any_seen;
    VEC(uint8_t) labels; /* enum choice, by id; the capacity is the count */
    struct map threads;  /* tid to enum choice */

    struct replay_place place;
    uint64_t from_ns, to_ns, tick_ns; /* on the shifted clock */
    bool done, loss_held;
    uint64_t held_lost;
    bool takes_stacks;
    struct stack_marks marks; /* to tell which samples are inside chosen scopes */
};

/* A name such as "operator[]" is no glob that matches itself. */
static bool matches(const struct globs *globs, const char *text)
{
    for (size_t i = 0; text && i < globs->count; i++)
        if (!strcmp(globs->items[i], text) || !fnmatch(globs->items[i], text, 0))
            return true;
    return !globs->count;
}

static bool is_chosen_name(const struct replay_selection *filter, const char *name,
                           const char *category)
{
    AUTO_FREE char *full = category && name ? mem_printf("%s:%s", category, name) : NULL;

    return matches(&filter->categories, category) &&
           (matches(&filter->scopes, name) || matches(&filter->scopes, full));
}

static bool is_chosen_label(struct replay_filter *replay, const struct label *label)
{
    vec_reserve(&replay->labels, (size_t)label->id + 1);

    uint8_t *choice = &replay->labels.items[label->id];
    if (*choice == NOT_JUDGED)
        *choice = is_chosen_name(replay->filter, label->name, label->category) ? CHOSEN : LEFT_OUT;
    return *choice == CHOSEN;
}

static bool matches_id(const struct globs *globs, uint32_t id)
{
    AUTO_FREE char *shown = mem_printf("%u", id), *own = mem_printf("%u", id % REPLAY_ID_STEP);

    return matches(globs, shown) || matches(globs, own);
}

static bool matches_thread(const struct replay_filter *replay, const char *name, uint32_t tid)
{
    const struct globs *globs = &replay->filter->threads;
    const char *slash = replay->place.host ? strchr(name, '/') : NULL;

    return matches(globs, name) || (slash && matches(globs, slash + 1)) || matches_id(globs, tid);
}

static bool is_chosen_thread(struct replay_filter *replay, const struct thread_info *thread)
{
    const struct globs *globs = &replay->filter->threads;

    if (!globs->count)
        return true;

    uintptr_t choice = (uintptr_t)map_get(&replay->threads, thread->tid, 0);
    if (choice == NOT_JUDGED) {
        choice = matches_thread(replay, thread->name, thread->tid) ? CHOSEN : LEFT_OUT;
        map_put(&replay->threads, thread->tid, 0, (void *)choice);
    }
    return choice == CHOSEN;
}

static bool is_seen(struct replay_filter *replay, const struct call *call)
{
    bool seen = !replay->filters ||
                (call->begin_ns >= replay->from_ns && is_chosen_label(replay, call->label) &&
                 is_chosen_thread(replay, call->thread));

    replay->any_seen |= seen;
    return seen;
}

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    struct replay_filter *replay = context;

    if (!is_seen(replay, call))
        return parent_token | UNSEEN;
    return replay->inner.begin(replay->inner.context, call, parent_token & ~(uintptr_t)UNSEEN);
}

static void on_end(void *context, const struct call *call)
{
    struct replay_filter *replay = context;

    if (call->outcome == CALL_UNMATCHED ? is_seen(replay, call) : !(call->token & UNSEEN))
        replay->inner.end(replay->inner.context, call);
}

/* Only without filters. */
static void on_nested(void *context, const struct nested_calls *calls)
{
    struct replay_filter *replay = context;

    replay->any_seen = true;
    replay->inner.nested(replay->inner.context, calls);
}

static void on_point(void *context, const struct call *call)
{
    struct replay_filter *replay = context;

    if (is_seen(replay, call))
        replay->inner.point(replay->inner.context, call);
}

static void on_sample(void *context, const struct label *label, const struct thread_info *thread,
                      const char *function)
{
    struct replay_filter *replay = context;
    const struct replay_selection *filter = replay->filter;
    bool chosen =
        label ? is_chosen_label(replay, label) : !filter->scopes.count && !filter->categories.count;

    if (chosen && is_chosen_thread(replay, thread) && replay->inner.sample)
        replay->inner.sample(replay->inner.context, label, thread, function);
}

static void tell(struct replay_filter *replay, const struct event *event,
                 const struct thread_info *thread)
{
    if (event->type == EVENT_WARNING || event->type == EVENT_NOTICE || event->type == EVENT_LOSS)
        event_put(&replay->remarks, event);
    replay->inner.other(replay->inner.context, event, thread);
}

/* A loss has no time, so one from before the range is known to be so only at the next tick. */
static void settle_loss(struct replay_filter *replay, uint64_t tick_ns)
{
    if (replay->loss_held && tick_ns > replay->from_ns)
        tell(replay, &(struct event){.type = EVENT_LOSS, .lost = replay->held_lost}, NULL);
    replay->loss_held = false;
    replay->held_lost = 0;
    replay->tick_ns = tick_ns;
}

/* With --scope or --category, a sample is seen if any call around it is. */
static void on_stack(struct replay_filter *replay, const struct event *event,
                     const struct thread_info *thread)
{
    const struct replay_selection *filter = replay->filter;
    struct thread_info seen = thread ? *thread : (struct thread_info){0};

    seen.token &= ~(uintptr_t)UNSEEN;
    stack_marks_put(&replay->marks, event, seen.token);
    if (event->type == EVENT_STACK_SAMPLE) {
        if ((filter->scopes.count || filter->categories.count) &&
            !stack_marks_find(&replay->marks, event->sample, seen.token))
            return;
        replay->any_seen = true;
    }
    replay->inner.other(replay->inner.context, event, thread ? &seen : NULL);
}

static void on_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct replay_filter *replay = context;

    if (event_is_of_stacks(event)) {
        on_stack(replay, event, thread);
        return;
    }
    stack_marks_put(&replay->marks, event, 0);
    if (event->type == EVENT_SCOPE &&
        !is_chosen_name(replay->filter, event->info->name, event->info->category))
        return;
    if (event->type == EVENT_THREAD || event->type == EVENT_THREAD_END)
        map_remove(&replay->threads, event->tid, 0);
    if (event->type == EVENT_OFF_CPU && !is_chosen_thread(replay, thread))
        return;
    if (event->type == EVENT_TICK || event->type == EVENT_STOP)
        settle_loss(replay, event->time_ns);
    if (event->type == EVENT_LOSS && replay->tick_ns < replay->from_ns) {
        replay->loss_held = true;
        replay->held_lost += event->lost;
        return;
    }
    tell(replay, event, thread);
}

static void put_start(struct replay_filter *replay, struct event *event)
{
    const struct replay_selection *filter = replay->filter;
    struct run_info run = *event->run;
    struct event start = *event;

    replay->from_ns = filter->from_ns ? event->time_ns + filter->from_ns : 0;
    replay->to_ns = filter->to_ns ? event->time_ns + filter->to_ns : UINT64_MAX;
    start.time_ns += filter->from_ns;
    run.epoch_ns += filter->from_ns;
    start.run = &run;
    event_put(&replay->paired, &start);
}

static void put_thread(struct replay_filter *replay, struct event event)
{
    const char *host = replay->place.host;
    const char *own = event.thread.name, *own_process = event.thread.process_name;
    AUTO_FREE char *name = host ? mem_printf("%s/%s", host, own ? own : "") : NULL;
    AUTO_FREE char *process =
        host ? mem_printf("%s/%s", host, own_process ? own_process : "") : NULL;

    event.thread.pid += replay->place.index * REPLAY_ID_STEP;
    if (host) {
        event.thread.name = name;
        event.thread.process_name = process;
    }
    event_put(&replay->paired, &event);
}

/* The caller frees it. */
static char *name_in_place(const struct replay_filter *replay, const char *name)
{
    const char *host = replay->place.host;

    return mem_printf("%s%s%s", host ? host : "", host ? "/" : "", name ? name : "");
}

static void put_stack_sample(struct replay_filter *replay, struct event event)
{
    struct thread_sample sample = *event.sample;
    AUTO_FREE char *name = name_in_place(replay, sample.thread_name);
    uint64_t end_ns = sample.end_ns + replay->place.shift_ns;
    uint64_t after_ns = end_ns - min_u64(end_ns, replay->to_ns);

    sample.pid += replay->place.index * REPLAY_ID_STEP;
    sample.tid += replay->place.index * REPLAY_ID_STEP;
    sample.thread_name = name;
    sample.end_ns = end_ns - after_ns;
    if (end_ns < replay->from_ns || (after_ns && after_ns >= sample.length_ns) ||
        !matches_thread(replay, name, sample.tid))
        return;
    sample.length_ns -= after_ns;
    sample.weight_ns -= min_u64(sample.weight_ns, after_ns);
    event.sample = &sample;
    event_put(&replay->paired, &event);
}

static void put_thread_list(struct replay_filter *replay, struct event event)
{
    VEC(struct thread_report) chosen = {0};
    uint32_t step = replay->place.index * REPLAY_ID_STEP;

    for (uint32_t i = 0; i < event.threads.count; i++) {
        struct thread_report thread = event.threads.items[i];
        char *name = name_in_place(replay, thread.name);

        thread.name = name;
        thread.pid += step;
        thread.tid += step;
        thread.held_by += thread.held_by ? step : 0;
        if (matches_thread(replay, name, thread.tid))
            vec_push(&chosen, thread);
        else
            free(name);
    }
    event.threads.items = chosen.items;
    event.threads.count = (uint32_t)chosen.count;
    event_put(&replay->paired, &event);
    vec_each (thread, &chosen)
        free((void *)thread->name);
    vec_free(&chosen);
}

static void put(void *context, const struct event *original)
{
    struct replay_filter *replay = context;
    struct event event = *original;

    if (replay->done)
        return;
    if (event.tid)
        event.tid += replay->place.index * REPLAY_ID_STEP;
    if (event.time_ns || event.type == EVENT_START)
        event.time_ns += replay->place.shift_ns;

    bool late = event.time_ns >= replay->to_ns, early = event.time_ns < replay->from_ns;
    switch (event.type) {
    case EVENT_START:
        put_start(replay, &event);
        return;
    case EVENT_THREAD:
        put_thread(replay, event);
        return;
    case EVENT_STACK_SAMPLE:
        put_stack_sample(replay, event);
        return;
    case EVENT_THREAD_LIST:
        if (!late)
            put_thread_list(replay, event);
        return;
    case EVENT_STACK_LOSS:
        if (replay->tick_ns < replay->from_ns)
            return;
        break;
    case EVENT_STACK_TICK:
        replay->takes_stacks = true;
        if (late && event.time_ns - replay->to_ns < STACKS_LATE_NS)
            return;
        if (late)
            event = (struct event){.type = EVENT_STOP, .time_ns = replay->to_ns};
        replay->done = late;
        break;
    case EVENT_TICK:
    case EVENT_STOP:
        if (late && replay->takes_stacks && event.type == EVENT_TICK)
            return;
        if (late)
            event = (struct event){.type = EVENT_STOP, .time_ns = replay->to_ns};
        replay->done = event.type == EVENT_STOP;
        break;
    case EVENT_PROBE:
    case EVENT_OFF_CPU:
    case EVENT_THREAD_END:
    case EVENT_STACK_TAKEN:
    case EVENT_SAMPLE:
        if (late || (early && event.type == EVENT_SAMPLE))
            return;
        break;
    default:
        break;
    }
    event_put(&replay->paired, &event);
}

bool filters_on_replay(const struct replay_selection *filter)
{
    return filter->scopes.count || filter->categories.count || filter->threads.count ||
           filter->from_ns || filter->to_ns;
}

struct replay_filter *replay_filter_new(const struct replay_selection *filter,
                                        struct pair_observer observer, struct event_sink remarks)
{
    struct replay_filter *replay = mem_alloc(1, sizeof *replay);
    struct pair_observer own = {.context = replay,
                                .begin = on_begin,
                                .end = on_end,
                                .point = on_point,
                                .sample = on_sample,
                                .other = on_other};

    replay->filter = filter;
    replay->inner = observer;
    replay->remarks = remarks;
    replay->filters = filters_on_replay(filter);
    own.nested = observer.nested && !replay->filters ? on_nested : NULL;
    replay->pairer = pair_new(own);
    replay->paired = pair_sink(replay->pairer);
    return replay;
}

void replay_filter_free(struct replay_filter *replay)
{
    if (!replay)
        return;
    pair_free(replay->pairer);
    vec_free(&replay->labels);
    map_free(&replay->threads);
    stack_marks_free(&replay->marks);
    free(replay);
}

struct event_sink replay_filter_sink(struct replay_filter *replay, struct replay_place place)
{
    replay->place = place;
    replay->done = replay->takes_stacks = false;
    replay->tick_ns = 0;
    if (!replay->filters && !place.index && !place.host && !place.shift_ns)
        return replay->paired;
    return (struct event_sink){.put = put, .context = replay};
}

bool replay_filter_is_done(const struct replay_filter *replay)
{
    return replay->done;
}

bool replay_filter_is_empty(const struct replay_filter *replay)
{
    return !replay->any_seen;
}
