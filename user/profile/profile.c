#include "base/text.h"
#include "profile/profile_state.h"
#include "profile/stacks/builder.h"
#include "profile/stacks/describe.h"
#include "profile/stacks/ranking.h"

#include <string.h>

/* Its index in the profile, or EVENT_MAX_COUNTERS if there is no room. */
static uint32_t place_counter(struct profile_state *state, const struct counter_info *counter)
{
    struct run_info *run = &state->profile.run;
    const char *name = rows_text(state, counter->name ? counter->name : "", true);
    uint32_t index = 0;

    /* A name may come twice in one stream. */
    while (index < run->counter_count &&
           (run->counters[index].name != name || (state->counters_placed & (1U << index))))
        index++;
    if (index == EVENT_MAX_COUNTERS) {
        warnings_add(state, DIAG_TOO_MANY_COUNTERS,
                     "the recordings have too many different counters, so some are left out");
        return index;
    }
    if (index == run->counter_count)
        run->counters[run->counter_count++] =
            (struct counter_info){name, rows_text(state, counter->missing, true)};
    if (!counter->missing) {
        run->counters[index].missing = NULL;
        state->counters_lacking &= ~(1U << index);
    }
    state->counters_placed |= 1U << index;
    return index;
}

static void start(struct profile_state *state, const struct event *event)
{
    struct profile *profile = &state->profile;
    const struct run_info *run = event->run;

    if (!state->started) {
        profile->run.host = rows_text(state, run->host, true);
        profile->run.kernel = rows_text(state, run->kernel, true);
        profile->run.command_line = rows_text(state, run->command_line, true);
        profile->run.target = rows_text(state, run->target, true);
        profile->run.epoch_ns = run->epoch_ns;
        profile->start_ns = event->time_ns;
    }
    if (!profile->run.sample_hz)
        profile->run.sample_hz = run->sample_hz;
    state->costs_lacking |= state->started && !state->costs_seen;
    state->started = true;
    state->costs_seen = profile->costs_known = false;
    state->earlier_ns = profile->duration_ns;
    state->since_ns = state->now_ns = event->time_ns;
    state->epoch_offset_ns = run->epoch_ns - event->time_ns;

    state->counters_placed = 0;
    state->counters_lacking = UINT32_MAX;
    state->stream_counter_count = (uint32_t)min_u64(run->counter_count, EVENT_MAX_COUNTERS);
    for (uint32_t i = 0; i < state->stream_counter_count; i++)
        state->counter_index[i] = place_counter(state, &run->counters[i]);
}

static void advance(struct profile_state *state, uint64_t time_ns)
{
    state->now_ns = max_u64(state->now_ns, time_ns);
    state->profile.duration_ns = state->earlier_ns + state->now_ns - state->since_ns;
}

static void check_counters(struct profile_state *state)
{
    const struct profile *profile = &state->profile;

    for (uint32_t i = 0; i < profile->run.counter_count; i++) {
        bool enabled = false, ran = false;

        vec_each (row, &profile->rows) {
            const struct counter_reading *sums = (*row)->total.counters;

            enabled |= sums && sums[i].enabled_ns > 0;
            ran |= sums && sums[i].running_ns > 0;
        }
        if (!enabled || ran)
            continue;
        AUTO_FREE char *text = mem_printf("the counter %s never ran inside a scope, so it is "
                                          "unknown; ask for fewer events, or trace for longer",
                                          profile->run.counters[i].name);
        warnings_add(state, DIAG_COUNTER_NEVER_RAN, text);
    }
}

static void skip(struct profile_state *state, const struct event *event)
{
    if (state->profile.skipped.count == PROFILE_MAX_SKIPPED) {
        warnings_add(state, DIAG_TOO_MANY_SKIPPED,
                     "the list of what was skipped is too long, and is cut short");
        return;
    }
    struct skipped skipped = {rows_text(state, event->skipped.name, true),
                              rows_text(state, event->skipped.reason, true), event->code};
    if (map_get(&state->skips, (uintptr_t)skipped.name, (uintptr_t)skipped.reason))
        return;
    map_put(&state->skips, (uintptr_t)skipped.name, (uintptr_t)skipped.reason, state);
    vec_push(&state->profile.skipped, skipped);
}

/* One that has a symbol, and so can be probed. */
static const char *running_function(const struct call_stack *stack)
{
    uint32_t depth = stack_is_probe_cost(stack) ? 0 : stack_user_depth(stack);

    while (depth && stack->frames[depth - 1]->inlined)
        depth--;
    return depth ? stack->frames[depth - 1]->function : ranking_function_of(stack);
}

static void feed_stacks(struct profile_state *state, const struct event *event,
                        const struct thread_info *thread)
{
    struct profile *profile = &state->profile;

    if (!profile->stacks && event_is_of_stacks(event))
        profile->stacks = stack_profile_new(profile, state->split, state->since_ns);
    if (!profile->stacks)
        return;

    bool was_cut = profile->stacks->cut;
    const struct stack_sum *sum = stack_profile_put(
        profile->stacks, event, thread ? (const struct node *)thread->token : NULL);
    if (sum && sum->state == THREAD_CPU)
        calls_count_hot(state, sum->scope ? (struct row *)sum->scope->row : NULL,
                        running_function(sum->stack));
    if (event->type == EVENT_STOP && profile->stacks->lost_samples) {
        AUTO_FREE char *text =
            mem_printf("%s stacks were lost, so sampled times are too low; lower --sample",
                       text_count(profile->stacks->lost_samples).text);

        warnings_add(state, DIAG_STACKS_LOST, text);
    }
    if (profile->stacks->cut && !was_cut)
        warnings_add(
            state, DIAG_TOO_MANY_STACKS,
            "there were too many different stacks, so the time of later ones is under " PAIR_OTHER
            "; trace for less time, or lower --sample");
}

