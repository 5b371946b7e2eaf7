/* The run that stat, record and serve share: start, announce, drain until told to stop, report,
 * detach, and settle the exit status. It prints each EVENT_WARNING once, every error, and the
 * likely cause if no event was seen.
 *
 * A command that was started is never killed. If -d ends first, its status is waited for; after a
 * signal it is left running, unless it ends promptly. */
#pragma once

#include "cli/request.h"
#include "profile/profile.h"

/* Each hook may be NULL. One that fails ends the run with EXIT_FAILED. */
struct trace_hooks {
    struct event_sink sink; /* gets events from before started() until before report() */
    void *context;
    /* Every probe is armed; the "tracing" line follows. The time for outfile_begin(). */
    int (*started)(void *context, struct session *session, struct error *err);
    /* After each drain: at least ten times a second, and far more often under load. */
    int (*turn)(void *context, struct session *session, struct error *err);
    /* SIGUSR1, after a drain. Without this hook the signal does nothing. */
    int (*poked)(void *context, struct session *session, struct error *err);
    /* After EVENT_STOP and before the detach, which can be slow. Also after turn() or poked() has
     * failed, but not if started() has. */
    int (*report)(void *context, struct error *err);
    /* May be NULL. What the sink feeds; its own warnings are printed too. */
    const struct profile *profile;
};

/* Returns the exit status. */
int trace_run(struct trace_request *request, const struct trace_hooks *hooks);
