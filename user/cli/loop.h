/* The one place where a command waits: for events, for signals, for -d, and for descriptors of its
 * own. Signals are blocked and read, never handled or ignored, so that a command that we start
 * inherits the dispositions that we were given. */
#pragma once

#include "session/session.h"

#include <poll.h>

#define LOOP_MAX_FDS 4 /* of the caller's */

struct loop {
    struct session *session; /* the caller's to set; NULL while there is none */
    int signal_fd;
    uint64_t deadline_ns;
    bool interrupted;
};

struct turn {
    int signal; /* one that does not interrupt, such as SIGUSR1 or SIGWINCH; or 0 */
    bool target_ended;
};

/* Call it before session_start(). `with_terminal` adds the signals of job control and resizing. */
int loop_open(struct loop *loop, bool with_terminal, struct error *err);
void loop_close(struct loop *loop);

/* The run ends that long from now; 0 is no limit. */
void loop_limit(struct loop *loop, uint64_t duration_ns);
bool loop_goes_on(const struct loop *loop);

/* Waits until `until_ns` at the latest, then delivers the session's events and takes one signal.
 * Fills the `revents` of `fds`. */
struct turn loop_turn(struct loop *loop, struct pollfd *fds, size_t count, uint64_t until_ns);

/* Whether the process ends within that time. */
bool loop_sees_end(pid_t pid, int within_ms);
/* Waits for its end, or for a signal to stop. Returns whether it ended. */
bool loop_await_end(struct loop *loop, pid_t pid);
/* Reaps a command that has ended, and returns the status that a shell would give. */
int loop_reap(pid_t pid);
