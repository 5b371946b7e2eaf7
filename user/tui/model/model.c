#include "tui/model/model_state.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>
#include <sys/param.h>

#define EPOCH_NS (10 * NS_PER_S)
#define FIRST_REPLAY_STEP_NS (100 * NS_PER_MS)

static void model_say(struct model *model, enum message_kind kind, const char *raw)
{
    if (model->messages.count == MODEL_MAX_MESSAGES) {
        free(model->messages.items[0].text);
        memmove(model->messages.items, model->messages.items + 1,
                --model->messages.count * sizeof *model->messages.items);
    }
    vec_push(&model->messages,
             (struct message){kind, ++model->message_total, model->tick_ns, text_clean(raw)});
    model_state(model)->changed = true;
}

static void warn_once(struct model *model, enum diagnostic code, const char *raw)
{
    if (!diagnostic_set_add(&model_state(model)->warned, raw))
        return;
    /* Each figure that it bears on says so itself. */
    if (code == DIAG_PROBED_IN_SLICES)
        model_say(model, MESSAGE_NOTICE,
                  "hot scopes are probed part of the time (COVER); ~ is scaled up from that");
    else
        model_say(model, MESSAGE_WARNING, raw);
}

void model_note(struct model *model, const char *text)
{
    model_say(model, MESSAGE_NOTICE, text);
}

bool model_take_change(struct model *model)
{
    struct model_state *state = model_state(model);
    bool changed = state->changed;

    state->changed = false;
    return changed;
}

static void note_skipped(struct model *model, const struct event *event)
{
    AUTO_FREE char *text = mem_printf("%s: %s", event->skipped.name, event->skipped.reason);

    model_say(model, MESSAGE_SKIPPED, text);
}

static uintptr_t on_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    const struct model_state *state = context;

    return state->inner.begin(state->inner.context, call, parent_token);
}

static void on_end(void *context, const struct call *call)
{
    struct model *model = context;
    struct model_state *state = model_state(model);

    state->inner.end(state->inner.context, call);
    if (call->outcome == CALL_ENDED)
        sums_add_call(entries_pending(model, call->label, call->thread), call,
                      model->profile->run.counter_count);
}

static void on_nested(void *context, const struct nested_calls *calls)
{
    struct model *model = context;
    struct model_state *state = model_state(model);

    state->inner.nested(state->inner.context, calls);
    for (size_t i = 0; i < calls->count; i++)
        sums_add_nested(entries_pending(model, calls->items[i].label, calls->thread),
                        &calls->items[i]);
}

static void on_point(void *context, const struct call *call)
{
    const struct model_state *state = context;

    state->inner.point(state->inner.context, call);
}

static void on_sample(void *context, const struct label *label, const struct thread_info *thread,
                      const char *function)
{
    const struct model_state *state = context;

    state->inner.sample(state->inner.context, label, thread, function);
}

static void on_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct model *model = context;
    struct model_state *state = model_state(model);

    state->inner.other(state->inner.context, event, thread);
    if (event->type == EVENT_WARNING)
        warn_once(model, event->code, event->text);
}

static void follow_tick(struct model *model, uint64_t time_ns)
{
    model->tick_ns = MAX(model->tick_ns, time_ns);
    if (model->replay_step_ns && model->tick_ns - model->now_ns >= model->replay_step_ns)
        model_advance(model, model->tick_ns);
}

static void stop(struct model *model, const struct event *event)
{
    /* The stop closes every open call, so they are listed before it. */
    model_advance(model, model->tick_ns = MAX(model->tick_ns, event->time_ns));
    model->stopped = true;
    event_put(&model_state(model)->paired, event);
    /* The pairer may have held some calls back until now. */
    model_advance(model, model->now_ns);
}

