#include "cli/trace.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/resolve.h"

#include <signal.h>
#include <string.h>

#define PROMPTLY_MS 1000 /* for a command to end after Ctrl-C has reached it too */
#define EXITING_MS 200   /* for one that has begun to exit */
#define SLOW_DETACH_NS NS_PER_S

struct run {
    const struct trace_request *request;
    const struct trace_hooks *hooks;
    struct loop loop;
    bool saw_event;
    bool missed_calls;
    uint64_t lost;
    size_t relayed; /* of the profile's warnings */
    char *target;
    struct diagnostic_set warned;
};

static void run_free(struct run *run)
{
    loop_close(&run->loop);
    free(run->target);
    diagnostic_set_free(&run->warned);
}

static void warn_once(struct run *run, const char *text)
{
    if (diagnostic_set_add(&run->warned, text))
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

    if (event->type == EVENT_PROBE || event->type == EVENT_HITS ||
        event->type == EVENT_STACK_SAMPLE)
        run->saw_event = true;
    else if (event->type == EVENT_LOSS)
        run->lost += event->lost;
    else if (event->type == EVENT_WARNING)
        warn_once(run, event->text);
    else if (event->type == EVENT_START && !run->target)
        run->target = mem_strdup(event->run->target);
    if (event->type == EVENT_WARNING || event->type == EVENT_SKIPPED)
        run->missed_calls |= diagnostic_means_missing_calls(event->code);
    if (run->hooks->sink.put)
        event_put(&run->hooks->sink, event);
}

static int await_command(struct loop *loop, pid_t pid)
{
    bool ended = loop_sees_end(pid, loop->interrupted ? PROMPTLY_MS : EXITING_MS);

    if (!ended && !loop->interrupted) {
        message_note("the command (pid %d) still runs, untraced; waiting for it to end", pid);
        ended = loop_await_end(loop, pid) || loop_sees_end(pid, PROMPTLY_MS);
    }
    if (ended)
        return loop_reap(pid);
    message_note("the command (pid %d) still runs, untraced, and is left running", pid);
    return EXIT_OK;
}

/* Detaches, frees the session, and returns the status of a command that was started. */
static int trace_finish(struct loop *loop)
{
    struct session_status status = session_status(loop->session);

    if (status.detach_ns >= SLOW_DETACH_NS)
        message_note("removing the probes, which takes this kernel about %s",
                     text_duration((double)status.detach_ns).text);
    session_free(loop->session);
    loop->session = NULL;
    return status.command_pid > 0 ? await_command(loop, status.command_pid) : EXIT_OK;
}

static void announce(const struct run *run)
{
    struct session_status status = session_status(run->loop.session);
    uint64_t duration_ns = run->request->duration_ns;
    AUTO_FREE char *until = duration_ns
                                ? mem_printf(" for %s", text_duration((double)duration_ns).text)
                                : mem_strdup(status.command_pid > 0 ? "" : "; Ctrl-C stops");

    if (run->request->preset.name)
        message_note("using the preset '%s'", run->request->preset.name);
    AUTO_FREE char *scopes =
        mem_printf("%s scope%s%s", text_count(status.scopes).text, status.scopes == 1 ? "" : "s",
                   status.stacks ? " and stacks" : "");
    message_note("tracing %s in %s%s", status.stacks && !status.scopes ? "stacks" : scopes,
                 run->target ? run->target : "the target", until);
}

static void explain_silence(const struct run *run)
{
    const struct session_options *options = &run->request->session;
    struct session_status status = session_status(run->loop.session);
    const char *cause = "it was idle, or its work does not pass these probes; put it under load, "
                        "or let 'scopetop top' find its hot functions";

    if (run->missed_calls)
        cause = "the probes were not in place all the time; the reason is given above";
    else if (!status.scopes && !options->selection->selectors.count)
        cause = "the target has no markers; choose functions with -f or probes with -u, as "
                "'scopetop list' shows them";
    else if (!status.scopes)
        cause = "no process of the target mapped a file that matches; see 'scopetop list'";
    else if (options->pid_count && !status.processes)
        cause = "the target ended before its work passed these probes";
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
    struct turn turn = {0};
    int code = 0;

    loop_limit(&run->loop, run->request->duration_ns);
    while (code >= 0 && !turn.target_ended && loop_goes_on(&run->loop)) {
        turn = loop_turn(&run->loop, NULL, 0, UINT64_MAX);
        relay_warnings(run);
        if (hooks->turn)
            code = hooks->turn(hooks->context, run->loop.session, err);
        if (code >= 0 && turn.signal == SIGUSR1 && hooks->poked)
            code = hooks->poked(hooks->context, run->loop.session, err);
    }
    return code;
}

/* From the armed probes to the report. Prints the first error. */
static bool trace_and_report(struct run *run)
{
    const struct trace_hooks *hooks = run->hooks;
    struct error err, report_err;

    if (hooks->started && hooks->started(hooks->context, run->loop.session, &err) < 0) {
        session_stop(run->loop.session);
        message_error("%s", err.text);
        return false;
    }
    announce(run);

    bool traced = drain_until_stop(run, &err) >= 0;
    session_stop(run->loop.session);
    if (run->loop.interrupted && isatty(STDERR_FILENO))
        fputc('\n', stderr); /* after the terminal's ^C */
    bool reported = !hooks->report || hooks->report(hooks->context, &report_err) >= 0;

    /* From the first, since the one on lost events keeps count. */
    run->relayed = 0;
    relay_warnings(run);
    if (!traced || !reported)
        message_error("%s", traced ? report_err.text : err.text);
    else if (run->lost && !hooks->profile)
        message_warning("%s events were lost, so the counts are too low",
                        text_count(run->lost).text);
    else if (!run->saw_event && !run->lost)
        explain_silence(run);
    return traced && reported;
}

int trace_run(struct trace_request *request, const struct trace_hooks *hooks)
{
    struct error err;
    AUTO(run_free) struct run run = {.request = request, .hooks = hooks};

    if (loop_open(&run.loop, false, &err) < 0 || resolve_request(request, &run.loop, &err) < 0 ||
        session_start(&request->session,
                      (struct event_sink){watch_event, &run, hooks->sink.takes_hits},
                      &run.loop.session, &err) < 0)
        return message_error("%s", err.text);
    /* Were it ignored, the kernel would discard the command's status. The command has its copy. */
    signal(SIGCHLD, SIG_DFL);

    bool worked = trace_and_report(&run);
    int status = trace_finish(&run.loop);
    return worked ? status : EXIT_FAILED;
}
