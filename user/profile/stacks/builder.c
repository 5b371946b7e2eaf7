#include "profile/stacks/builder.h"

#include "profile/stacks/stacks_state.h"

/* Further threads are followed as one, whose waits are counted only when they end. */
#define MAX_THREADS 131072

static struct sampled_thread *thread_of(struct stacks_state *state, uint32_t pid, uint32_t tid)
{
    struct sampled_thread *thread = map_get(&state->threads, pid, tid);

    if (!thread && state->threads.count >= MAX_THREADS && tid)
        return thread_of(state, 0, 0);
    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        map_put(&state->threads, pid, tid, thread);
    }
    return thread;
}

static struct sum_state *sum_of(struct stacks_state *state, struct sum_state key, bool needed)
{
    const struct stack_sum *sum = &key.sum;
    const uintptr_t words[] = {(uintptr_t)sum->stack,
                               (uintptr_t)sum->scope,
                               (uintptr_t)sum->thread,
                               (uintptr_t)sum->wait,
                               (uintptr_t)sum->waker,
                               (uintptr_t)sum->waker_stack,
                               (uintptr_t)key.thread,
                               sum->pid,
                               sum->tid,
                               sum->state,
                               key.idleness};
    /* Two hashes of pointers that no target chooses, for a key of 128 bits. */
    uint64_t a = map_hash(MAP_HASH_START, words, sizeof words),
             b = map_hash(a, words, sizeof words);
    struct sum_state *found = map_get(&state->sums, a, b);

    if (found)
        return found;
    if (!needed && state->sums.count >= STACKS_MAX_SUMS) {
        state->stacks.cut = true;
        return sum_of(state,
                      (struct sum_state){.sum = {.stack = pool_other(&state->pool),
                                                 .scope = sum->scope,
                                                 .thread = pool_text(&state->pool, PAIR_OTHER),
                                                 .waker_stack = pool_stack(&state->pool, 0),
                                                 .state = sum->state},
                                         .idleness = key.idleness ? IDLE_ALWAYS : IDLE_NEVER},
                      true);
    }
    key.sum.number = (uint32_t)state->stacks.sums.count;
    found = mem_copy(&key, sizeof key);
    map_put(&state->sums, a, b, found);
    vec_push(&state->stacks.sums, &found->sum);
    return found;
}

static struct sum_state *find_sum(struct stacks_state *state, const struct thread_sample *sample,
                                  const struct node *scope, const struct sampled_thread *thread)
{
    struct stack_pool *pool = &state->pool;
    struct sum_state key = {
        .sum = {.stack = pool_stack(pool, sample->stack),
                .scope = scope,
                .thread = pool_text(pool, sample->thread_name ? sample->thread_name : ""),
                .wait = pool_text(pool, sample->wait),
                .waker = pool_text(pool, sample->waker),
                .waker_stack = pool_stack(pool, sample->waker_stack),
                .pid = state->split != SPLIT_NONE ? sample->pid : 0,
                .tid = state->split == SPLIT_THREAD ? sample->tid : 0,
                .state = sample->state}};

    key.idleness = idle_judge(state, &key.sum);
    key.thread = key.idleness == IDLE_IF_QUIET ? thread : NULL;
    return sum_of(state, key, false);
}

/* `change_ns` wraps to take time back. */
static void add_time(struct sampled_thread *thread, struct sum_state *to, uint64_t change_ns)
{
    to->sum.time_ns += change_ns;
    thread->times.ns[to->idleness ? TIME_IDLE : (enum time_kind)to->sum.state] += change_ns;
    thread->quiet_ns += to->idleness == IDLE_IF_QUIET ? change_ns : 0;
}

/* A wait that overlaps the one that was under way is that one, and says more: who ended it, for a
 * start. So it takes the place of what was counted. */
static void settle_pending(struct stacks_state *state, struct sampled_thread *thread,
                           uint64_t *begin_ns, enum thread_state next)
{
    struct sum_state *pending = thread->pending;

    if (!pending)
        return;
    thread->pending = NULL;
    if (*begin_ns >= thread->pending_end_ns || next != pending->sum.state) {
        thread->waited_until_ns = thread->pending_end_ns;
        return;
    }
    *begin_ns = min_u64(*begin_ns, thread->pending_begin_ns);
    add_time(thread, pending, 0 - thread->pending_ns);
    pending->sum.samples--;
    if (thread->pending_logged && thread->log.count &&
        vec_last(&thread->log)->sum == &pending->sum) {
        thread->log.count--;
        state->logged--;
    }
}

