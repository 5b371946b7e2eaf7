#include "recording/filter/replay_filter.h"

#include "base/map.h"
#include "base/vec.h"

#include <fnmatch.h>
#include <string.h>

/* Observers' tokens are even. A call that is not seen has its parent's, plus this. */
#define UNSEEN 1U

enum choice {
    NOT_JUDGED,
    CHOSEN,
    LEFT_OUT,
};

struct excerpt {
    const struct excerpt_filter *filter;
    struct pair_observer inner;
    struct pairer *pairer;
    struct event_sink paired, remarks;
    bool filters, any_seen;
    VEC(uint8_t) labels; /* enum choice, by id; the capacity is the count */
    struct map threads;  /* tid to enum choice */

    struct excerpt_place place;
    uint64_t from_ns, to_ns, tick_ns; /* on the shifted clock */
    bool done, loss_held;
    uint64_t held_lost;
};

/* A name such as "operator[]" is no glob that matches itself. */
static bool matches(const struct globs *globs, const char *text)
{
    for (size_t i = 0; text && i < globs->count; i++)
        if (!strcmp(globs->items[i], text) || !fnmatch(globs->items[i], text, 0))
            return true;
    return !globs->count;
}

static bool is_chosen_name(const struct excerpt_filter *filter, const char *name,
                           const char *category)
{
    AUTO_FREE char *full = category && name ? mem_printf("%s:%s", category, name) : NULL;

    return matches(&filter->categories, category) &&
           (matches(&filter->scopes, name) || matches(&filter->scopes, full));
}

static bool is_chosen_label(struct excerpt *excerpt, const struct label *label)
{
    vec_reserve(&excerpt->labels, (size_t)label->id + 1);

    uint8_t *choice = &excerpt->labels.items[label->id];
    if (*choice == NOT_JUDGED)
        *choice = is_chosen_name(excerpt->filter, label->name, label->category) ? CHOSEN : LEFT_OUT;
    return *choice == CHOSEN;
}

static bool matches_id(const struct globs *globs, uint32_t id)
{
    AUTO_FREE char *shown = mem_printf("%u", id), *own = mem_printf("%u", id % EXCERPT_ID_STEP);

    return matches(globs, shown) || matches(globs, own);
}

static bool is_chosen_thread(struct excerpt *excerpt, const struct thread_info *thread)
{
    const struct globs *globs = &excerpt->filter->threads;

    if (!globs->count)
        return true;

    uintptr_t choice = (uintptr_t)map_get(&excerpt->threads, thread->tid, 0);
    if (choice == NOT_JUDGED) {
        const char *slash = excerpt->place.host ? strchr(thread->name, '/') : NULL;
        bool chosen = matches(globs, thread->name) || (slash && matches(globs, slash + 1)) ||
                      matches_id(globs, thread->tid);

        choice = chosen ? CHOSEN : LEFT_OUT;
        map_put(&excerpt->threads, thread->tid, 0, (void *)choice);
    }
    return choice == CHOSEN;
}

static bool is_seen(struct excerpt *excerpt, const struct call *call)
{
    bool seen = !excerpt->filters ||
                (call->begin_ns >= excerpt->from_ns && is_chosen_label(excerpt, call->label) &&
                 is_chosen_thread(excerpt, call->thread));

    excerpt->any_seen |= seen;
    return seen;
}

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    struct excerpt *excerpt = context;

    if (!is_seen(excerpt, call))
        return parent_token | UNSEEN;
    return excerpt->inner.begin(excerpt->inner.context, call, parent_token & ~(uintptr_t)UNSEEN);
}

static void on_end(void *context, const struct call *call)
{
    struct excerpt *excerpt = context;

    if (call->outcome == CALL_UNMATCHED ? is_seen(excerpt, call) : !(call->token & UNSEEN))
        excerpt->inner.end(excerpt->inner.context, call);
}

static void on_point(void *context, const struct call *call)
{
    struct excerpt *excerpt = context;

    if (is_seen(excerpt, call))
        excerpt->inner.point(excerpt->inner.context, call);
}

static void on_sample(void *context, const struct label *label, const struct thread_info *thread,
                      const char *function)
{
    struct excerpt *excerpt = context;
    const struct excerpt_filter *filter = excerpt->filter;
    bool chosen = label ? is_chosen_label(excerpt, label)
                        : !filter->scopes.count && !filter->categories.count;

    if (chosen && is_chosen_thread(excerpt, thread) && excerpt->inner.sample)
        excerpt->inner.sample(excerpt->inner.context, label, thread, function);
}

static void tell(struct excerpt *excerpt, const struct event *event,
                 const struct thread_info *thread)
{
    if (event->type == EVENT_WARNING || event->type == EVENT_NOTICE || event->type == EVENT_LOSS)
        event_put(&excerpt->remarks, event);
    excerpt->inner.other(excerpt->inner.context, event, thread);
}

