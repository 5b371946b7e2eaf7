#include "policy/cap.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

/* Of the limit. A hit costs a real program more than it costs the calibration's loop. */
#define AIM 0.8
/* The credit saved up is at most what this long earns, for each busy core. */
#define SAVING_NS (400.0 * NS_PER_MS)
#define MEMORY_NS (500.0 * NS_PER_MS)
#define LONGEST_TURN_NS (400 * NS_PER_MS)
#define LEAST_WAIT_NS (2 * NS_PER_MS)
#define MOST_WAIT_NS (50 * NS_PER_MS)

struct capped_scope {
    uint32_t id;
    const char *name;
    bool sliced, paused;
    double cost_ns, own_ns; /* while it was probed; older periods count for less */
};

/* The share that its probes add to the target's time, while they are in. */
static double load_of(const struct capped_scope *scope)
{
    return scope->own_ns > 0 ? scope->cost_ns / scope->own_ns : 0;
}

static double limit_of(const struct cap *cap)
{
    return cap->limit > 0 ? cap->limit : CAP_DEFAULT;
}

static double most_credit_ns(const struct cap *cap)
{
    return AIM * limit_of(cap) * SAVING_NS * fmax(cap->cores, 1);
}

static void set_paused(struct capped_scope *scope, bool paused, struct actions *actions)
{
    if (scope->paused != paused)
        vec_push(actions,
                 (struct action){paused ? ACTION_PAUSE : ACTION_RESUME, .scope = scope->id});
    scope->paused = paused;
}

static void unlist(struct capped_scope **items, size_t *count, const struct capped_scope *scope)
{
    size_t kept = 0;

    for (size_t i = 0; i < *count; i++)
        if (items[i] != scope)
            items[kept++] = items[i];
    *count = kept;
}

static void let_go(struct cap *cap, uint32_t id, struct actions *actions)
{
    AUTO_FREE struct capped_scope *scope = map_remove(&cap->scopes, id, 0);

    if (!scope)
        return;
    set_paused(scope, false, actions);
    unlist(cap->paused.items, &cap->paused.count, scope);
    unlist(cap->turn.items, &cap->turn.count, scope);
}

static void account(struct cap *cap, const struct probe_counts *counts, struct actions *actions)
{
    double own_ns = policy_own_ns(counts), kept = exp(-(double)counts->elapsed_ns / MEMORY_NS);

    cap->cores =
        kept * cap->cores + (1 - kept) * (double)counts->cpu_ns / (double)counts->elapsed_ns;
    cap->credit_ns += cap->started ? 0 : most_credit_ns(cap) / 2;
    cap->started = true;
    cap->credit_ns = fmin(cap->credit_ns + AIM * limit_of(cap) * own_ns, most_credit_ns(cap));
    map_each (entry, &cap->scopes) {
        struct capped_scope *scope = entry->value;

        if (!scope->paused) {
            scope->cost_ns *= kept;
            scope->own_ns = scope->own_ns * kept + own_ns;
        }
    }
    vec_each (counted, &counts->scopes) {
        if (counted->detached || !(cap->limit > 0 || counted->capped)) {
            let_go(cap, counted->scope, actions);
            continue;
        }
        struct capped_scope *scope = map_get(&cap->scopes, counted->scope, 0);
        if (!scope) {
            scope = mem_alloc(1, sizeof *scope);
            *scope = (struct capped_scope){counted->scope, counted->name, .own_ns = own_ns};
            map_put(&cap->scopes, scope->id, 0, scope);
        }
        /* A paused scope is still hit until its links have closed. */
        scope->cost_ns += scope->paused ? 0 : (double)counted->cost_ns;
        cap->credit_ns -= (double)counted->cost_ns;
    }
}

/* What the scopes that are probed all the time may add. Slices get the rest, and at least half. */
static double steady_room(const struct cap *cap)
{
    double room = AIM * limit_of(cap) / 2;

    map_each (entry, &cap->scopes) {
        const struct capped_scope *scope = entry->value;

        room -= scope->sliced ? 0 : load_of(scope);
    }
    return room;
}

