/* --by and --where. A call's row must be known when it begins, since what runs inside it is filed
 * beneath it. Where the row depends on a function's result, the begin therefore waits until the end
 * has brought that, and the later hits of its stack wait behind it. */
#include "pair/pair_state.h"

#include "base/clock.h"

#include <string.h>

/* For a call whose frame seems to be gone, in case it is only on a fiber that was switched away. */
#define PATIENCE_NS NS_PER_S

struct waiting_hit {
    struct hit hit; /* owns its arguments, and a reference to its thread */
    bool lacks_result, reentering, left, counted;
    uint64_t now[]; /* the stack's clock */
};

struct result_wait {
    VEC(struct waiting_hit *) hits; /* from `first` on, in order */
    size_t first;
    VEC(struct waiting_hit *) begins; /* those that lack their result, in order */
};

const struct label *hit_resolve_label(struct pairer *pairer, const struct scope *scope,
                                      const struct event *event)
{
    bool overflowed = false;
    const struct label *label = labels_resolve(&pairer->labels, scope, event, &overflowed);

    if (overflowed) {
        bool dynamic = scope->info->flags & SCOPE_DYNAMIC;
        const char *name =
            dynamic && label->category ? label->category : scope->identity->label->name;
        AUTO_FREE char *text = mem_printf(
            "'%s' has too many %s (the limit is %d a scope and %d in all), so the rest are in one "
            "%s row; use a value that repeats",
            name, dynamic ? "run-time names" : "groups", PAIR_MAX_LABELS_PER_SCOPE, PAIR_MAX_LABELS,
            PAIR_OTHER);

        pair_tell(
            pairer,
            &(struct event){.type = EVENT_WARNING, .code = DIAG_TOO_MANY_LABELS, .text = text},
            NULL);
    }
    return label;
}

void conditions_classify(struct pairer *pairer, struct hit *hit, const char *name)
{
    const struct scope *scope = hit->scope;
    const struct scope_info *info = scope->info;

    for (uint32_t i = 0; i < info->filter_count; i++) {
        const struct filter *filter = &scope->filters[i];

        hit->excluded |= !filter_holds(filter, filter->arg < hit->arg_count
                                                   ? &hit->args[filter->arg]
                                                   : &(struct arg){.type = ARG_MISSING});
    }
    if (hit->excluded || !(info->group_arg || (info->flags & SCOPE_DYNAMIC)))
        hit->label = scope->identity->label;
    else
        hit->label = hit_resolve_label(
            pairer, scope,
            &(struct event){
                .probe = {.name = name, .args = hit->args, .arg_count = hit->arg_count}});
}

/* ---- Waiting for a result. ---- */

static void copy_args(struct hit *hit, const struct arg *args, uint32_t count)
{
    struct arg *copy = NULL;

    if (count)
        args_keep(&copy, &(size_t){0}, args, count);
    hit->args = copy;
    hit->arg_count = count;
}

/* `end` is NULL if the result will not come. */
static void stop_waiting(struct result_wait *wait, size_t index, const struct hit *end)
{
    struct waiting_hit **begins = wait->begins.items, *begin = begins[index];
    AUTO_FREE const struct arg *own = begin->hit.args;
    struct arg all[SCOPE_MAX_ARGS];

    copy_args(&begin->hit, all,
              scope_join_args(begin->hit.scope->info, own, begin->hit.arg_count,
                              end ? end->args : NULL, end ? end->arg_count : 0, all));
    begin->lacks_result = false;
    memmove(begins + index, begins + index + 1, (--wait->begins.count - index) * sizeof(void *));
}

static void apply_waiting(struct pairer *pairer, struct stack *stack, struct waiting_hit *waiting)
{
    struct hit *hit = &waiting->hit;

    memcpy(stack->now, waiting->now, stack->width * sizeof *stack->now);
    stack->counted = waiting->counted;
    if (hit->role == ROLE_ENTER && hit->scope->waits_for_result)
        conditions_classify(pairer, hit, NULL);
    /* It is too late to look for its begin on other threads. */
    if (roles_apply(pairer, stack, hit) && hit->role != ROLE_RETURNED)
        report_unmatched(pairer, hit);
    thread_release(pairer, hit->thread);
    free((void *)hit->args);
    free(waiting);
    pairer->waiting_hit_count--;
}