static void put(void *context, const struct event *event)
{
    struct model *model = context;
    struct model_state *state = model_state(model);

    if (event->type == EVENT_STOP) {
        stop(model, event);
        return;
    }
    event_put(&state->paired, event);
    switch (event->type) {
    case EVENT_START:
        model->start_ns = model->now_ns = model->tick_ns = event->time_ns;
        break;
    case EVENT_TICK:
        follow_tick(model, event->time_ns);
        break;
    case EVENT_SCOPE:
        probes_attach(model, event);
        break;
    case EVENT_SCOPE_DETACHED:
        probes_detach(model, event->scope);
        break;
    case EVENT_SCOPE_PAUSED:
    case EVENT_SCOPE_RESUMED:
        probes_note_edge(model, event->scope, event->type == EVENT_SCOPE_PAUSED, event->time_ns);
        break;
    case EVENT_LOSS:
        model->lost_uncounted |= !event->lost;
        warn_once(model, DIAG_EVENTS_LOST, "events were lost, so counts are too low");
        break;
    case EVENT_OVERHEAD:
        state->metered_probe_ns += event->overhead.probe_ns;
        state->metered_target_ns += event->overhead.target_ns;
        break;
    case EVENT_SKIPPED:
        note_skipped(model, event);
        break;
    case EVENT_NOTICE:
        model_say(model, MESSAGE_NOTICE, event->text);
        break;
    default:
        break;
    }
}

struct event_sink model_sink(struct model *model)
{
    return (struct event_sink){put, model, .takes_hits = true};
}

struct model *model_new(bool replay)
{
    struct model_state *state = mem_alloc(1, sizeof *state);
    struct model *model = &state->model;

    /* Not split by thread: a server that forks for each client would soon use up the tree. */
    model->profile = profile_new(SPLIT_NONE);
    state->inner = profile_observer(model->profile);
    state->pairer = pair_new(
        (struct pair_observer){model, on_begin, on_end, on_point, on_sample, on_other, on_nested});
    state->paired = pair_sink(state->pairer);
    model->overhead = -1;
    model->replay_step_ns = replay ? FIRST_REPLAY_STEP_NS : 0;
    return model;
}

void model_free(struct model *model)
{
    struct model_state *state = model_state(model);

    if (!model)
        return;
    pair_free(state->pairer);
    open_clear(model);
    vec_free(&model->open);
    entries_free(model);
    tallies_free(model);
    vec_each (probe, &model->probes)
        free((*probe)->name);
    vec_free(&model->probes);
    sampling_clear(model);
    vec_free(&state->probe_of_scope);
    map_free_values(&state->probe_of_name);
    vec_each (message, &model->messages)
        free(message->text);
    vec_free(&model->messages);
    diagnostic_set_free(&state->warned);
    profile_free(model->profile);
    free(model);
}

/* Slices come in bursts, so their cost is judged over a longer time. */
static void advance_overhead(struct model *model, bool new_epoch)
{
    struct model_state *state = model_state(model);

    count_up(state->probe_ns, state->metered_probe_ns, new_epoch);
    count_up(state->target_ns, state->metered_target_ns, new_epoch);
    model->overhead =
        model->sliced && state->target_ns[WINDOW_RECENT]
            ? (double)state->probe_ns[WINDOW_RECENT] / (double)state->target_ns[WINDOW_RECENT]
            : model->profile->overhead;
}

void model_advance(struct model *model, uint64_t now_ns)
{
    const struct profile *profile = model->profile;

    profile_settle(model->profile);
    model->now_ns = MAX(model->now_ns, now_ns);
    uint64_t since_start_ns = model->now_ns - model->start_ns;
    uint64_t interval_ns = since_start_ns - model->window_ns[WINDOW_ALL];
    bool new_epoch = model->window_ns[WINDOW_EPOCH] + interval_ns >= EPOCH_NS;

    count_up(model->window_ns, since_start_ns, new_epoch);
    count_up(model->events, profile->events, new_epoch);
    count_up(model->lost, profile->lost_events, new_epoch);
    probes_advance(model, new_epoch);
    advance_overhead(model, new_epoch);
    entries_advance(model, new_epoch);
    tallies_advance(model, new_epoch);
    sampling_advance(model, new_epoch);
    if (!model->stopped)
        open_take(model);
    /* The profile's own limits. Its note on losses changes each time, and has its like above. */
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (profile->warning_codes.items[i] != DIAG_EVENTS_LOST)
            warn_once(model, profile->warning_codes.items[i], profile->warnings.items[i]);
}

void model_reset(struct model *model, uint64_t now_ns)
{
    profile_reset(model->profile);
    entries_reset(model);
    tallies_reset(model);
    probes_reset(model, now_ns);
    sampling_clear(model);
    model->start_ns = model->now_ns = now_ns;
    model->history_count = 0;
    model->lost_uncounted = false;
    for (int window = 0; window < WINDOW_COUNT; window++)
        model->window_ns[window] = model->traced_ns[window] = model->events[window] =
            model->lost[window] = 0;
}
