#include "base/text.h"
#include "profile/profile_state.h"
#include "stream/filter.h"

#include <math.h>
#include <string.h>

struct place {
    struct node *node;
    struct row *row; /* the node's, unless that takes the excess */
};

/* For the row of the nodes that take the excess, which stands for the rows of all their calls. */
static void note_unknowns(struct row *other, const struct row *row)
{
    other->cpu_unknown |= row->cpu_unknown;
    other->counters_unknown |= row->counters_unknown;
    other->counters_lacking |= row->counters_lacking;
}

/* ---- Finding a call's node. ---- */

/* The slow way. `parent` and what is returned are the lane's own, if there is one. */
static NEVER_INLINE struct place find_place(struct profile_state *state,
                                            const struct reader_lane *lane, struct node *parent,
                                            const struct label *label,
                                            const struct thread_info *thread)
{
    lane_enter(lane);

    struct row_state *row = rows_find(state, label, thread);
    struct place place = {rows_find_node(state, lane ? lanes_origin(parent) : parent, row),
                          &row->row};
    bool excess = place.node->row != place.row;

    if (excess) {
        note_unknowns(&state->other_row.row, place.row);
        state->other_row.row.counters_lacking |= state->counters_lacking;
    }
    if (lane)
        place =
            (struct place){lanes_node(state, lane, place.node), lanes_row(state, lane, place.row)};
    if (!excess)
        index_add(state, parent, index_key(state, label, thread), place.node);
    lane_leave(lane);
    return place;
}

uintptr_t calls_begin(void *context, const struct call *call, uintptr_t parent_token)
{
    struct profile_state *state = context;
    struct node *parent = parent_token ? (struct node *)parent_token : state->profile.root;

    /* A duration reported afterwards is one event, counted at its end. */
    state->profile.events += !call->detached || call->label->info->kind != SCOPE_MARKER;
    return (uintptr_t)(index_find(parent, index_key(state, call->label, call->thread))
                           ?: find_place(state, NULL, parent, call->label, call->thread).node);
}

/* ---- The slowest calls. ---- */

static void free_args(struct slow_call *slow)
{
    for (uint32_t i = 0; i < slow->arg_count; i++)
        if (slow->args[i].type == ARG_STRING)
            free((void *)slow->args[i].text);
    free(slow->args);
    free(slow->arg_names);
}

void calls_clear_slowest(struct row *row)
{
    while (row->slowest_count)
        free_args(&row->slowest[--row->slowest_count]);
    free(row->slowest);
    row->slowest = NULL;
    row->slow_floor_ns = row->slow_floor_begin_ns = 0;
}

/* Of equals the earlier goes first, whichever reader comes to it first. */
static bool is_slower(uint64_t duration_ns, uint64_t begin_ns, const struct slow_call *than)
{
    return duration_ns > than->duration_ns ||
           (duration_ns == than->duration_ns && begin_ns < than->begin_ns);
}

/* A coarse clock gives many calls the same length. */
static inline bool may_be_slow(const struct row *row, uint64_t duration_ns,
                               const uint64_t *begin_ns)
{
    return unlikely(duration_ns >= row->slow_floor_ns) &&
           (duration_ns > row->slow_floor_ns || !duration_ns ||
            *begin_ns < row->slow_floor_begin_ns);
}

static NEVER_INLINE void keep_slow(struct profile_state *state, struct row *row,
                                   const struct call *call)
{
    static const char *const unnamed[SCOPE_MAX_ARGS] = {"arg0", "arg1", "arg2",
                                                        "arg3", "arg4", "arg5"};
    const struct scope_info *info = call->info ? call->info : call->label->info;
    uint64_t begin_ns = call->begin_ns, duration_ns = call->end_ns - begin_ns;

    if (row->slowest_count < PROFILE_SLOWEST)
        row->slowest = mem_resize(row->slowest, row->slowest_count + 1, sizeof *row->slowest);
    else if (is_slower(duration_ns, begin_ns, &row->slowest[PROFILE_SLOWEST - 1]))
        free_args(&row->slowest[--row->slowest_count]);
    else
        return;
    struct slow_call *slow = &row->slowest[row->slowest_count++];
    for (; slow > row->slowest && is_slower(duration_ns, begin_ns, slow - 1); slow--)
        slow[0] = slow[-1];

    *slow = (struct slow_call){.duration_ns = duration_ns,
                               .begin_ns = begin_ns,
                               .pid = call->thread->pid,
                               .tid = call->thread->tid,
                               .arg_count = call->arg_count};
    if (call->arg_count) {
        slow->args = mem_alloc(call->arg_count, sizeof *slow->args);
        slow->arg_names = mem_alloc(call->arg_count, sizeof *slow->arg_names);
    }
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const char *name = i < info->arg_count ? info->arg_names[i] : NULL;

        slow->arg_names[i] = name ? rows_text(state, name, true) : unnamed[i];
        slow->args[i] = call->args[i];
        if (call->args[i].type == ARG_STRING)
            slow->args[i].text = text_clean(call->args[i].text ? call->args[i].text : "");
    }
    if (row->slowest_count == PROFILE_SLOWEST) {
        row->slow_floor_ns = row->slowest[PROFILE_SLOWEST - 1].duration_ns;
        row->slow_floor_begin_ns = row->slowest[PROFILE_SLOWEST - 1].begin_ns;
    }
}

