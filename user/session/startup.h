/* The steps of session_start() that decide what is traced, and refuse what cannot be. */
#pragma once

#include "probes/probes.h"
#include "session/session.h"

/* Checks the machine and the options, and chooses the marker mode and the rings. */
int startup_choose(const struct session_options *wanted, bool patches,
                   struct program_options *options, struct error *err);

struct startup {
    const struct session_options *options;
    struct target_set *target;
    struct probe_set *probes;
    struct event_queue *queue;
};

/* Plans the target's files. Fails if a selector finds nothing. */
int startup_plan(const struct startup *startup, struct error *err);

/* For a heading. The caller frees it. */
char *startup_describe_target(const struct session_options *options, pid_t command_pid);

/* A quick look, before anything is loaded: false if the processes of -p have none so far. */
bool startup_may_have_markers(const struct session_options *options);
enum stack_mode startup_stack_mode(const struct session_options *options, bool has_markers);

bool startup_batches_markers(const struct session_options *options);
/* NULL, or why nothing can be patched with these options on this processor. */
const char *startup_why_not_patch(const struct session_options *options);

/* There are fewer only if the buffer is too small for so many. */
uint32_t startup_ring_count(const struct session_options *options, bool batch);