/* A loss has no time, so one from before the range is known to be so only at the next tick. */
static void settle_loss(struct excerpt *excerpt, uint64_t tick_ns)
{
    if (excerpt->loss_held && tick_ns > excerpt->from_ns)
        tell(excerpt, &(struct event){.type = EVENT_LOSS, .lost = excerpt->held_lost}, NULL);
    excerpt->loss_held = false;
    excerpt->held_lost = 0;
    excerpt->tick_ns = tick_ns;
}

static void on_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct excerpt *excerpt = context;

    if (event->type == EVENT_SCOPE &&
        !is_chosen_name(excerpt->filter, event->info->name, event->info->category))
        return;
    if (event->type == EVENT_THREAD || event->type == EVENT_THREAD_END)
        map_remove(&excerpt->threads, event->tid, 0);
    if (event->type == EVENT_OFF_CPU && !is_chosen_thread(excerpt, thread))
        return;
    if (event->type == EVENT_TICK || event->type == EVENT_STOP)
        settle_loss(excerpt, event->time_ns);
    if (event->type == EVENT_LOSS && excerpt->tick_ns < excerpt->from_ns) {
        excerpt->loss_held = true;
        excerpt->held_lost += event->lost;
        return;
    }
    tell(excerpt, event, thread);
}

static void put_start(struct excerpt *excerpt, struct event *event)
{
    const struct excerpt_filter *filter = excerpt->filter;
    struct run_info run = *event->run;
    struct event start = *event;

    excerpt->from_ns = filter->from_ns ? event->time_ns + filter->from_ns : 0;
    excerpt->to_ns = filter->to_ns ? event->time_ns + filter->to_ns : UINT64_MAX;
    start.time_ns += filter->from_ns;
    run.epoch_ns += filter->from_ns;
    start.run = &run;
    event_put(&excerpt->paired, &start);
}

static void put_thread(struct excerpt *excerpt, struct event event)
{
    const char *host = excerpt->place.host;
    const char *own = event.thread.name, *own_process = event.thread.process_name;
    AUTO_FREE char *name = host ? mem_printf("%s/%s", host, own ? own : "") : NULL;
    AUTO_FREE char *process =
        host ? mem_printf("%s/%s", host, own_process ? own_process : "") : NULL;

    event.thread.pid += excerpt->place.index * EXCERPT_ID_STEP;
    if (host) {
        event.thread.name = name;
        event.thread.process_name = process;
    }
    event_put(&excerpt->paired, &event);
}

static void put(void *context, const struct event *original)
{
    struct excerpt *excerpt = context;
    struct event event = *original;

    if (excerpt->done)
        return;
    if (event.tid)
        event.tid += excerpt->place.index * EXCERPT_ID_STEP;
    if (event.time_ns || event.type == EVENT_START)
        event.time_ns += excerpt->place.shift_ns;

    bool late = event.time_ns >= excerpt->to_ns, early = event.time_ns < excerpt->from_ns;
    switch (event.type) {
    case EVENT_START:
        put_start(excerpt, &event);
        return;
    case EVENT_THREAD:
        put_thread(excerpt, event);
        return;
    case EVENT_TICK:
    case EVENT_STOP:
        if (late)
            event = (struct event){.type = EVENT_STOP, .time_ns = excerpt->to_ns};
        excerpt->done = event.type == EVENT_STOP;
        break;
    case EVENT_PROBE:
    case EVENT_OFF_CPU:
    case EVENT_THREAD_END:
    case EVENT_SAMPLE:
        if (late || (early && event.type == EVENT_SAMPLE))
            return;
        break;
    default:
        break;
    }
    event_put(&excerpt->paired, &event);
}

bool excerpt_filters(const struct excerpt_filter *filter)
{
    return filter->scopes.count || filter->categories.count || filter->threads.count ||
           filter->from_ns || filter->to_ns;
}

struct excerpt *excerpt_new(const struct excerpt_filter *filter, struct pair_observer observer,
                            struct event_sink remarks)
{
    struct excerpt *excerpt = mem_alloc(1, sizeof *excerpt);
    struct pair_observer own = {excerpt, on_begin, on_end, on_point, on_sample, on_other, NULL};

    excerpt->filter = filter;
    excerpt->inner = observer;
    excerpt->remarks = remarks;
    excerpt->filters = excerpt_filters(filter);
    excerpt->pairer = pair_new(own);
    excerpt->paired = pair_sink(excerpt->pairer);
    return excerpt;
}

void excerpt_free(struct excerpt *excerpt)
{
    if (!excerpt)
        return;
    pair_free(excerpt->pairer);
    vec_free(&excerpt->labels);
    map_free(&excerpt->threads);
    free(excerpt);
}

struct event_sink excerpt_sink(struct excerpt *excerpt, struct excerpt_place place)
{
    excerpt->place = place;
    excerpt->done = false;
    excerpt->tick_ns = 0;
    if (!excerpt->filters && !place.index && !place.host && !place.shift_ns)
        return excerpt->paired;
    return (struct event_sink){.put = put, .context = excerpt};
}

bool excerpt_is_done(const struct excerpt *excerpt)
{
    return excerpt->done;
}

bool excerpt_is_empty(const struct excerpt *excerpt)
{
    return !excerpt->any_seen;
}
