/* The keys that change what is probed. A new probe's cost is predicted first, and a dear one is
 * added only once the user has agreed. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct top;

/* A probe that waits for its predicted cost, or for the user's answer. */
struct wanted_probe {
    char *pattern;
    bool predicting, drill;
    bool patch; /* what is asked is instead whether to turn patching on */
    VEC(char *) callees;
};

struct probing {
    struct wanted_probe wanted;
    char question[400]; /* in MODE_ASK */
    char *awaited;      /* a function that was asked for, to select when its line comes */
};

/* Each says so in the hint if it cannot act. */
bool probing_is_possible(struct top *top);
void probing_add(struct top *top, const char *pattern);
void probing_add_selected(struct top *top);
/* Returns whether anything was asked of the tracer. */
bool probing_drill(struct top *top);
void probing_remove(struct top *top);
/* Asks first. */
void probing_offer_patching(struct top *top);

void probing_free(struct probing *probing);

/* Looks for the prediction. Returns whether it has come. */
bool probing_poll(struct top *top);
/* The user's answer in MODE_ASK. */
void probing_answer(struct top *top, bool yes);