/* ---- Calls, one at a time. ---- */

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

/* The count may have been zeroed since. */
static void take_back(uint64_t *count, uint64_t *taken_back)
{
    *taken_back += *count > 0;
    *count -= *count > 0;
}

static void add_call(struct profile_state *state, struct row *row, const struct call *call)
{
    struct node *node = (struct node *)call->token;
    uint32_t counters = call->counters_known ? state->stream_counter_count : 0;
    const uint32_t *places = state->counter_index;

    if (may_be_slow(row, call->total.wall_ns, &call->begin_ns))
        keep_slow(state, row, call);
    sums_add_duration(&row->sums, call->total.wall_ns, call->total.probe_ns);
    measures_add_call(&row->total, &call->fresh, counters, places);
    measures_add_call(&row->self, &call->self, counters, places);
    if (call->revived && call->revived_from == CALL_UNWOUND)
        take_back(&row->unwound, &row->unwound_revived);
    else if (call->revived)
        take_back(&row->untimed, &row->untimed_revived);
    row->cpu_unknown |= !call->cpu_known;
    row->counters_unknown |= counters != state->stream_counter_count;
    row->counters_lacking |= state->counters_lacking;
    if (!node)
        return;

    /* The node that takes the excess holds calls inside calls, so its total is their self time. */
    bool excess = node->row != row;
    node->calls++;
    measures_add_call(&node->total, excess ? &call->self : &call->total, counters, places);
    measures_add_call(&node->self, &call->self, counters, places);
    if (excess)
        note_unknowns(&state->other_row.row, row);
}

void calls_end(void *context, const struct call *call)
{
    struct profile_state *state = context;
    const struct node *node = (const struct node *)call->token;
    struct row *row = node && node->row != &state->other_row.row
                          ? (struct row *)node->row
                          : &rows_find(state, call->label, call->thread)->row;

    state->profile.events += call->outcome == CALL_ENDED || call->outcome == CALL_UNMATCHED;
    switch (call->outcome) {
    case CALL_ENDED:
        add_call(state, row, call);
        break;
    case CALL_UNMATCHED:
        row->unmatched_ends++;
        break;
    case CALL_UNWOUND:
        row->unwound++;
        break;
    case CALL_UNTIMED:
        row->untimed++;
        break;
    case CALL_OPEN:
        row->open++;
        keep_open(&state->profile, row, call);
        break;
    }
}

/* ---- Calls in arrays. ---- */

#define MOST_CACHED_NODES 1000
#define LEAST_FOR_A_LANE 16 /* fewer are added sooner than the lock is given up and taken again */

static NEVER_INLINE void keep_slow_nested(struct profile_state *state,
                                          const struct reader_lane *lane, struct row *row,
                                          const struct nested_call *nested,
                                          const struct nested_calls *calls)
{
    const struct event *begin = nested->begin;
    struct arg args[SCOPE_MAX_ARGS];
    struct call call;

    /* The rest is large, and not looked at. */
    call.label = nested->label;
    call.info = pair_info_of(calls, nested);
    call.thread = calls->thread;
    call.begin_ns = begin->time_ns;
    call.end_ns = begin->time_ns + nested->total.wall_ns;
    call.args = args;
    call.arg_count = scope_join_args(call.info, begin->probe.args, begin->probe.arg_count,
                                     nested->end->probe.args, nested->end->probe.arg_count, args);

    lane_enter(lane);
    struct row *shared = lane ? lanes_origin_row(row) : row;
    keep_slow(state, shared, &call);
    row->slow_floor_ns = shared->slow_floor_ns;
    row->slow_floor_begin_ns = shared->slow_floor_begin_ns;
    lane_leave(lane);
}

