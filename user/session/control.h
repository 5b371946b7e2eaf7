/* The control thread. It follows the target, serves the live view's requests, steps policy and
 * carries out its actions. While it runs, it alone uses the target and the probes. */
#pragma once

#include "probes/probes.h"
#include "session/timer.h"
#include "stream/hot_functions.h"

enum request_kind {
    REQUEST_ADD,
    REQUEST_REMOVE,
    REQUEST_DRILL,
    REQUEST_ESTIMATE,
    REQUEST_NAMES,
    REQUEST_PATCH,
};

struct control_request {
    enum request_kind kind;
    char *text;
    VEC(char *) sampled;
};

struct control_options {
    struct target_set *target;
    struct probe_set *probes;
    struct event_queue *queue;
    struct timer *timer;
    int64_t clock_offset_ns;
    double max_overhead;
    bool load_names;
    /* If not NULL, functions are chosen from what this gives. */
    void (*hot_functions)(void *context, struct hot_functions *hot);
    bool suggest_patch; /* in a warning about cost */
    /* NULL, or why nothing can be patched. It takes long enough for hot probes to break the cap. */
    const char *(*why_not_patch)(void *context);
    void *context;
};

struct control;

int control_start(const struct control_options *options, struct control **out, struct error *err);
/* Waits for the thread to end. Safe on NULL. */
void control_free(struct control *control);

/* From any thread. Takes over what the request points at. */
void control_submit(struct control *control, struct control_request request);
/* See session_estimate(). From any thread. */
bool control_estimate(const struct control *control, double *share);
