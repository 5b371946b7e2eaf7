#include "policy/exit_choice.h"

#include "base/clock.h"
#include "base/macros.h"

#define PERIOD_NS (190 * NS_PER_MS)
#define HOT_EXITS_PER_S 5000
/* One call passes a few sites in its tail callees. Many more than that are other callers'. */
#define MOST_HITS_A_CALL 20
#define LEAST_FOREIGN_HITS 200

struct exit_state {
    struct scope_counts sum; /* over the period; the rest is as last counted */
    bool watched;
    /* What its calls' own exits would have cost and has not been spent, up to a period's length.
     * It pays for the calls that return in a later period than they began. */
    uint64_t credit_ns;
    double foreign_per_ns; /* the rate of hits in its tail callees, when those were let go */
};

static void move(struct exit_state *state, enum exit_place place, struct actions *actions)
{
    vec_push(actions, (struct action){ACTION_MOVE_EXITS, state->sum.scope, .exits = place});
    state->sum.exits = place;
    state->watched = false;
}

/* Not left to the period's end: those hits slow code that nobody asked about. */
static void judge_tail_callees(struct exit_state *state, uint64_t elapsed_ns,
                               struct actions *actions)
{
    struct scope_counts *sum = &state->sum;

    if (sum->exits == EXITS_OWN && sum->can_use_jumps &&
        sum->tail_callee_hits >= LEAST_FOREIGN_HITS + MOST_HITS_A_CALL * sum->entries) {
        state->foreign_per_ns = (double)sum->tail_callee_hits / (double)elapsed_ns;
        sum->entries = sum->tail_callee_hits = 0;
        move(state, EXITS_AT_JUMPS, actions);
    } else if (sum->exits == EXITS_AT_JUMPS && sum->entries &&
               (double)sum->entries * MOST_HITS_A_CALL / 2 >= state->foreign_per_ns * PERIOD_NS) {
        sum->tail_callee_hits = 0;
        move(state, EXITS_OWN, actions);
    }
}

static void judge_callers(struct exit_state *state, uint64_t period_ns, uint32_t stepped_hit_ns,
                          struct actions *actions)
{
    const struct scope_counts *sum = &state->sum;
    /* Exits alone are those of calls from before, whose callers are not known. */
    bool hot = sum->stepped_exits * NS_PER_S >= HOT_EXITS_PER_S * period_ns &&
               sum->entries * 2 >= sum->stepped_exits;
    uint64_t earned_ns = state->credit_ns + sum->entries * stepped_hit_ns;
    uint64_t spent_ns =
        sum->exits == EXITS_IN_CALLERS ? sum->in_callers_ns : sum->stepped_exits * stepped_hit_ns;

    state->credit_ns = min_u64(earned_ns - min_u64(spent_ns, earned_ns), PERIOD_NS);
    if (sum->exits == EXITS_IN_CALLERS) {
        /* The sites around a call through a pointer are hit for its other callees too. */
        bool dearer = spent_ns > earned_ns + period_ns / 100;

        move(state, dearer ? EXITS_OWN : EXITS_IN_CALLERS, actions);
    } else if (!hot || !sum->can_use_callers || sum->exits != EXITS_OWN) {
        state->watched = false;
    } else if (state->watched) {
        move(state, EXITS_IN_CALLERS, actions);
    } else {
        vec_push(actions, (struct action){ACTION_WATCH_CALLERS, .scope = sum->scope});
        state->watched = true;
    }
}

static struct exit_state *add_counts(struct exit_choice *choice, const struct scope_counts *counted)
{
    struct exit_state *state = map_get(&choice->scopes, counted->scope, 0);

    if (counted->detached ||
        (counted->exits == EXITS_OWN && !counted->can_use_callers && !counted->can_use_jumps)) {
        free(map_remove(&choice->scopes, counted->scope, 0));
        return NULL;
    }
    if (!state) {
        state = mem_alloc(1, sizeof *state);
        map_put(&choice->scopes, counted->scope, 0, state);
    }
    struct scope_counts before = state->sum;
    state->sum = *counted;
    state->sum.entries += before.entries;
    state->sum.stepped_exits += before.stepped_exits;
    state->sum.tail_callee_hits += before.tail_callee_hits;
    state->sum.in_callers_ns += before.in_callers_ns;
    return state;
}

void exit_choice_step(struct exit_choice *choice, const struct probe_counts *counts,
                      struct actions *actions)
{
    choice->elapsed_ns += counts->elapsed_ns;
    vec_each (counted, &counts->scopes) {
        struct exit_state *state = add_counts(choice, counted);

        if (state)
            judge_tail_callees(state, max_u64(choice->elapsed_ns, 1), actions);
    }
    if (choice->elapsed_ns < PERIOD_NS)
        return;
    map_each (entry, &choice->scopes) {
        struct exit_state *state = entry->value;
        struct scope_counts *sum = &state->sum;

        judge_callers(state, choice->elapsed_ns, counts->stepped_hit_ns, actions);
        sum->entries = sum->stepped_exits = sum->tail_callee_hits = sum->in_callers_ns = 0;
    }
    choice->elapsed_ns = 0;
}

void exit_choice_free(struct exit_choice *choice)
{
    map_free_values(&choice->scopes);
}