static void put_other(void *context, const struct event *event, const struct thread_info *thread)
{
    struct profile_state *state = context;

    coverage_put(&state->coverage, event);
    feed_stacks(state, event, thread);
    switch (event->type) {
    case EVENT_START:
        start(state, event);
        break;
    case EVENT_TICK:
        lanes_merge(state);
        advance(state, event->time_ns);
        break;
    case EVENT_STOP:
        lanes_merge(state);
        advance(state, event->time_ns);
        check_counters(state);
        break;
    case EVENT_SCOPE:
        rows_announce(state, event->info);
        state->profile.has_results |= event->info->result_count > 0;
        coverage_describe(&state->coverage, event->scope, rows_text(state, event->info->name, true),
                          rows_text(state, event->info->category, true));
        break;
    case EVENT_THREAD:
        if (thread)
            rows_rename(state, thread);
        break;
    case EVENT_LOSS:
        warnings_note_loss(state, event);
        break;
    case EVENT_COSTS:
        state->costs_seen = true;
        state->profile.costs_known = !state->costs_lacking;
        break;
    case EVENT_OVERHEAD:
        state->profile.overhead = event->overhead.target_ns ? (double)event->overhead.probe_ns /
                                                                  (double)event->overhead.target_ns
                                                            : 0;
        break;
    case EVENT_SKIPPED:
        skip(state, event);
        break;
    case EVENT_WARNING:
        warnings_add(state, event->code, event->text);
        break;
    default:
        break;
    }
}

struct profile *profile_new(enum profile_split split)
{
    struct profile_state *state = mem_alloc(1, sizeof *state);

    state->split = split;
    state->other_row.row.name = PAIR_OTHER;
    state->other_row.row.label_id = UINT32_MAX;
    state->profile.overhead = -1;
    state->profile.root = mem_alloc(1, sizeof *state->profile.root);
    return &state->profile;
}

struct pair_observer profile_observer(struct profile *profile)
{
    return (struct pair_observer){.context = profile,
                                  .begin = calls_begin,
                                  .end = calls_end,
                                  .nested = calls_nested,
                                  .point = calls_point,
                                  .sample = calls_sample,
                                  .other = put_other};
}

void profile_settle(struct profile *profile)
{
    lanes_merge((struct profile_state *)profile);
}

static void reset_row(struct row *row)
{
    sums_clear(&row->sums);
    row->open = row->unwound_revived = row->untimed_revived = row->counters_lacking = 0;
    row->cpu_unknown = row->counters_unknown = false;
    calls_clear_slowest(row);
    row->hot.count = 0;
}

void profile_reset(struct profile *profile)
{
    struct profile_state *state = (struct profile_state *)profile;

    vec_each (row, &profile->rows)
        reset_row(*row);
    reset_row(&state->other_row.row);
    lanes_free(state);
    map_each (entry, &state->nodes)
        sums_clear(&((struct node *)entry->value)->sums);
    map_each (entry, &state->subjects) {
        struct point_state *point = ((struct subject *)entry->value)->point;

        if (point) {
            point->point.count = 0;
            point->point.min = point->point.max = point->point.last = (struct arg){0};
        }
    }
    if (profile->stacks)
        stack_profile_reset(profile->stacks, state->now_ns, UINT64_MAX);
    warnings_forget_loss(state);
    coverage_reset(&state->coverage);
    map_free(&state->hot);
    profile->hot.count = profile->open_call_count = 0;
    profile->events = profile->lost_events = profile->duration_ns = state->earlier_ns = 0;
    state->since_ns = state->now_ns;
}

static void empty_node(struct node *node)
{
    sums_free(&node->sums);
    vec_free(&node->children);
    free(node->index.slots);
}

void profile_free(struct profile *profile)
{
    struct profile_state *state = (struct profile_state *)profile;

    if (!profile)
        return;
    vec_each (row, &profile->rows) {
        calls_clear_slowest(*row);
        sums_free(&(*row)->sums);
        vec_free(&(*row)->hot);
        free(*row);
    }
    map_each (entry, &state->nodes)
        empty_node(entry->value);
    map_each (entry, &state->subjects)
        free(((struct subject *)entry->value)->point);
    lanes_free(state);
    stack_profile_free(profile->stacks);
    empty_node(profile->root);
    free(profile->root);
    vec_free(&profile->rows);
    vec_free(&profile->instants);
    vec_free(&profile->values);
    vec_free(&profile->hot);
    vec_free(&profile->skipped);
    vec_free(&profile->warnings);
    vec_free(&profile->warning_codes);
    coverage_free(&state->coverage);
    diagnostic_set_free(&state->warned);
    vec_free(&state->by_label);
    map_free_values(&state->texts);
    map_free_values(&state->subjects);
    map_free_values(&state->owners);
    map_free_values(&state->nodes);
    map_free(&state->split_rows);
    map_free(&state->hot);
    map_free(&state->skips);
    map_free(&state->categories);
    free(state);
}
