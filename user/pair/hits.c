/* Nearly all calls begin and end within one array of hits, and nest as they should. Those are found
 * without looking at the thread's stack, and go to the observer together. Every other hit is loose:
 * it goes through hit_put(), as do the hits of whole calls that turn out not to fit the stack. The
 * figures are the same either way. */
#include "pair/pair_state.h"

#define BEGIN_ROLES (ROLE_BIT(ROLE_ENTER) | ROLE_BIT(ROLE_BLOCK_BEGIN) | ROLE_BIT(ROLE_BEGIN))
#define LEAST_HITS 4    /* fewer are not worth the set-up */
#define MOST_SURVEYED 8 /* open frames whose labels are gathered into a mask */

/* The calls of an array, in the order of their begins. A loose hit has an entry there too, whose
 * `children` are the whole calls between it and the next. The first and the last stand for no hit.
 *
 * While a call is open, `total` holds the clock at its begin, `place` is as place_of() has it,
 * `labels` has the label_bit() of it and of all outside it, and `same_outer` is the next one out
 * with its label, or NULL. */
struct nesting {
    struct nested_call calls[EVENT_MAX_HITS + 2];
    struct nested_call *loose[EVENT_MAX_HITS + 2];
    size_t loose_count;
    uint64_t probe_ns[EVENT_MAX_HITS]; /* at each hit, from no particular start */
    bool has_functions;

    /* The labels that depend on their hits, from the first such hit to the array's end. */
    struct map memo;
    const struct event *recalled_from, *end;
    const struct label *recalled[EVENT_MAX_HITS];

    const struct reader_lane *left; /* while its lock is not held */
};

/* A call with a lower place is deeper. A function's address is its caller's stack pointer, so at
 * one address the block is the outer. */
static uint64_t place_of(uint64_t address, bool block)
{
    return address + block;
}

/* ---- Finding the whole calls. ---- */

/* Blocks of one function share its stack pointer. One whose guard is in use follows a longjmp. */
static bool shares_frame(const struct nested_call *top, const struct event *hit, uint64_t place)
{
    if (top->place != place)
        return false;
    for (; top->outer && top->place == place; top = top->outer)
        if (top->begin->role == ROLE_BLOCK_BEGIN && top->begin->probe.key == hit->probe.key)
            return false;
    return true;
}

/* NULL if the begin is to be loose. */
static NEVER_INLINE const struct label *find_label(struct pairer *pairer, struct nesting *nesting,
                                                   const struct scope *scope,
                                                   const struct event *hit)
{
    if (scope->hidden || scope->detached || scope->filters || scope->waits_for_result ||
        (scope->paused_ns && slices_ignore(scope, hit->time_ns)))
        return NULL;
    if (scope->label)
        return scope->label;
    if (!nesting->recalled_from)
        labels_recall(&pairer->labels, &nesting->memo, nesting->recalled_from = hit,
                      (size_t)(nesting->end - hit), nesting->recalled);

    const struct label *label = nesting->recalled[hit - nesting->recalled_from];

    if (!label) {
        lane_enter(nesting->left);
        nesting->left = NULL;
        label = hit_resolve_label(pairer, scope, hit);
        labels_remember(&nesting->memo, scope, hit, label);
    }
    return label;
}

static ALWAYS_INLINE bool begin_call(struct pairer *pairer, struct nesting *nesting,
                                     struct nested_call *top, struct nested_call *call,
                                     const struct event *hit)
{
    uint64_t address = hit->probe.frame;

    if (hit->role == ROLE_BLOCK_BEGIN) {
        call->place = place_of(address, true);
        if (unlikely(!address) ||
            (call->place >= top->place && !shares_frame(top, hit, call->place)))
            return false;
    } else if (hit->role == ROLE_ENTER) {
        call->place = place_of(address, false);
        nesting->has_functions = true;
        if (unlikely(!address || address >= top->place))
            return false;
    } else {
        call->place = top->place;
    }
    if (unlikely(hit->scope >= pairer->labels.by_id.count))
        return false;
    const struct scope *scope = pairer->labels.by_id.items[hit->scope];
    const struct label *label = scope->usual_label;
    uint64_t bit = scope->label_bit;

    if (unlikely(!label)) {
        if (!(label = find_label(pairer, nesting, scope, hit)))
            return false;
        bit = label_bit(label);
    }
    call->label = label;
    call->begin = hit;
    call->outer = top;
    call->children = call->covered = (struct hit_time){0};
    call->labels = top->labels | bit;
    call->same_outer = NULL;
    if (unlikely(call->labels == top->labels))
        for (; top->outer && !call->same_outer; top = top->outer)
            call->same_outer = top->label == label ? top : NULL;
    return true;
}

