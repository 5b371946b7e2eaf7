#include "base/text.h"
#include "profile/profile_state.h"

#include <math.h>
#include <string.h>

static NEVER_INLINE uintptr_t begin_any(struct profile_state *state, const struct call *call,
                                        struct node *parent)
{
    struct row_state *row = rows_find(state, call->label, call->thread);

    /* A duration reported afterwards is one event, counted at its end. */
    state->profile.events += !call->detached || row->row.kind != SCOPE_MARKER;
    struct node *node = rows_find_node(state, parent, row);
    parent->recent_children[call->label->id % NODE_RECENT] = node;
    return (uintptr_t)node;
}

uintptr_t calls_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    struct profile_state *state = context;
    struct node *parent = parent_token ? (struct node *)parent_token : state->profile.root;
    struct node *node = parent->recent_children[call->label->id % NODE_RECENT];

    if (unlikely(!node || node->row->label_id != call->label->id || call->detached || state->split))
        return begin_any(state, call, parent);
    state->profile.events++;
    return (uintptr_t)node;
}

static void free_args(struct slow_call *slow)
{
    for (uint32_t i = 0; i < slow->arg_count; i++)
        if (slow->args[i].type == ARG_STRING)
            free((void *)slow->args[i].text);
}

void calls_clear_slowest(struct row *row)
{
    while (row->slowest_count)
        free_args(&row->slowest[--row->slowest_count]);
}

static NEVER_INLINE void keep_slow(struct profile_state *state, struct row *row,
                                   const struct call *call, uint64_t begin_ns, uint64_t duration_ns)
{
    static const char *const unnamed[SCOPE_MAX_ARGS] = {"arg0", "arg1", "arg2",
                                                        "arg3", "arg4", "arg5"};
    const struct scope_info *info = call->info ? call->info : call->label->info;

    if (row->slowest_count == PROFILE_SLOWEST)
        free_args(&row->slowest[--row->slowest_count]);
    struct slow_call *slow = &row->slowest[row->slowest_count++];
    for (; slow > row->slowest && slow[-1].duration_ns < duration_ns; slow--)
        slow[0] = slow[-1];

    *slow = (struct slow_call){.duration_ns = duration_ns,
                               .begin_ns = begin_ns,
                               .pid = call->thread->pid,
                               .tid = call->thread->tid,
                               .arg_count = call->arg_count};
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const char *name = i < info->arg_count ? info->arg_names[i] : NULL;

        slow->arg_names[i] = name ? rows_text(state, name, true) : unnamed[i];
        slow->args[i] = call->args[i];
        if (call->args[i].type == ARG_STRING)
            slow->args[i].text = text_clean(call->args[i].text ? call->args[i].text : "");
    }
}

static NEVER_INLINE void keep_open(struct profile *profile, const struct row *row,
                                   const struct call *call)
{
    uint64_t age_ns = call->end_ns - call->begin_ns;

    if (profile->open_call_count < PROFILE_OPEN_CALLS)
        profile->open_call_count++;
    else if (profile->open_calls[PROFILE_OPEN_CALLS - 1].age_ns >= age_ns)
        return;
    struct open_call *open = &profile->open_calls[profile->open_call_count - 1];
    for (; open > profile->open_calls && open[-1].age_ns <= age_ns; open--)
        open[0] = open[-1];
    *open = (struct open_call){row, age_ns, call->thread->pid, call->thread->tid};
}

static inline void add_times(struct measures *to, const struct measures *from)
{
    words_add(words_of(to), const_words_of(from), WORD_COUNTERS);
}

static void add_counters(const struct profile_state *state, struct measures *to,
                         const struct measures *from)
{
    for (uint32_t i = 0; i < state->stream_counter_count; i++) {
        if (state->counter_index[i] == EVENT_MAX_COUNTERS)
            continue;
        struct counter_reading *sum = &to->counters[state->counter_index[i]];
        sum->count += from->counters[i].count;
        sum->enabled_ns += from->counters[i].enabled_ns;
        sum->running_ns += from->counters[i].running_ns;
    }
}

/* The count may have been zeroed since. */
static void take_back(uint64_t *count, uint64_t *taken_back)
{
    *taken_back += *count > 0;
    *count -= *count > 0;
}

static ALWAYS_INLINE void add_sums(struct profile_state *state, struct row *row, struct node *node,
                                   const struct measures *node_total, const struct call *call,
                                   uint32_t count)
{
    row->calls += count;
    row->sum_ns += call->total.wall_ns;
    row->counters_lacking |= state->counters_lacking;
    add_times(&row->total, &call->fresh);
    add_times(&row->self, &call->self);
    if (node) {
        node->calls += count;
        add_times(&node->total, node_total);
        add_times(&node->self, &call->self);
    }
}

static ALWAYS_INLINE void add_duration(struct profile_state *state, struct row *row,
                                       const struct call *call, uint64_t begin_ns,
                                       uint64_t duration_ns)
{
    if (unlikely(row->slowest_count < PROFILE_SLOWEST ||
                 duration_ns > row->slowest[PROFILE_SLOWEST - 1].duration_ns))
        keep_slow(state, row, call, begin_ns, duration_ns);
    histogram_add(&row->durations, duration_ns);
}

