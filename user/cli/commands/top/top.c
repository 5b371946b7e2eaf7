#include "cli/commands/top/top_run.h"

#include "base/clock.h"
#include "cli/message.h"
#include "cli/resolve.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#define BARE_SAMPLE_HZ 99    /* not a round number, which could beat with the target's timers */
#define PRESET_OVERHEAD 0.03 /* so that with the stacks, the view stays within 5% */
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define EXITING_MS 200 /* for a command that has begun to exit */

struct settings {
    struct trace_request trace;
    uint64_t interval_ns;
    const char *sort, *command_output;
    bool batch, tree, per_thread, since_start, no_sample;
};

#define SETTING(type, field) OPTION(type, struct settings, field)

static const struct option_spec own_options[] = {
    {"interval", 'i', "TIME", "How often the figures change: 1s unless given, and at least 100ms.",
     SETTING(option_seconds, interval_ns)},
    {"batch", 'b', NULL,
     "Print plain text at each interval, as happens anyway when the output is not a terminal.",
     SETTING(option_flag, batch)},
    {"tree", 0, NULL, "Start with the scopes, nested as they call each other.",
     SETTING(option_flag, tree)},
    {"per-thread", 0, NULL, "Start with a line for each thread and scope.",
     SETTING(option_flag, per_thread)},
    {"sort", 0, "COLUMN", "Start sorted by that column, such as self, calls, p99 or name.",
     SETTING(option_text, sort)},
    {"since-start", 0, NULL, "Start with the figures since the start, not the recent ones.",
     SETTING(option_flag, since_start)},
    {"no-sample", 0, NULL, "Take no samples, and so no stacks, and choose no function to probe.",
     SETTING(option_flag, no_sample)},
    {"command-output", 0, "FILE",
     "Append the output of -- COMMAND to this file, not to a new temporary one.",
     SETTING(option_path, command_output)},
    {0},
};

static void add(void *context, const char *pattern)
{
    session_add(((struct top_run *)context)->loop.session, pattern);
}

static void remove_probes(void *context, const char *name)
{
    session_remove(((struct top_run *)context)->loop.session, name);
}

static void drill(void *context, const char *name, const char *const *sampled, size_t count)
{
    session_drill(((struct top_run *)context)->loop.session, name, sampled, count);
}

static size_t search(void *context, const char *text, char **names, size_t most, bool *complete)
{
    return session_search(((struct top_run *)context)->loop.session, text, names, most, complete);
}

static void estimate(void *context, const char *pattern)
{
    session_estimate(((struct top_run *)context)->loop.session, pattern);
}

static bool estimated(void *context, double *share)
{
    return session_estimated(((struct top_run *)context)->loop.session, share);
}

static void patch(void *context)
{
    session_patch(((struct top_run *)context)->loop.session);
}

static void settings_free(struct settings *settings)
{
    request_free(&settings->trace);
}

static void run_free(struct top_run *run)
{
    terminal_close(run->terminal);
    command_output_close(&run->output, false);
    recording_close(run->recording);
    top_free(run->top);
    free(run->preset);
    screen_free(&run->screen);
    nonblocking_close(&run->text);
    loop_close(&run->loop);
}

/* A counter's name cannot be judged until the stream has begun. */
static int check_sort(const char *sort, bool any_counter)
{
    struct fields fields;

    fields_list(&fields, &(struct profile){0}, WINDOW_LAST, false);
    if (!sort || any_counter || fields_find(&fields, sort))
        return OPTIONS_PARSED;

    const char *names[FIELD_MAX + 1] = {0};
    for (size_t i = 0; i < fields.count; i++)
        names[i] = fields.items[i].name;
    AUTO_FREE char *choices = options_join_choices(names);
    return message_usage(&top_command, "--sort: there is no column '%s'; choose %s, or a counter",
                         sort, choices);
}

static int check_recording(const struct settings *settings, const struct arguments *arguments)
{
    const struct trace_request *trace = &settings->trace;
    const char *path = arguments->operands.items[0];

    if (arguments->operands.count > 1)
        return message_usage(&top_command,
                             "top browses one recording; 'scopetop report' merges several");
    if (!path[strspn(path, "0123456789")] && access(path, F_OK) != 0)
        return message_usage(&top_command, "there is no recording '%s'; for a process, write -p %s",
                             path, path);
    if (trace->selection.selectors.count || trace->counters || trace->sample_hz ||
        trace->duration_ns || trace->preset_name)
        return message_usage(&top_command, "what was traced is settled in a recording; filter it "
                                           "with the / key, or with 'scopetop report'");
    return check_sort(settings->sort, true);
}

