#include "cli/trace.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "cli/message.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define PROMPTLY_MS 1000 /* for a command to end after Ctrl-C has reached it too */
#define EXITING_MS 200   /* for one that has begun to exit */
#define SLOW_DETACH_NS NS_PER_S
#define REMEMBERED_WARNINGS 4096

struct run {
    const struct trace_request *request;
    const struct trace_hooks *hooks;
    struct session *session;
    int signal_fd;
    bool interrupted, saw_event;
    uint64_t lost;
    size_t relayed; /* of the profile's warnings */
    char *target;
    struct map warned; /* by hash */
};

static void run_free(struct run *run)
{
    mem_auto_close(&run->signal_fd);
    free(run->target);
    map_free(&run->warned);
}

static void warn_once(struct run *run, const char *text)
{
    AUTO_FREE char *clean = text_clean(text); /* as the profile will have it */
    uint64_t hash = map_hash(MAP_HASH_START, clean, strlen(clean));

    if (map_get(&run->warned, hash, 0))
        return;
    if (run->warned.count == REMEMBERED_WARNINGS)
        map_free(&run->warned);
    map_put(&run->warned, hash, 0, run);
    message_warning("%s", text);
}

static void relay_warnings(struct run *run)
{
    const struct profile *profile = run->hooks->profile;

    while (profile && run->relayed < profile->warnings.count)
        warn_once(run, profile->warnings.items[run->relayed++]);
}

static void watch_event(void *context, const struct event *event)
{
    struct run *run = context;

    if (event->type == EVENT_PROBE || event->type == EVENT_CALL_RUN)
        run->saw_event = true;
    else if (event->type == EVENT_LOSS)
        run->lost += event->lost;
    else if (event->type == EVENT_WARNING)
        warn_once(run, event->text);
    else if (event->type == EVENT_START && !run->target)
        run->target = mem_strdup(event->run->target);
    if (run->hooks->sink.put)
        event_put(&run->hooks->sink, event);
}