/* Applies the hits before the first begin that still lacks its result. */
static void release(struct pairer *pairer, struct stack *stack)
{
    struct result_wait *wait = stack->wait;
    uint64_t now[WORD_COUNTERS + WORDS_PER_COUNTER * EVENT_MAX_COUNTERS];
    bool counted = stack->counted;

    memcpy(now, stack->now, stack->width * sizeof *now);
    while (wait->first < wait->hits.count && !wait->hits.items[wait->first]->lacks_result)
        apply_waiting(pairer, stack, wait->hits.items[wait->first++]);
    memcpy(stack->now, now, stack->width * sizeof *now);
    stack->counted = counted;

    if (2 * wait->first >= wait->hits.count) {
        wait->hits.count -= wait->first;
        memmove(wait->hits.items, wait->hits.items + wait->first,
                wait->hits.count * sizeof(void *));
        wait->first = 0;
    }
    if (wait->hits.count)
        return;
    vec_free(&wait->hits);
    vec_free(&wait->begins);
    free(wait);
    stack->wait = NULL;
}

/* Returns whether `hit` begins a call whose result is yet to come. */
static bool match_begin(struct result_wait *wait, const struct hit *hit)
{
    for (size_t i = wait->begins.count; i-- > 0;) {
        struct waiting_hit *begin = wait->begins.items[i];

        if (begin->hit.address != hit->address ||
            begin->hit.scope->identity != hit->scope->identity)
            continue;
        if (hit->role == ROLE_LEAVE || hit->role == ROLE_RETURNED) {
            stop_waiting(wait, i, hit);
        } else if (hit->role == ROLE_REENTER || (hit->role == ROLE_ENTER && begin->reentering)) {
            begin->reentering = hit->role == ROLE_REENTER;
            return false;
        } else if (hit->role == ROLE_ENTER) {
            stop_waiting(wait, i, NULL);
        }
        break;
    }
    return hit->role == ROLE_ENTER;
}

static void give_up_oldest(struct pairer *pairer, struct result_wait *wait, const struct hit *hit)
{
    if (!wait->begins.count)
        return;
    struct waiting_hit *oldest = wait->begins.items[0];
    bool full = pairer->waiting_hit_count >= PAIR_MAX_WAITING;

    oldest->left |= hit->address > oldest->hit.address &&
                    (ROLE_BIT(hit->role) & (ROLE_BIT(ROLE_ENTER) | ROLE_BIT(ROLE_LEAVE)));
    if (full && !oldest->left)
        pair_warn(pairer, LIMIT_RESULT);
    if (full || (oldest->left && hit->time_ns > oldest->hit.time_ns + PATIENCE_NS))
        stop_waiting(wait, 0, NULL);
}

bool conditions_apply(struct pairer *pairer, struct stack *stack, const struct hit *hit)
{
    if (likely(!stack->wait && !(hit->scope->waits_for_result && hit->role == ROLE_ENTER)))
        return roles_apply(pairer, stack, hit);

    size_t clock_size = stack->width * sizeof *stack->now;
    struct result_wait *wait = stack->wait = stack->wait ?: mem_alloc(1, sizeof *wait);
    struct waiting_hit *waiting = mem_alloc(1, sizeof *waiting + clock_size);

    waiting->hit = *hit;
    copy_args(&waiting->hit, hit->args, hit->arg_count);
    hit->thread->references++;
    memcpy(waiting->now, stack->now, clock_size);
    waiting->counted = stack->counted;
    waiting->lacks_result = hit->scope->waits_for_result && match_begin(wait, hit);
    vec_push(&wait->hits, waiting);
    if (waiting->lacks_result)
        vec_push(&wait->begins, waiting);
    pairer->waiting_hit_count++;

    give_up_oldest(pairer, wait, hit);
    release(pairer, stack);
    return false;
}

void conditions_abandon_all(struct pairer *pairer, struct stack *stack, const struct scope *scope,
                            enum outcome outcome)
{
    struct result_wait *wait = stack->wait;
    bool concerned = wait && !scope;

    for (size_t i = wait ? wait->first : 0; wait && !concerned && i < wait->hits.count; i++)
        concerned = wait->hits.items[i]->hit.scope == scope;
    if (concerned) {
        while (wait->begins.count)
            stop_waiting(wait, wait->begins.count - 1, NULL);
        release(pairer, stack);
    }
    stack_abandon_all(pairer, stack, scope, outcome);
}