static int check(struct settings *settings, const struct arguments *arguments, bool replay)
{
    if (settings->interval_ns < MIN_INTERVAL_NS)
        return message_usage(&top_command, "--interval: at least 100ms, which is how often events "
                                           "are read from a quiet target");
    if (settings->tree && settings->per_thread)
        return message_usage(&top_command, "give one of --tree and --per-thread; the keys 1 to 3 "
                                           "switch between the views");
    if (settings->no_sample && settings->trace.sample_hz)
        return message_usage(&top_command, "give one of --sample and --no-sample");
    if (settings->command_output && !arguments->after_dashes)
        return message_usage(&top_command, "--command-output needs a command to start, after --");
    return replay ? check_recording(settings, arguments)
                  : check_sort(settings->sort, settings->trace.counters);
}

static int open_display(struct top_run *run, bool batch, struct error *err)
{
    bool interactive = !batch && terminal_is_usable();
    int code = loop_open(&run->loop, interactive, err);

    screen_init(&run->screen, 0, 0, !terminal_is_utf8());
    nonblocking_open(&run->text, STDOUT_FILENO);
    return code < 0 || !interactive ? code : terminal_open(&run->terminal, err);
}

static void warn_of_sort(const struct top *top)
{
    const char *unknown = top_choices(top).unknown_sort;

    if (unknown)
        message_warning("--sort: there is no column '%s', so the order was by total", unknown);
}

/* Plain text waits for its reader, but still gives way to a signal. */
static int finish_text(struct top_run *run)
{
    struct pollfd fds[] = {{run->text.fd, POLLOUT, 0}, {run->loop.signal_fd, POLLIN, 0}};

    while (nonblocking_is_busy(&run->text) && poll(fds, ARRAY_LEN(fds), -1) > 0 && !fds[1].revents)
        nonblocking_flush(&run->text, 0);
    if (run->text.failure && run->text.failure != EPIPE && !run->terminal)
        return message_error("cannot write to standard output: %s", strerror(run->text.failure));
    return EXIT_OK;
}

static int browse_recording(struct top_run *run, const char *path)
{
    struct error err;

    if (recording_open(path, &run->recording, &err) < 0)
        return message_error("%s", err.text);
    if (run->terminal)
        terminal_enter(run->terminal);
    top_loop(run);
    if (run->terminal)
        terminal_leave(run->terminal);
    else if (top_model(run->top)->stopped)
        top_print_frame(run);
    else
        return message_error("interrupted before the end of %s", path);
    warn_of_sort(run->top);
    return finish_text(run);
}

static int start_session(struct top_run *run, struct settings *settings, struct error *err)
{
    struct session_options *options = &settings->trace.session;
    const struct preset *preset = &settings->trace.preset;

    settings->trace.preset_by_default = !options->selection->selectors.count;
    int code = resolve_request(&settings->trace, &run->loop, err);
    if (code < 0)
        return code;
    if (preset->name) {
        run->preset = text_clean(preset->description ? preset->description : preset->name);
        if (!options->max_overhead)
            options->max_overhead = PRESET_OVERHEAD;
    }
    if (options->command) {
        code = command_output_open(&run->output, settings->command_output, err);
        if (code < 0)
            return code;
        options->command_output_fd = run->output.fd;
    }
    /* Whatever was selected, the user may drill into it. */
    if (!settings->no_sample && options->stacks == STACKS_IF_SAMPLING)
        options->stacks = STACKS_WANTED;
    if (!settings->no_sample && options->stacks == STACKS_REFUSED && !options->sample_hz)
        options->sample_hz = BARE_SAMPLE_HZ;
    options->may_patch = run->terminal != NULL;
    options->pick_hot = !settings->no_sample;
    return session_start(options, top_sink(run->top), &run->loop.session, err);
}

/* The command is never killed, and never waited for: its output is safe without us. */
static int settle_command(struct top_run *run, pid_t pid)
{
    bool runs = !loop_sees_end(pid, EXITING_MS);

    if (runs)
        message_note("the command (pid %d) still runs, untraced; 'kill %d' ends it", pid, pid);
    command_output_close(&run->output, runs);
    return runs ? EXIT_OK : loop_reap(pid);
}

static void await_detach(struct top_run *run)
{
    struct timespec soon;

    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_sec++;
    if (!run->detaching || pthread_timedjoin_np(run->detacher, NULL, &soon) == 0)
        return;
    message_note("removing the probes, which is slow on this kernel");
    pthread_join(run->detacher, NULL);
}

