/* Chooses functions for a live view that was given none: those that are on most of the sampled
 * stacks. It goes on as the samples add up, so work that starts later is found too. The cap decides
 * how much of the time each is probed. */
#pragma once

#include "policy/action.h"

#define AUTO_SELECT_PERIOD_NS UINT64_C(300000000)

/* All zeroes to start. */
struct auto_select {
    struct map offered; /* the functions that have been asked for */
    uint32_t chosen;    /* how many of them could be probed; the caller counts */
    uint32_t idle_steps;
};

/* `hot` counts from the start of the run, and is sorted here. */
void auto_select_step(struct auto_select *select, struct hot_functions *hot,
                      struct actions *actions);
void auto_select_free(struct auto_select *select);