/* With thousands of nodes each step from a call to its sums misses the cache, so each is asked for
 * some calls ahead. Inline, or gcc takes it for a function that does nothing. */
static ALWAYS_INLINE void prefetch_sums(const struct nested_call *call,
                                        const struct nested_call *end)
{
    enum {
        STEP = 5
    };

    if (end - call > 3 * STEP) {
        const struct node *node = (const struct node *)call[3 * STEP].token;

        __builtin_prefetch(node);
        __builtin_prefetch(&node->total.probe_ns);
        __builtin_prefetch(&node->self.probe_ns);
    }
    if (end - call > 2 * STEP) {
        const struct row *row = ((const struct node *)call[2 * STEP].token)->row;

        __builtin_prefetch(row);
        __builtin_prefetch(&row->self.probe_ns);
        __builtin_prefetch(&row->durations.buckets);
        __builtin_prefetch(&row->counters_lacking);
    }
    if (end - call > STEP)
        histogram_prefetch(&((const struct node *)call[STEP].token)->row->durations,
                           call[STEP].total.wall_ns);
}

static ALWAYS_INLINE void add_to_row(struct profile_state *state, const struct reader_lane *lane,
                                     struct row *row, const struct nested_call *call,
                                     const struct nested_calls *calls)
{
    row->counters_lacking = UINT32_MAX; /* a run with counters has no such calls */
    sums_add_nested(&row->sums, call);
    if (may_be_slow(row, call->total.wall_ns, &call->begin->time_ns))
        keep_slow_nested(state, lane, row, call, calls);
}

/* Returns the call's node. One that takes the excess is not its row's, so that is dealt with here.
 */
static NEVER_INLINE struct node *place_nested(struct profile_state *state,
                                              const struct reader_lane *lane,
                                              const struct nested_call *call,
                                              const struct nested_calls *calls)
{
    struct place place =
        find_place(state, lane, (struct node *)call->outer->token, call->label, calls->thread);

    if (place.node->row != place.row) {
        measures_add_time(&place.node->total, (struct hit_time){0}, call->children);
        add_to_row(state, lane, place.row, call, calls);
    }
    return place.node;
}

static ALWAYS_INLINE void add_all_nested(struct profile_state *state,
                                         const struct reader_lane *lane,
                                         const struct nested_calls *calls, uint64_t owner,
                                         const struct row *other, bool many)
{
    struct nested_call *const end = calls->items + calls->count;

    for (struct nested_call *call = calls->items; call < end; call++) {
        struct node *node = index_find((struct node *)call->outer->token, owner | call->label->id);

        call->token = (uintptr_t)(likely(node) ? node : place_nested(state, lane, call, calls));
        if (many && call - calls->items < 16)
            __builtin_prefetch(node);
    }
    for (const struct nested_call *call = calls->items; call < end; call++) {
        struct node *node = (struct node *)call->token;
        const struct hit_time total = call->total, children = call->children;

        if (many)
            prefetch_sums(call, end);
        node->calls++;
        measures_add_time(&node->total, total, (struct hit_time){0});
        measures_add_time(&node->self, total, children);
        if (likely(node->row != other))
            add_to_row(state, lane, (struct row *)node->row, call, calls);
    }
}

void calls_nested(void *context, const struct nested_calls *calls)
{
    struct profile_state *state = context;
    const struct reader_lane *lane = calls->count >= LEAST_FOR_A_LANE ? calls->lane : NULL;
    uintptr_t *around = &calls->items->outer->token;
    struct node *top = *around ? (struct node *)*around : state->profile.root;
    bool many = state->nodes.count > MOST_CACHED_NODES;

    state->profile.events += 2 * calls->count;
    *around = (uintptr_t)(lane ? lanes_node(state, lane, top) : top);
    const struct row *other =
        lane ? lanes_row(state, lane, &state->other_row.row) : &state->other_row.row;

    lane_leave(lane);
    if (many)
        add_all_nested(state, lane, calls, index_owner(state, calls->thread), other, true);
    else if (state->split)
        add_all_nested(state, lane, calls, index_owner(state, calls->thread), other, false);
    else
        add_all_nested(state, lane, calls, 0, other, false);
    lane_enter(lane);
}

/* ---- Points and samples. ---- */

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

void calls_count_hot(struct profile_state *state, struct row *row, const char *function)
{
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

void calls_sample(void *context, const struct label *label, const struct thread_info *thread,
                  const char *function)
{
    calls_count_hot(context, label ? &rows_find(context, label, thread)->row : NULL, function);
}
