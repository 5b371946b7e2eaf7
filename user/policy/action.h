/* What policy asks for. Each part of policy is a step from its own state and a period's counts to
 * actions. It makes no system call and reads no clock, so tests can play any history to it. */
#pragma once

#include "probes/counts.h"
#include "stream/diagnostic.h"
#include "stream/hot_functions.h"

enum action_kind {
    ACTION_PAUSE,         /* scope */
    ACTION_RESUME,        /* scope */
    ACTION_WATCH_CALLERS, /* scope */
    ACTION_MOVE_EXITS,    /* scope, exits */
    ACTION_ADD_FUNCTION,  /* function */
    ACTION_OVERHEAD,      /* overhead */
    ACTION_WARN,          /* code, text */
    ACTION_NOTICE,        /* text */
};

struct action {
    enum action_kind kind;
    uint32_t scope;
    enum exit_place exits;
    struct sampled_function function;
    struct {
        uint64_t probe_ns, target_ns;
    } overhead;
    enum diagnostic code;
    char *text;
};

/* All zeroes is empty. */
struct actions {
    struct action *items; /* a VEC */
    size_t count, capacity;
};

/* Takes over `text`. */
static inline void actions_warn(struct actions *actions, enum diagnostic code, char *text)
{
    vec_push(actions, (struct action){ACTION_WARN, .code = code, .text = text});
}

static inline void actions_free(struct actions *actions)
{
    vec_each (action, actions)
        free(action->text);
    vec_free(actions);
}

/* What a share of the target's time is a share of. The probes of a nearly idle target can be much
 * of its CPU time and still delay nothing, so it is judged as if it used a tenth of a core. */
static inline uint64_t policy_target_ns(uint64_t cpu_ns, uint64_t elapsed_ns)
{
    return cpu_ns > elapsed_ns / 10 ? cpu_ns : elapsed_ns / 10;
}

/* What the same work would have taken without the probes. */
static inline double policy_own_ns(const struct probe_counts *counts)
{
    double target_ns = (double)policy_target_ns(counts->cpu_ns, counts->elapsed_ns);
    double left_ns = target_ns - (double)counts->cost_ns;

    /* The cost is an estimate, and may pass the whole. */
    return left_ns > target_ns / 50 ? left_ns : target_ns / 50;
}