static const struct stack_sum *
add_sample(struct stacks_state *state, const struct thread_sample *sample, const struct node *open)
{
    struct sampled_thread *thread = thread_of(state, sample->pid, sample->tid);
    bool shared = thread == map_get(&state->threads, 0, 0), waits = sample->state != THREAD_CPU;
    uint64_t length_ns = waits ? min_u64(sample->length_ns, sample->end_ns) : 0;
    uint64_t begin_ns = sample->end_ns - length_ns, end_ns = min_u64(sample->end_ns, state->to_ns);
    uint64_t extra_ns =
        sample->weight_ns - min_u64(sample->weight_ns, waits ? sample->length_ns : 0);
    /* A list of threads may show a wait after its end has been seen. */
    bool stale = sample->under_way && (shared || sample->end_ns <= thread->waited_until_ns);

    if (sample->end_ns < state->from_ns || begin_ns > state->to_ns || stale)
        return NULL;
    settle_pending(state, thread, &begin_ns, sample->state);
    uint64_t whole_ns = sample->end_ns - begin_ns;
    begin_ns = max_u64(begin_ns, max_u64(state->from_ns, shared ? 0 : thread->waited_until_ns));
    length_ns = end_ns - min_u64(begin_ns, end_ns);

    const struct node *scope =
        (const struct node *)stack_marks_find(&state->marks, sample, (uintptr_t)open);
    struct sum_state *to = find_sum(state, sample, scope, thread);
    state->stacks.whole |= waits || to->sum.stack->depth > 1;
    add_time(thread, to, length_ns + extra_ns);
    to->sum.samples++;
    to->sum.longest_ns = max_u64(to->sum.longest_ns, whole_ns);
    bool logged = (scope || state->profile->has_results) && !shared;
    if (logged)
        call_log_add(state, thread,
                     (struct logged_sample){end_ns, length_ns, length_ns + extra_ns, &to->sum});
    if (sample->under_way) {
        thread->pending = to;
        thread->pending_begin_ns = sample->end_ns - whole_ns;
        thread->pending_end_ns = sample->end_ns;
        thread->pending_ns = length_ns + extra_ns;
        thread->pending_logged = logged;
    } else if (waits) {
        thread->waited_until_ns = sample->end_ns;
    }
    return &to->sum;
}

/* The next stream has ids and a clock of its own. */
static void start_stream(struct stacks_state *state, uint64_t start_ns)
{
    stack_table_free(&state->pool.table);
    map_each (entry, &state->threads) {
        struct sampled_thread *thread = entry->value;

        thread->pending = NULL;
        thread->waited_until_ns = 0;
    }
    state->earlier_ns = state->stacks.span_ns;
    state->from_ns = state->stacks.until_ns = start_ns;
    state->to_ns = UINT64_MAX;
}

static void advance(struct stacks_state *state, uint64_t time_ns)
{
    struct stack_profile *stacks = &state->stacks;

    stacks->until_ns = max_u64(stacks->until_ns, time_ns);
    time_ns = max_u64(min_u64(stacks->until_ns, state->to_ns), state->from_ns);
    stacks->span_ns = state->earlier_ns + time_ns - state->from_ns;
}

const struct stack_sum *stack_profile_put(struct stack_profile *stacks, const struct event *event,
                                          const struct node *open)
{
    struct stacks_state *state = (struct stacks_state *)stacks;
    const struct stack_sum *sum = NULL;

    stack_marks_put(&state->marks, event, (uintptr_t)open);
    switch (event->type) {
    case EVENT_START:
        start_stream(state, event->time_ns);
        break;
    case EVENT_FRAME:
    case EVENT_STACK:
        stack_table_put(&state->pool.table, event);
        break;
    case EVENT_STACK_SAMPLE:
        sum = add_sample(state, event->sample, open);
        break;
    case EVENT_THREAD_LIST:
        threads_replace(state, event);
        break;
    case EVENT_STACK_LOSS:
        stacks->lost_samples += event->lost;
        break;
    case EVENT_STACK_TICK:
    case EVENT_STOP:
        advance(state, event->time_ns);
        break;
    default:
        break;
    }
    stacks->cut |= state->pool.full;
    return sum;
}

static void drop_figures(struct stacks_state *state)
{
    map_each (entry, &state->threads)
        vec_free(&((struct sampled_thread *)entry->value)->log);
    map_free_values(&state->threads);
    map_free_values(&state->sums);
    map_free(&state->natures);
    vec_free(&state->stacks.sums);
    vec_free(&state->stacks.threads);
    vec_free(&state->stacks.deadlocks);
}

void stack_profile_reset(struct stack_profile *stacks, uint64_t from_ns, uint64_t to_ns)
{
    struct stacks_state *state = (struct stacks_state *)stacks;

    drop_figures(state);
    pool_clear(&state->pool);
    *stacks = (struct stack_profile){
        .generation = stacks->generation + 1, .until_ns = stacks->until_ns, .whole = stacks->whole};
    state->logged = 0;
    state->earlier_ns = 0;
    state->from_ns = from_ns;
    state->to_ns = to_ns;
}

struct stack_profile *stack_profile_new(const struct profile *profile, enum profile_split split,
                                        uint64_t start_ns)
{
    struct stacks_state *state = mem_alloc(1, sizeof *state);

    state->profile = profile;
    state->split = split;
    state->marks.tick_ns = start_ns;
    start_stream(state, start_ns);
    return &state->stacks;
}

void stack_profile_free(struct stack_profile *stacks)
{
    struct stacks_state *state = (struct stacks_state *)stacks;

    if (!stacks)
        return;
    drop_figures(state);
    pool_free(&state->pool);
    stack_marks_free(&state->marks);
    free(state);
}
