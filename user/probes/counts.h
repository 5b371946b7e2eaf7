/* What the probes have done in a period, as plain data for policy. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

/* Stands for all markers, which share their probes. No traced scope has this id. */
#define MARKERS_SCOPE 0

/* Where a function's returns are seen. */
enum exit_place {
    EXITS_OWN,        /* its own exits, and those of the functions that it ends by jumping to */
    EXITS_AT_JUMPS,   /* its own exits, and those jumps */
    EXITS_IN_CALLERS, /* after each call of it */
};

struct scope_counts {
    uint32_t scope;
    const char *name;
    bool capped;   /* scopetop chose it, so it is under the default cap */
    bool detached; /* it is listed this once more */
    enum exit_place exits;
    bool can_use_callers, can_use_jumps;

    uint64_t cost_ns; /* of all its hits */
    uint64_t entries, stepped_exits;
    uint64_t tail_callee_hits; /* whoever called the callee */
    uint64_t in_callers_ns;    /* the part of the cost that is for sites in its callers */
};

struct probe_counts {
    uint64_t now_ns, elapsed_ns;
    uint64_t cpu_ns;  /* the target's, with the probes' */
    uint64_t cost_ns; /* of every hit, of a scope or not */
    uint32_t stepped_hit_ns;
    /* The entries of the functions being estimated, and what timing those calls would have cost. */
    uint64_t estimate_calls, estimate_cost_ns;
    /* Those that were hit or have changed, and all whose exits are in their callers. */
    VEC(struct scope_counts) scopes;
};
