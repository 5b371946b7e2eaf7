/* A tracing session: finds the target, plans and attaches probes, and delivers the event stream.
 *
 * All calls come from one thread, and the sink is called only inside them, though one that
 * `takes_hits` may then be called by several (stream/lane.h). Planning, attaching and
 * detaching run on the session's own threads, which block every signal, so no call but
 * session_start() and session_free() takes long. */
#pragma once

#include "base/error.h"
#include "linux/account.h"
#include "plan/selector.h"
#include "stream/event.h"

#include <sys/types.h>

#define SESSION_MAX_READERS 8

enum marker_mode {
    MARKERS_AUTO,
    MARKERS_BATCH,
    MARKERS_TRAP,
};

enum stacks_choice {
    STACKS_IF_SAMPLING, /* if `sample_hz` is given */
    STACKS_IF_ALONE,    /* also if there are no selectors and no markers */
    STACKS_WANTED,
    STACKS_REFUSED, /* `sample_hz` then finds only the function that is running */
};

/* Must outlive the session. Zeroes are the defaults. */
struct session_options {
    /* Exactly one of these three. */
    const pid_t *pids;
    size_t pid_count;
    char *const *command; /* ends with NULL */
    const char *cgroup;

    bool no_children;
    int command_output_fd; /* if above 0: the command's stdout and stderr; its stdin is /dev/null */
    const struct account *command_account; /* or NULL, to run it as scopetop runs */
    const char *command_line;              /* scopetop's own, for the record */

    const struct selection *selection;
    const char *counters; /* the lists of -e, joined with commas */
    enum stacks_choice stacks;
    uint32_t sample_hz; /* 0 for the default */
    enum marker_mode markers;
    bool fast_returns;
    bool patch;     /* time functions through jumps written into the target */
    bool may_patch; /* session_patch() may be called */
    uint64_t buffer_bytes;
    uint64_t readers;    /* up to SESSION_MAX_READERS */
    double max_overhead; /* a share: 0.05 */
    bool thread_states;  /* one EVENT_OFF_CPU for each switch */
    bool pick_hot;       /* with no selector and no markers, choose functions by sampling */
};

/* The bounds of `buffer_bytes`. A ring must hold a few of the largest records, and be whole pages
 * on every machine; and the kernel never swaps it out. */
#define SESSION_LEAST_BUFFER_BYTES (64 << 10)
uint64_t session_most_buffer_bytes(void);

struct session;

/* On success every probe is armed and a command is running. On failure nothing is left behind. */
int session_start(const struct session_options *options, struct event_sink sink,
                  struct session **out, struct error *err);

/* Readable when session_drain() should be called: by fill level, and ten times a second. */
int session_fd(const struct session *session);

/* Delivers what has arrived, without waiting. Returns false once the target has ended. */
bool session_drain(struct session *session);

/* Now, on the stream's clock. */
uint64_t session_now_ns(const struct session *session);

/* Disarms and delivers the rest, down to EVENT_STOP. */
void session_stop(struct session *session);

struct session_status {
    size_t scopes, sites, processes;
    bool stacks;
    bool patching, can_patch; /* it is on; session_patch() is worth offering */
    bool batched;             /* markers */
    uint64_t detach_ns;       /* about how long session_free() will take */
    pid_t command_pid;        /* the caller reaps it */
};

struct session_status session_status(struct session *session);

/* Requests of the live view. Each returns at once and is answered by an EVENT_NOTICE. */

/* Probes the functions that `-f pattern` would. */
void session_add(struct session *session, const char *pattern);
/* Removes the probes of every scope with this name. */
void session_remove(struct session *session, const char *name);
/* Probes what the named function calls: directly, through pointers, and by its samples. */
void session_drill(struct session *session, const char *name, const char *const *sampled,
                   size_t sampled_count);
/* Turns patching on, for the functions that are probed and those to come. */
void session_patch(struct session *session);

/* Starts to count, for a moment, the calls of what `-f pattern` would probe. It has no notice. */
void session_estimate(struct session *session, const char *pattern);
/* False until the latest estimate is ready. `*share` is then how much those probes would add to the
 * target's time, which may be over 1; or NAN if the pattern finds nothing. */
bool session_estimated(struct session *session, double *share);

/* The target's function names that contain `text`, in any case, best first: at most `most`. The
 * caller frees each name. Symbols load in the background; `*complete` is false until they have. */
size_t session_search(struct session *session, const char *text, char **names, size_t most,
                      bool *complete);

/* Detaches. Safe on NULL. */
void session_free(struct session *session);