static int watch_target(struct top_run *run, struct settings *settings)
{
    const struct session_options *options = &settings->trace.session;
    struct error err;

    if (start_session(run, settings, &err) < 0)
        return message_error("%s", err.text);
    /* Were it ignored, the kernel would discard the command's status. */
    signal(SIGCHLD, SIG_DFL);

    struct session_status started = session_status(run->loop.session);
    pid_t command_pid = started.command_pid;
    top_set_tracing(run->top,
                    (struct top_tracing){.capped = options->max_overhead > 0,
                                         .patching = started.patching,
                                         .can_patch = started.can_patch,
                                         .bare_samples = options->stacks == STACKS_REFUSED,
                                         .preset = run->preset,
                                         .output_path = run->output.shown_path});
    const char *target = top_model(run->top)->profile->run.target;
    if (run->terminal)
        terminal_enter(run->terminal);
    else
        message_note("tracing %s", target ? target : "the target");
    top_loop(run);
    if (run->terminal)
        terminal_leave(run->terminal);

    bool by_itself = run->verdict == TOP_GO_ON && !run->loop.interrupted;
    top_stop_session(run, NULL);
    if (run->verdict == TOP_QUIT_WITH_COMMAND) {
        AUTO_FREE char *command = top_stat_command(&settings->trace, run->top);
        AUTO_FREE char *line = mem_printf("%s\n", command);

        nonblocking_write(&run->text, line, strlen(line));
    } else if (!run->terminal || by_itself) {
        top_print_frame(run);
    }

    int status = finish_text(run);
    warn_of_sort(run->top);
    await_detach(run);
    int command_status = command_pid > 0 ? settle_command(run, command_pid) : EXIT_OK;
    return status ? status : command_status;
}

static int run_top(int argc, char **argv)
{
    AUTO(settings_free) struct settings settings = {.interval_ns = NS_PER_S};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&top_command, argc, argv, &settings, &arguments);
    if (status != OPTIONS_PARSED)
        return status;

    bool replay = arguments.operands.count && !request_has_target(&settings.trace, &arguments);
    status = check(&settings, &arguments, replay);
    if (status != OPTIONS_PARSED)
        return status;

    AUTO(run_free)
    struct top_run run = {.interval_ns = settings.interval_ns,
                          .duration_ns = settings.trace.duration_ns,
                          .loop.signal_fd = -1};
    const struct top_actions actions = {&run,   add,      remove_probes, drill,
                                        search, estimate, estimated,     patch};
    struct error err;

    run.top = top_new(&(struct top_options){
        .actions = replay ? NULL : &actions,
        .tab = settings.tree         ? TAB_PATHS
               : settings.per_thread ? TAB_BY_THREAD
                                     : TAB_SCOPES,
        .tab_is_set = settings.tree || settings.per_thread || settings.sort ||
                      settings.trace.selection.selectors.count,
        .since_start = settings.since_start,
        .sort = settings.sort,
    });
    if (open_display(&run, settings.batch, &err) < 0)
        return message_error("%s", err.text);
    if (replay)
        return browse_recording(&run, arguments.operands.items[0]);
    if (run.terminal && !request_has_target(&settings.trace, &arguments)) {
        pid_t pid = top_pick_process(&run);

        if (!pid)
            return EXIT_OK;
        vec_push(&settings.trace.processes.ids, pid);
    }
    status = request_finish(&settings.trace, &top_command, &arguments);
    return status == OPTIONS_PARSED ? watch_target(&run, &settings) : status;
}

const struct command top_command = {
    .name = "top",
    .summary = "see where a program's time goes, live or in a recording",
    .usage = (const char *const[]){"[TARGET] [WHAT] [OPTIONS]", "FILE [OPTIONS]", NULL},
    .description =
        "Shows where the target's threads run and wait, as a call tree with the main findings "
        "above it. With nothing selected it also times the target's markers, or what the preset of "
        "a known program names, or else the hot functions, those two within 5% overhead. With no "
        "target it lists the processes.\n"
        "One key each shows callers, source lines, a flame graph, threads and the slowest calls. "
        "Enter times the selected function or opens its details, d probes the functions that it "
        "calls, a searches all functions, x removes a probe, c quits and prints the equivalent "
        "stat command, and ? lists every key.\n"
        "The output of -- COMMAND goes to a file, which the view can show. Quitting leaves the "
        "command running.",
    .groups = (const struct option_group[]){TRACE_GROUPS(struct settings, trace),
                                            {"View", own_options, 0},
                                            {0}},
    .examples =
        (const struct example[]){
            {"scopetop -p redis-server", "See where a process spends its time, and why it waits."},
            {"scopetop top -p 1234 -f 'handle_*' --tree", "Start from functions that you know."},
            {"scopetop top -p 1234 --batch --interval 10s >> top.log", "Keep a plain log."},
            {"scopetop top run.rec", "Browse a recording."},
            {0},
        },
    .run = run_top,
};