/* `hit` is no begin. */
static ALWAYS_INLINE bool ends_call(const struct pairer *pairer, const struct event *begin,
                                    const struct event *hit)
{
    if (hit->role == ROLE_BLOCK_END)
        return begin->role == ROLE_BLOCK_BEGIN && hit->scope == begin->scope &&
               hit->probe.key == begin->probe.key && hit->probe.frame;
    if (hit->role == ROLE_END)
        return begin->role == ROLE_BEGIN && pairer->labels.by_id.count > hit->scope &&
               !slices_ignore(pairer->labels.by_id.items[hit->scope], hit->time_ns);
    return (hit->role == ROLE_LEAVE || hit->role == ROLE_RETURNED) && begin->role == ROLE_ENTER &&
           hit->scope == begin->scope && hit->probe.frame == begin->probe.frame;
}

static void add_time(struct hit_time *to, struct hit_time more)
{
    to->wall_ns += more.wall_ns;
    to->probe_ns += more.probe_ns;
}

/* Makes loose the begins of the calls that are open, and then `hit`, whose entry `call` becomes. */
static NEVER_INLINE void loosen(struct nesting *nesting, struct nested_call *top,
                                struct nested_call *call, const struct event *hit)
{
    for (const struct nested_call *open = top; open && open->outer; open = open->outer)
        nesting->loose_count++;
    for (size_t at = nesting->loose_count; top && top->outer; top = top->outer)
        nesting->loose[--at] = top;
    nesting->loose[nesting->loose_count++] = call;
    call->begin = hit;
    call->outer = NULL;
    call->children = (struct hit_time){0};
    call->place = UINT64_MAX;
    call->labels = 0;
}

static NEVER_INLINE void find_calls(struct pairer *pairer, struct nesting *nesting,
                                    const struct event *hit, size_t count)
{
    const struct event *end = hit + count;
    struct nested_call *top = nesting->calls, *next = top + 1;
    uint64_t last_ns = 0, probe_ns = 0, owed_ns = 0, *probe_at = nesting->probe_ns;

    nesting->loose_count = 0;
    nesting->has_functions = false;
    nesting->recalled_from = NULL;
    nesting->end = end;
    loosen(nesting, NULL, top, NULL);
    for (; hit < end; hit++) {
        /* As stack_stamp() does. */
        probe_ns += min_u64(owed_ns + pairer->before_ns[hit->cost], hit->time_ns - last_ns);
        owed_ns = pairer->after_ns[hit->cost];
        last_ns = hit->time_ns;
        *probe_at++ = probe_ns;

        if (BEGIN_ROLES >> hit->role & 1) {
            if (likely(begin_call(pairer, nesting, top, next, hit))) {
                top = next++;
                top->total = (struct hit_time){last_ns, probe_ns};
                continue;
            }
        } else if (likely(top->outer && ends_call(pairer, top->begin, hit))) {
            struct hit_time total = {last_ns - top->total.wall_ns, probe_ns - top->total.probe_ns};

            top->total = total;
            top->end = hit;
            if (unlikely(top->same_outer))
                add_time(&top->same_outer->covered, total);
            top = top->outer;
            add_time(&top->children, total);
            continue;
        }
        loosen(nesting, top, next, hit);
        top = next++;
    }
    loosen(nesting, top, next, end);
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

    if (stack->width != WORD_COUNTERS || stack->wait || thread->in_gap || thread->arms.count ||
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
    const struct event *end = loose[1]->begin;
    struct pair_thread *thread = thread_find(pairer, event->tid);
    struct stack *stack = thread->stack;

    if (unlikely(slices_due(pairer, thread, first->time_ns)))
        slices_take_up(pairer, thread, first->time_ns);
    struct frame *outer = stack->frames.newest;
    struct nested_calls calls = {loose[0] + 1, (size_t)(loose[1] - loose[0] - 1), &thread->info,
                                 pairer, event->hits.lane};

    if (unlikely(slices_due(pairer, thread, end[-1].time_ns)) || !fits(pairer, thread, &calls)) {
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
    if (nesting->has_functions)
        note_last_return(thread, first, end);
    loose[0]->token = outer ? outer->token : 0;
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
    for (size_t i = 0; i + 1 < nesting->loose_count; i++) {
        struct nested_call *const *loose = &nesting->loose[i];

        if (loose[0]->begin)
            hit_put(pairer, loose[0]->begin);
        if (loose[0] + 1 < loose[1])
            put_calls(pairer, nesting, event, loose);
    }
}

void hits_free(struct pairer *pairer)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (pairer->nestings[i])
            map_free(&pairer->nestings[i]->memo);
        free(pairer->nestings[i]);
    }
}
