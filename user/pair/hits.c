/* Nearly all calls begin and end within one array of hits, and nest as they should. Those are found
 * without looking at the thread's stack, and go to the observer together. Every other hit is loose:
 * it goes through hit_put(), as do the hits of whole calls that turn out not to fit the stack. The
 * figures are the same either way. */
#include "pair/pair_state.h"

#define BEGIN_ROLES (ROLE_BIT(ROLE_ENTER) | ROLE_BIT(ROLE_BLOCK_BEGIN) | ROLE_BIT(ROLE_BEGIN))
#define LEAST_HITS 4    /* fewer are not worth the set-up */
#define MOST_SURVEYED 8 /* open frames whose labels are gathered into a mask */

/* A call of the array that is still open. */
struct level {
    struct nested_call *call;
    struct nested_call *same_outer; /* the next one out with its label, or NULL */
    uint64_t place;                 /* see place_of() */
    uint64_t labels;                /* label_bit() of it and of all outside it */
};

/* The calls of an array, in the order of their begins. A loose hit has an entry there too, whose
 * `children` are the whole calls between it and the next. The first entry stands for no hit. */
struct nesting {
    struct nested_call calls[EVENT_MAX_HITS + 1];
    struct nested_call *loose[EVENT_MAX_HITS + 2]; /* and then the end of `calls` */
    size_t loose_count;
    struct level levels[EVENT_MAX_HITS + 1];
    uint64_t probe_ns[EVENT_MAX_HITS]; /* at each hit, from no particular start */
    uint32_t begin_roles;              /* those that were seen */
    const struct reader_lane *left;    /* while its lock is not held */
};

static uint64_t label_bit(const struct label *label)
{
    return UINT64_C(1) << label->id % 64;
}

/* Lower is deeper. A function's address is its caller's stack pointer, so at one address the block
 * is the outer. */
static uint64_t place_of(uint64_t address, bool block)
{
    return 2 * address + block;
}

/* ---- Finding the whole calls. ---- */

/* Blocks of one function share its stack pointer. One whose guard is in use follows a longjmp. */
static bool shares_frame(const struct level *top, const struct event *hit, uint64_t place)
{
    if (hit->role != ROLE_BLOCK_BEGIN || top->place != place)
        return false;
    for (; top->place == place; top--)
        if (top->call->begin->role != ROLE_BEGIN && top->call->begin->probe.key == hit->probe.key)
            return false;
    return true;
}

static NEVER_INLINE const struct label *resolve(struct pairer *pairer, struct nesting *nesting,
                                                const struct scope *scope, const struct event *hit)
{
    lane_enter(nesting->left);
    nesting->left = NULL;
    return hit_resolve_label(pairer, scope, hit);
}

static ALWAYS_INLINE bool begin_call(struct pairer *pairer, struct nesting *nesting,
                                     struct level *top, struct nested_call *call,
                                     const struct event *hit)
{
    const struct scope *scope = labels_scope(&pairer->labels, hit->scope);
    uint64_t place = top->place;

    if (unlikely(!scope || scope->hidden || scope->detached))
        return false;
    if (hit->role != ROLE_BEGIN) {
        place = place_of(hit->probe.frame, hit->role == ROLE_BLOCK_BEGIN);
        if (unlikely((hit->probe.frame - 1) >> 62) ||
            (place >= top->place && !shares_frame(top, hit, place)))
            return false;
    }
    const struct label *label = scope->label ?: resolve(pairer, nesting, scope, hit);
    struct nested_call *same_outer = NULL;

    if (unlikely(top->labels & label_bit(label)))
        for (const struct level *level = top; level > nesting->levels && !same_outer; level--)
            same_outer = level->call->label == label ? level->call : NULL;
    call->label = label;
    call->info = scope->info;
    call->begin = hit;
    call->depth = top->call->depth + 1;
    call->children = call->covered = (struct hit_time){0};
    top[1] = (struct level){call, same_outer, place, top->labels | label_bit(label)};
    nesting->begin_roles |= ROLE_BIT(hit->role);
    return true;
}

static ALWAYS_INLINE bool ends_call(const struct pairer *pairer, const struct event *begin,
                                    const struct event *hit)
{
    if (hit->role == ROLE_END)
        return begin->role == ROLE_BEGIN && labels_scope(&pairer->labels, hit->scope);
    if (hit->scope != begin->scope || hit->probe.frame != begin->probe.frame)
        return false;
    if (hit->role == ROLE_BLOCK_END)
        return begin->role == ROLE_BLOCK_BEGIN && hit->probe.key == begin->probe.key;
    return begin->role == ROLE_ENTER && (hit->role == ROLE_LEAVE || hit->role == ROLE_RETURNED);
}