static int compare_loads(const void *left, const void *right)
{
    const struct capped_scope *a = *(struct capped_scope *const *)left;
    const struct capped_scope *b = *(struct capped_scope *const *)right;

    return COMPARE(load_of(b), load_of(a)) ?: COMPARE(a->id, b->id);
}

static void warn_sliced(struct cap *cap, const struct capped_scope *scope, struct actions *actions)
{
    if (cap->warned || cap->limit <= 0)
        return;
    cap->warned = true;
    actions_warn(actions, DIAG_PROBED_IN_SLICES,
                 mem_printf("to keep within --max-overhead %g%%, the costliest scopes are probed "
                            "only in slices of time, starting with %s; their counts and sums cover "
                            "the share of the run that their coverage gives",
                            100 * cap->limit, scope->name));
}

static void slice_costliest(struct cap *cap, struct actions *actions)
{
    VEC(struct capped_scope *) steady = {0};
    double room = steady_room(cap);
    bool slicing = cap->paused.count || cap->turn.count;

    /* While nothing waits for a slice, the steady scopes may have it all. */
    if (room >= (slicing ? 0 : -AIM * limit_of(cap) / 2))
        return;
    map_each (entry, &cap->scopes)
        if (!((struct capped_scope *)entry->value)->sliced)
            vec_push(&steady, (struct capped_scope *)entry->value);
    vec_sort(&steady, compare_loads);
    for (size_t i = 0; i < steady.count && room < 0; i++) {
        struct capped_scope *scope = steady.items[i];

        room += load_of(scope);
        scope->sliced = true;
        set_paused(scope, true, actions);
        vec_push(&cap->paused, scope);
        warn_sliced(cap, scope, actions);
    }
    vec_free(&steady);
}

static void end_turn(struct cap *cap, bool cut_short, struct actions *actions)
{
    double room = steady_room(cap);

    vec_each (each, &cap->turn) {
        struct capped_scope *scope = *each;

        /* With a margin, so that a scope near the line does not go to and fro. */
        if (!cut_short && 2 * load_of(scope) <= room) {
            room -= load_of(scope);
            scope->sliced = false;
        } else {
            set_paused(scope, true, actions);
            vec_push(&cap->paused, scope);
        }
    }
    cap->turn.count = 0;
}

/* Mild scopes share a turn, so that each has its slices sooner. */
static void begin_turn(struct cap *cap, uint64_t now_ns, struct actions *actions)
{
    size_t taken = 0;

    for (double load = 0; taken < cap->paused.count; taken++) {
        struct capped_scope *scope = cap->paused.items[taken];

        load += load_of(scope);
        if (taken && load > 1)
            break;
        scope->cost_ns = scope->own_ns = 0;
        set_paused(scope, false, actions);
        vec_push(&cap->turn, scope);
    }
    cap->paused.count -= taken;
    memmove(cap->paused.items, cap->paused.items + taken,
            cap->paused.count * sizeof *cap->paused.items);
    cap->turn_began_ns = now_ns;
}

void cap_step(struct cap *cap, const struct probe_counts *counts, struct actions *actions)
{
    if (!counts->elapsed_ns)
        return;
    account(cap, counts, actions);
    bool spent = cap->credit_ns <= 0;

    if (spent)
        slice_costliest(cap, actions);
    if (cap->turn.count && (spent || counts->now_ns - cap->turn_began_ns >= LONGEST_TURN_NS))
        end_turn(cap, spent, actions);
    else if (!cap->turn.count && cap->paused.count && cap->credit_ns >= most_credit_ns(cap) / 2)
        begin_turn(cap, counts->now_ns, actions);
}

uint64_t cap_wait_ns(const struct cap *cap)
{
    if (!cap->turn.count)
        return cap->limit > 0 || cap->scopes.count ? MOST_WAIT_NS : UINT64_MAX;
    /* At worst, every busy core does nothing but run probes. */
    return (uint64_t)fmin(fmax(cap->credit_ns / fmax(cap->cores, 1), LEAST_WAIT_NS), MOST_WAIT_NS);
}

void cap_free(struct cap *cap)
{
    map_free_values(&cap->scopes);
    vec_free(&cap->paused);
    vec_free(&cap->turn);
}