static ALWAYS_INLINE void add_call(struct profile_state *state, struct row *row, struct node *node,
                                   const struct measures *node_total, const struct call *call)
{
    state->profile.events++;
    add_sums(state, row, node, node_total, call, 1);
    add_duration(state, row, call, call->begin_ns, call->total.wall_ns);
}

static void add_any_call(struct profile_state *state, struct row *row, const struct call *call)
{
    struct node *node = (struct node *)call->token;
    struct row *other = &state->other_row.row;

    /* The node that takes the excess holds calls inside calls, so its total is their self time. */
    bool excess = node && node->row == other;
    const struct measures *node_total = excess ? &call->self : &call->total;

    add_call(state, row, node, node_total, call);
    if (call->revived && call->revived_from == CALL_UNWOUND)
        take_back(&row->unwound, &row->unwound_revived);
    else if (call->revived)
        take_back(&row->untimed, &row->untimed_revived);
    row->cpu_unknown |= !call->cpu_known;
    row->counters_unknown |= !call->counters_known && state->stream_counter_count;
    if (call->counters_known) {
        add_counters(state, &row->total, &call->fresh);
        add_counters(state, &row->self, &call->self);
    }
    if (node && call->counters_known) {
        add_counters(state, &node->total, node_total);
        add_counters(state, &node->self, &call->self);
    }
    if (excess) {
        other->cpu_unknown |= row->cpu_unknown;
        other->counters_unknown |= row->counters_unknown;
        other->counters_lacking |= row->counters_lacking;
    }
}

static NEVER_INLINE void end_any(struct profile_state *state, const struct call *call)
{
    struct row *row = &rows_find(state, call->label, call->thread)->row;

    if (call->outcome == CALL_ENDED)
        add_any_call(state, row, call);
    state->profile.events += call->outcome == CALL_UNMATCHED;
    row->unmatched_ends += call->outcome == CALL_UNMATCHED;
    row->unwound += call->outcome == CALL_UNWOUND;
    row->untimed += call->outcome == CALL_UNTIMED;
    row->open += call->outcome == CALL_OPEN;
    if (call->outcome == CALL_OPEN)
        keep_open(&state->profile, row, call);
}

void calls_end(void *context, const struct call *call)
{
    struct profile_state *state = context;
    struct node *node = (struct node *)call->token;

    if (unlikely(call->outcome != CALL_ENDED || call->revived || !call->cpu_known ||
                 state->stream_counter_count || !node || node->row == &state->other_row.row))
        end_any(state, call);
    else
        add_call(state, (struct row *)node->row, node, &call->total, call);
}

void calls_repeat(void *context, const struct call *call, const struct call_times *calls,
                  uint32_t count)
{
    struct profile_state *state = context;
    struct row *row = &rows_find(state, call->label, call->thread)->row;

    state->profile.events += 2 * (uint64_t)count;
    add_sums(state, row, (struct node *)call->token, &call->total, call, count);
    for (const struct call_times *one = calls; one < calls + count; one++)
        add_duration(state, row, call, one->begin_ns, one->end_ns - one->begin_ns);
}

/* A long double holds every 64-bit integer on both architectures. NAN if it is no number. */
static long double number_of(const struct arg *arg)
{
    switch (arg->type) {
    case ARG_SIGNED:
        return arg->i;
    case ARG_UNSIGNED:
    case ARG_POINTER:
        return arg->u;
    case ARG_DOUBLE:
        return arg->d;
    default:
        return NAN;
    }
}

void calls_point(void *context, const struct call *call)
{
    struct profile_state *state = context;
    struct point_state *found = rows_find_point(state, call->label);
    struct point_row *point = &found->point;

    state->profile.events++;
    point->count++;
    if (call->label->info->kind != SCOPE_VALUE || !call->arg_count)
        return;
    long double value = number_of(call->args);
    bool first = point->last.type == ARG_MISSING;
    if (isnan(value))
        return;
    if (first || value < number_of(&point->min))
        point->min = call->args[0];
    if (first || value > number_of(&point->max))
        point->max = call->args[0];

    /* Threads' events interleave freely, and streams have different clocks. */
    uint64_t epoch_ns = call->begin_ns + state->epoch_offset_ns;
    if (first || epoch_ns >= found->last_ns) {
        point->last = call->args[0];
        found->last_ns = epoch_ns;
    }
}

void calls_sample(void *context, const struct label *label, const struct thread_info *thread,
                  const char *function)
{
    struct profile_state *state = context;
    struct row *row = label ? &rows_find(state, label, thread)->row : NULL;
    __typeof__(row->hot) *list = row ? &row->hot : (void *)&state->profile.hot;
    bool room =
        state->hot.count < PROFILE_MAX_HOT && (!row || list->count < PROFILE_MAX_HOT_PER_ROW);
    const char *name = rows_text(state, function ? function : "(unknown)", room);
    uintptr_t place = (uintptr_t)map_get(&state->hot, (uintptr_t)list, (uintptr_t)name);

    if (!place && !room) {
        warnings_note_limit(state, PROFILE_LIMIT_HOT);
        name = rows_text(state, PAIR_OTHER, true);
        place = (uintptr_t)map_get(&state->hot, (uintptr_t)list, (uintptr_t)name);
    }
    if (!place) {
        vec_push(list, (struct hot_function){name, 0});
        place = list->count;
        map_put(&state->hot, (uintptr_t)list, (uintptr_t)name, (void *)place);
    }
    list->items[place - 1].samples++;
}