static void add_time(struct hit_time *to, struct hit_time more)
{
    to->wall_ns += more.wall_ns;
    to->probe_ns += more.probe_ns;
}

/* Makes loose the begins of the calls that are open, and then `hit`, whose entry `call` becomes. */
static NEVER_INLINE void loosen(struct nesting *nesting, const struct level *top,
                                struct nested_call *call, const struct event *hit)
{
    for (const struct level *level = nesting->levels + 1; level <= top; level++)
        nesting->loose[nesting->loose_count++] = level->call;
    nesting->loose[nesting->loose_count++] = call;
    nesting->levels[0] = (struct level){.call = call, .place = UINT64_MAX};
    call->begin = hit;
    call->depth = 0;
    call->children = (struct hit_time){0};
}

static void find_calls(struct pairer *pairer, struct nesting *nesting, const struct event *hits,
                       size_t count)
{
    struct level *top = nesting->levels;
    struct nested_call *next = nesting->calls;
    uint64_t last_ns = 0, probe_ns = 0, owed_ns = 0;

    nesting->loose_count = nesting->begin_roles = 0;
    loosen(nesting, top, next++, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct event *hit = &hits[i];

        /* As stack_stamp() does. */
        probe_ns += min_u64(owed_ns + pairer->before_ns[hit->cost], hit->time_ns - last_ns);
        owed_ns = pairer->after_ns[hit->cost];
        last_ns = hit->time_ns;
        nesting->probe_ns[i] = probe_ns;

        if (ROLE_BIT(hit->role) & BEGIN_ROLES) {
            if (begin_call(pairer, nesting, top, next, hit)) {
                next++->total = (struct hit_time){last_ns, probe_ns};
                top++;
                continue;
            }
        } else if (top != nesting->levels && ends_call(pairer, top->call->begin, hit)) {
            struct hit_time *begin = &top->call->total;
            struct hit_time total = {last_ns - begin->wall_ns, probe_ns - begin->probe_ns};

            *begin = total;
            if (unlikely(top->same_outer))
                add_time(&top->same_outer->covered, total);
            add_time(&(--top)->call->children, total);
            continue;
        }
        loosen(nesting, top, next++, hit);
        top = nesting->levels;
    }
    for (const struct level *level = nesting->levels + 1; level <= top; level++)
        nesting->loose[nesting->loose_count++] = level->call;
    nesting->loose[nesting->loose_count] = next;
}

/* ---- Putting them on the thread's stack. ---- */

/* Whether this begin shows no open function or block to be gone. */
static bool fits_below(const struct frame *top, const struct event *begin)
{
    uint64_t address = begin->probe.frame;

    if (begin->role == ROLE_BEGIN)
        return true;
    if (begin->role == ROLE_ENTER)
        return place_of(address, false) < place_of(top->address, top->block);
    while (top && top->address == address && top->block && top->key != begin->probe.key)
        top = top->rule_outer;
    return !top || top->address > address;
}

static bool fits(const struct pairer *pairer, const struct pair_thread *thread,
                 const struct nested_calls *calls)
{
    const struct stack *stack = thread->stack;
    const struct frame *top = stack->top_by_rule[MATCH_ORDERED];

    if (stack->width != WORD_COUNTERS || thread->in_gap || thread->arms.count ||
        thread->reenter_address || calls->items->begin->time_ns < stack->now[WORD_WALL] ||
        pairer->open_count + calls->count > PAIR_MAX_OPEN ||
        stack->frames.count + calls->count > PAIR_MAX_DEPTH)
        return false;
    for (size_t i = 0; top && i < calls->count; i++) {
        const struct event *begin = calls->items[i].begin;

        if (begin->probe.frame >= top->address && !fits_below(top, begin))
            return false;
    }
    return true;
}