int trace_open_signals(struct error *err)
{
    struct sigaction hangup;
    sigset_t signals;

    /* Blocked, never handled or ignored: a command inherits dispositions, and those stay as ours
     * were. A blocked SIGINT arrives even where a shell has ignored it for a background job. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);

    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        return error_set(err, -errno, "cannot watch for signals: %s", strerror(errno));
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd;
}

/* 0 if none is pending. */
static uint32_t take_signal(int signal_fd)
{
    struct signalfd_siginfo info;

    return read(signal_fd, &info, sizeof info) == sizeof info ? info.ssi_signo : 0;
}

/* Whether the process ended before a signal to stop, or promptly after one. */
static bool await_end(int pid_fd, int signal_fd)
{
    struct pollfd fds[] = {{pid_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};

    while (poll(fds, ARRAY_LEN(fds), -1) > 0) {
        if (fds[0].revents)
            return true;
        if (take_signal(signal_fd) != SIGUSR1)
            return poll(fds, 1, PROMPTLY_MS) > 0;
    }
    return false;
}

static int await_command(pid_t pid, int signal_fd, bool interrupted)
{
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd end = {pid_fd, POLLIN, 0};
    bool ended = pid_fd < 0 || poll(&end, 1, interrupted ? PROMPTLY_MS : EXITING_MS) > 0;
    int status;

    if (!ended && !interrupted) {
        message_note("the command (pid %d) still runs, untraced; waiting for it to end", pid);
        ended = await_end(pid_fd, signal_fd);
    }
    if (!ended) {
        message_note("the command (pid %d) still runs, untraced, and is left running", pid);
        return EXIT_OK;
    }
    if (waitpid(pid, &status, 0) < 0)
        return message_error("the command's exit status is not known: %s", strerror(errno));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Detaches, frees the session, and returns the status of a command that was started. */
static int trace_finish(struct session *session, int signal_fd, bool interrupted)
{
    struct session_status status = session_status(session);

    if (status.detach_ns >= SLOW_DETACH_NS)
        message_note("removing the probes, which takes this kernel about %s",
                     text_duration((double)status.detach_ns).text);
    session_free(session);
    return status.command_pid > 0 ? await_command(status.command_pid, signal_fd, interrupted)
                                  : EXIT_OK;
}

static void announce(const struct run *run)
{
    struct session_status status = session_status(run->session);
    uint64_t duration_ns = run->request->duration_ns;
    AUTO_FREE char *until = duration_ns
                                ? mem_printf(" for %s", text_duration((double)duration_ns).text)
                                : mem_strdup(status.command_pid > 0 ? "" : "; Ctrl-C stops");

    message_note("tracing %s scope%s in %s%s", text_count(status.scopes).text,
                 status.scopes == 1 ? "" : "s", run->target ? run->target : "the target", until);
}

static void explain_silence(const struct run *run)
{
    const struct session_options *options = &run->request->session;
    struct session_status status = session_status(run->session);
    const char *cause = "it was idle, or its work does not pass these probes; put it under load, "
                        "or let 'scopetop top' find its hot functions";

    if (!status.scopes && !options->selection->selectors.count)
        cause = "the target has no markers; choose functions with -f or probes with -u, as "
                "'scopetop list' shows them";
    else if (!status.scopes)
        cause = "no process of the target mapped a file that matches; see 'scopetop list'";
    else if (options->no_children)
        cause = "it was idle, or its children do the work and --no-children left them out";
    else if (options->command)
        cause = "the command did not reach these probes; a function that the compiler inlined is "
                "not called, so try its caller";
    message_note("no events were seen: %s", cause);
}

static int drain_until_stop(struct run *run, struct error *err)
{
    const struct trace_hooks *hooks = run->hooks;
    uint64_t duration_ns = run->request->duration_ns;
    uint64_t deadline_ns = duration_ns ? clock_now_ns() + duration_ns : UINT64_MAX;
    struct pollfd fds[] = {{session_fd(run->session), POLLIN, 0}, {run->signal_fd, POLLIN, 0}};
    bool alive = true;
    int code = 0;

    for (uint64_t now_ns;
         code >= 0 && alive && !run->interrupted && (now_ns = clock_now_ns()) < deadline_ns;) {
        struct timespec timeout = {.tv_nsec = (long)MIN(deadline_ns - now_ns, NS_PER_S / 2)};

        if (ppoll(fds, ARRAY_LEN(fds), &timeout, NULL) < 0 && errno != EINTR)
            return error_set(err, -errno, "cannot wait for events: %s", strerror(errno));
        uint32_t signal = fds[1].revents ? take_signal(run->signal_fd) : 0;
        run->interrupted = signal && signal != SIGUSR1;
        alive = session_drain(run->session);
        relay_warnings(run);
        if (hooks->turn)
            code = hooks->turn(hooks->context, run->session, err);
        if (code >= 0 && signal == SIGUSR1 && hooks->poked)
            code = hooks->poked(hooks->context, run->session, err);
    }
    return code;
}

/* From the armed probes to the report. Prints the first error. */
static bool trace_and_report(struct run *run)
{
    const struct trace_hooks *hooks = run->hooks;
    struct error err, report_err;

    if (hooks->started && hooks->started(hooks->context, run->session, &err) < 0) {
        session_stop(run->session);
        message_error("%s", err.text);
        return false;
    }
    announce(run);

    bool traced = drain_until_stop(run, &err) >= 0;
    session_stop(run->session);
    if (run->interrupted && isatty(STDERR_FILENO))
        fputc('\n', stderr); /* after the terminal's ^C */
    bool reported = !hooks->report || hooks->report(hooks->context, &report_err) >= 0;

    /* From the first, since the one on lost events keeps count. */
    run->relayed = 0;
    relay_warnings(run);
    if (!traced || !reported)
        message_error("%s", traced ? report_err.text : err.text);
    else if (run->lost && !hooks->profile)
        message_warning(
            "%s events were lost, so the counts are too low; raise --buffer, or trace less",
            text_count(run->lost).text);
    else if (!run->saw_event && !run->lost)
        explain_silence(run);
    return traced && reported;
}

int trace_run(const struct trace_request *request, const struct trace_hooks *hooks)
{
    struct error err;
    AUTO(run_free)
    struct run run = {.request = request, .hooks = hooks, .signal_fd = trace_open_signals(&err)};

    if (run.signal_fd < 0 ||
        session_start(&request->session,
                      (struct event_sink){watch_event, &run, hooks->sink.takes_call_runs},
                      &run.session, &err) < 0)
        return message_error("%s", err.text);
    /* Were it ignored, the kernel would discard the command's status. The command has its copy. */
    signal(SIGCHLD, SIG_DFL);

    bool worked = trace_and_report(&run);
    int status = trace_finish(run.session, run.signal_fd, run.interrupted);
    return worked ? status : EXIT_FAILED;
}
