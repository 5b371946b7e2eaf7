#include "cli/files/outfile.h"
#include "cli/message.h"
#include "cli/trace.h"
#include "cli/view_options.h"

struct stat_run {
    struct trace_request trace;
    struct view view;
    int format;
    const char *path;

    struct outfile out;
    struct profile *profile;
    struct pairer *pairer;
};

static const char *const format_names[] = {"table", "json", "csv", NULL};
static void (*const writers[])(FILE *, const struct profile *, const struct view *) = {
    summary_write_table, summary_write_json, summary_write_csv};

static const struct option_spec output_options[] = {
    OPTION_FORMAT(struct stat_run, format, format_names),
    OPTION_OUTPUT(struct stat_run, path),
    {0},
};

static void stat_free(struct stat_run *run)
{
    if (run->pairer) {
        pair_free(run->pairer);
        profile_free(run->profile);
    }
    outfile_free(&run->out);
    request_free(&run->trace);
}

static int write_summary(void *context, struct error *err)
{
    struct stat_run *run = context;
    int code = outfile_begin(&run->out, err);

    if (code < 0)
        return code;
    view_warn_of_sort(&run->view, run->profile);
    view_fit(&run->view, run->out.file);
    run->view.warned = isatty(fileno(run->out.file)) && isatty(STDERR_FILENO);
    writers[run->format](run->out.file, run->profile, &run->view);
    return outfile_close(&run->out, err);
}

static int run_stat(int argc, char **argv)
{
    AUTO(stat_free) struct stat_run run = {.trace.session.stacks = STACKS_IF_ALONE};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&stat_command, argc, argv, &run, &arguments);
    struct error err;

    if (status == OPTIONS_PARSED)
        status = request_finish(&run.trace, &stat_command, &arguments);
    if (status == OPTIONS_PARSED)
        status = view_check(&run.view, &stat_command, run.trace.counters ? run.trace.counters : "");
    if (status != OPTIONS_PARSED)
        return status;
    if (outfile_open(&run.out, run.path, &err) < 0)
        return message_error("%s", err.text);

    run.profile = profile_new(run.view.split);
    run.pairer = pair_new(profile_observer(run.profile));
    return trace_run(&run.trace,
                     &(struct trace_hooks){pair_sink(run.pairer), &run, .report = write_summary,
                                           .profile = run.profile});
}

const struct command stat_command = {
    .name = "stat",
    .summary = "trace, then print a summary",
    .usage = (const char *const[]){"-p PID [OPTIONS]", "--cgroup PATH [OPTIONS]",
                                   "[OPTIONS] -- COMMAND [ARGS]", NULL},
    .description =
        "Counts and times every call of the chosen scopes until -d has passed, Ctrl-C is pressed "
        "or the "
        "target ends, then prints what it saw.\n"
        "A command that it starts is never killed, and its exit status becomes scopetop's.",
    .groups =
        (const struct option_group[]){
            TRACE_GROUPS(struct stat_run, trace),
            VIEW_GROUP(struct stat_run, view),
            {"Output", output_options, 0},
            {0},
        },
    .examples =
        (const struct example[]){
            {"scopetop stat -p $(pidof redis-server) -f getCommand -f processCommand -d 5s --tree",
             "Time two functions of a running server, and show which calls which."},
            {"scopetop stat -p 1234 -u postgresql:query --by 'sql(arg0)' --sort p99",
             "Time PostgreSQL's queries, a row for each statement."},
            {"scopetop stat -e default --format json -o run.json -- ./bench",
             "Start a program, and save its markers' times and hardware counters."},
            {0},
        },
    .run = run_stat,
};