/* An open call with the label of one of these must leave their time out of its own total. */
static void cover_open_calls(struct stack *stack, const struct nested_calls *calls)
{
    uint64_t labels = stack->frames.count > MOST_SURVEYED ? UINT64_MAX : 0;

    for (const struct frame *frame = stack->frames.newest; frame && ~labels; frame = frame->outer)
        labels |= label_bit(frame->label);
    for (size_t i = 0; labels && i < calls->count; i++) {
        const struct nested_call *call = &calls->items[i];
        struct frame *same =
            labels & label_bit(call->label) ? *label_link(stack, call->label) : NULL;

        if (same) {
            uint64_t *covered = same->words + (size_t)FRAME_COVERED * WORD_COUNTERS;

            covered[WORD_WALL] += call->total.wall_ns - call->covered.wall_ns;
            covered[WORD_PROBE] += call->total.probe_ns - call->covered.probe_ns;
        }
    }
}

static void expire_revivable(struct pairer *pairer, struct pair_thread *thread,
                             const struct nested_calls *calls)
{
    for (size_t i = 0; pairer->waiting.count && i < calls->count; i++) {
        const struct event *begin = calls->items[i].begin;
        struct scope *scope = labels_scope(&pairer->labels, begin->scope);

        if (scope->identity->revivable_count && begin->role != ROLE_BEGIN)
            revivable_expire(pairer, &(struct hit){.thread = thread,
                                                   .scope = scope,
                                                   .time_ns = begin->time_ns,
                                                   .address = begin->probe.frame,
                                                   .key = begin->probe.key,
                                                   .role = begin->role});
    }
}

static void note_last_return(struct pair_thread *thread, const struct event *first,
                             const struct event *end)
{
    while (end-- > first) {
        if (end->role == ROLE_LEAVE || end->role == ROLE_RETURNED) {
            thread->closed_address = end->probe.frame;
            thread->closed_early = end->role == ROLE_RETURNED;
            return;
        }
    }
}

/* The whole calls after the loose entry at `loose`. */
static void put_calls(struct pairer *pairer, const struct nesting *nesting,
                      const struct event *event, struct nested_call *const *loose)
{
    const struct event *hits = event->hits.items, *first = loose[0][1].begin;
    const struct event *end = loose + 1 == nesting->loose + nesting->loose_count
                                  ? hits + event->hits.count
                                  : loose[1]->begin;
    struct pair_thread *thread = thread_find(pairer, event->tid);
    struct stack *stack = thread->stack;
    struct frame *outer = stack->frames.newest;
    struct nested_calls calls = {loose[0] + 1, (size_t)(loose[1] - loose[0] - 1), &thread->info,
                                 outer ? outer->token : 0, event->hits.lane};

    if (!fits(pairer, thread, &calls)) {
        for (; first < end; first++)
            hit_put(pairer, first);
        return;
    }
    stack_stamp(pairer, stack, first->time_ns, first->cost);
    stack->cpu_at_hit_ns += end[-1].time_ns - first->time_ns;
    stack->owed_ns = pairer->after_ns[end[-1].cost];
    stack->now[WORD_WALL] = end[-1].time_ns;
    stack->now[WORD_PROBE] += nesting->probe_ns[end - 1 - hits] - nesting->probe_ns[first - hits];
    if (outer) {
        uint64_t *children = outer->words + (size_t)FRAME_CHILDREN * WORD_COUNTERS;

        children[WORD_WALL] += loose[0]->children.wall_ns;
        children[WORD_PROBE] += loose[0]->children.probe_ns;
    }
    cover_open_calls(stack, &calls);
    expire_revivable(pairer, thread, &calls);
    if (nesting->begin_roles & ROLE_BIT(ROLE_ENTER))
        note_last_return(thread, first, end);
    /* Last, since other lanes may use the pairer meanwhile. */
    pairer->observer.nested(pairer->observer.context, &calls);
}

void hits_put(struct pairer *pairer, const struct event *event)
{
    const struct reader_lane *lane = event->hits.lane;
    struct nesting **room = &pairer->nestings[lane ? lane->index : 0];

    if (event->hits.count < LEAST_HITS || !pairer->observer.nested) {
        for (size_t i = 0; i < event->hits.count; i++)
            hit_put(pairer, &event->hits.items[i]);
        return;
    }
    struct nesting *nesting = *room = *room ?: mem_alloc(1, sizeof **room);

    lane_leave(nesting->left = lane);
    find_calls(pairer, nesting, event->hits.items, event->hits.count);
    lane_enter(nesting->left);
    for (size_t i = 0; i < nesting->loose_count; i++) {
        struct nested_call *const *loose = &nesting->loose[i];

        if (loose[0]->begin)
            hit_put(pairer, loose[0]->begin);
        if (loose[0] + 1 < loose[1])
            put_calls(pairer, nesting, event, loose);
    }
}
