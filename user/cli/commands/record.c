#include "base/clock.h"
#include "base/text.h"
#include "cli/files/outfile.h"
#include "cli/files/private_file.h"
#include "cli/message.h"
#include "cli/trace.h"
#include "recording/filter/slow.h"
#include "recording/filter/window.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define SLOW_BYTES (128U << 20)
#define WINDOW_BYTES (256U << 20)
#define IDLE_TICK_NS (60 * NS_PER_S)

struct settings {
    struct trace_request trace;
    const char *output;
    uint64_t slower_than_ns, last_ns, last_bytes;
};

struct recorder {
    const struct settings *settings;
    struct slow_filter *slow;

    /* Either these two, */
    struct outfile out;
    struct recording_writer *writer;
    /* or these. The window goes to `partial` first, so that `path` is always whole. */
    struct window *window;
    char *path, *partial;
    unsigned snapshots;
};

static const struct option_spec own_options[] = {
    {"output", 'o', "FILE", "Write the recording there. Required.",
     OPTION(option_path, struct settings, output)},
    {"slower-than", 0, "TIME",
     "Keep only the outermost calls slower than that, with all inside them.",
     OPTION(option_duration, struct settings, slower_than_ns)},
    {"last", 0, "TIME",
     "Keep a rolling window in memory. Write it at the end, and at each SIGUSR1, which also leaves "
     "it as "
     "FILE.1, FILE.2 and so on.",
     OPTION(option_seconds, struct settings, last_ns)},
    {"last-memory", 0, "SIZE", "The most memory that the window may take; 256MB by default.",
     OPTION(option_size, struct settings, last_bytes)},
    {0},
};

static void tell_written(const struct recorder *recorder, const char *name,
                         struct recording_size size)
{
    bool large = size.bytes >= 1U << 20;

    if (recorder->slow) {
        struct slow_counts counts = slow_filter_counts(recorder->slow);

        message_note("kept %s of %s outermost calls, as slower than %s",
                     text_count(counts.kept).text, text_count(counts.seen).text,
                     text_duration((double)recorder->settings->slower_than_ns).text);
    }
    AUTO_FREE char *hits = mem_printf("%s probe hits", text_count(size.hits - size.lost).text);
    AUTO_FREE char *stacks =
        mem_printf("%s%s stacks", size.hits ? " and " : "", text_count(size.samples).text);
    message_note("wrote %s%s to %s (%.1f %s)", size.hits || !size.samples ? hits : "",
                 size.samples ? stacks : "", name, (double)size.bytes / (large ? 1 << 20 : 1 << 10),
                 large ? "MB" : "KB");
}

static int stream_started(void *context, struct session *session, struct error *err)
{
    struct recorder *recorder = context;
    int failure = outfile_begin(&recorder->out, err);

    (void)session;
    if (failure)
        return failure;
    recording_writer_attach(recorder->writer, fileno(recorder->out.file));
    recording_writer_flush(recorder->writer);
    return recording_writer_check(recorder->writer, err);
}

static int stream_turn(void *context, struct session *session, struct error *err)
{
    (void)session;
    return recording_writer_check(((struct recorder *)context)->writer, err);
}

static int stream_report(void *context, struct error *err)
{
    struct recorder *recorder = context;
    int failure = recording_writer_check(recorder->writer, err);

    if (!failure)
        failure = outfile_close(&recorder->out, err);
    tell_written(recorder, recorder->out.path ? recorder->out.path : "standard output",
                 recording_writer_size(recorder->writer));
    return failure;
}

static int open_stream(struct recorder *recorder, struct trace_hooks *hooks)
{
    const char *path = recorder->out.path;

    if (isatty(fileno(recorder->out.file)))
        return message_usage(&record_command,
                             "a recording is binary; give -o a file, not a terminal");
    if (!path && recorder->settings->trace.session.command)
        return message_usage(&record_command,
                             "the command's output would mix with the recording; give -o a file");
    recorder->writer = recording_writer_new(-1, path ? path : "standard output");
    *hooks = (struct trace_hooks){.sink = recording_writer_sink(recorder->writer),
                                  .started = stream_started,
                                  .turn = stream_turn,
                                  .report = stream_report};
    return OPTIONS_PARSED;
}

static int create_partial(struct recorder *recorder, struct error *err)
{
    free(recorder->partial);
    recorder->partial = mem_printf("%s.partial-XXXXXX", recorder->path);

    int fd = mkostemp(recorder->partial, O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno,
                         "cannot create a file beside %s: %s; name another place with -o",
                         recorder->path, strerror(errno));
    private_file_adopt(fd);
    return fd;
}

static int window_report(void *context, struct error *err)
{
    struct recorder *recorder = context;
    AUTO_CLOSE int fd = create_partial(recorder, err);

    if (fd < 0)
        return fd;

    struct recording_writer *writer = recording_writer_new(fd, recorder->settings->output);
    window_write(recorder->window, writer);
    struct recording_size size = recording_writer_size(writer);
    int failure = recording_writer_check(writer, err);
    recording_writer_free(writer);

    /* A part of the window is better than nothing, but not than an earlier whole. */
    if (failure && (!size.bytes || !access(recorder->path, F_OK))) {
        unlink(recorder->partial);
        return failure;
    }
    if (rename(recorder->partial, recorder->path))
        return error_set(err, -errno, "cannot replace %s: %s; the recording is in %s",
                         recorder->path, strerror(errno), recorder->partial);
    tell_written(recorder, recorder->settings->output, size);
    return failure;
}

/* The next write replaces the file, and this may be the one moment that the user wanted. */
static void keep_snapshot(struct recorder *recorder)
{
    for (;;) {
        AUTO_FREE char *name = mem_printf("%s.%u", recorder->path, ++recorder->snapshots);

        if (!link(recorder->path, name)) {
            message_note("it is also kept as %s", name);
            return;
        }
        if (errno != EEXIST) {
            message_warning("cannot keep it as %s: %s; copy it before the next write", name,
                            strerror(errno));
            return;
        }
    }
}

static int window_poked(void *context, struct session *session, struct error *err)
{
    (void)session;
    if (window_report(context, err))
        message_warning("%s; the window is still in memory", err->text);
    else
        keep_snapshot(context);
    return 0;
}

static int open_window(struct recorder *recorder, struct trace_hooks *hooks)
{
    const struct settings *settings = recorder->settings;
    struct stat status;
    struct error err;

    if (!recorder->out.path || fstat(fileno(recorder->out.file), &status) ||
        !S_ISREG(status.st_mode) || !(recorder->path = realpath(recorder->out.path, NULL)))
        return message_usage(&record_command,
                             "--last replaces its file at each write; give -o a regular file");
    outfile_free(&recorder->out);

    /* Find out now, not after days. */
    AUTO_CLOSE int fd = create_partial(recorder, &err);
    if (fd < 0)
        return message_error("%s", err.text);
    unlink(recorder->partial);

    recorder->window =
        window_new(settings->last_ns, settings->last_bytes ? settings->last_bytes : WINDOW_BYTES);
    *hooks = (struct trace_hooks){
        .sink = window_sink(recorder->window), .poked = window_poked, .report = window_report};
    return OPTIONS_PARSED;
}

static void recorder_free(struct recorder *recorder)
{
    slow_filter_free(recorder->slow);
    window_free(recorder->window);
    recording_writer_free(recorder->writer);
    outfile_free(&recorder->out);
    free(recorder->path);
    free(recorder->partial);
}

static int record(struct settings *settings)
{
    AUTO(recorder_free) struct recorder recorder = {.settings = settings};
    struct trace_hooks hooks = {0};
    struct error err;

    if (!settings->output)
        return message_usage(&record_command, "name the recording, as in -o run.scopetop");
    if (settings->last_bytes && !settings->last_ns)
        return message_usage(&record_command, "--last-memory needs --last, as in --last 30s");
    if (outfile_open(&recorder.out, settings->output, &err))
        return message_error("%s", err.text);

    int status =
        settings->last_ns ? open_window(&recorder, &hooks) : open_stream(&recorder, &hooks);
    if (status != OPTIONS_PARSED)
        return status;
    if (settings->slower_than_ns) {
        /* A window needs every tick to move on. */
        struct slow_options options = {settings->slower_than_ns,
                                       settings->last_ns ? 0 : IDLE_TICK_NS, SLOW_BYTES};

        recorder.slow = slow_filter_new(options, hooks.sink);
        hooks.sink = slow_filter_sink(recorder.slow);
    }
    hooks.context = &recorder;
    settings->trace.session.thread_states = true;
    return trace_run(&settings->trace, &hooks);
}

static int run(int argc, char **argv)
{
    struct settings settings = {.trace.session.stacks = STACKS_IF_ALONE};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&record_command, argc, argv, &settings, &arguments);

    if (status == OPTIONS_PARSED)
        status = request_finish(&settings.trace, &record_command, &arguments);
    if (status == OPTIONS_PARSED)
        status = record(&settings);
    request_free(&settings.trace);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "write every event to a recording",
    .usage = (const char *const[]){"TARGET [WHAT] [OPTIONS] -o FILE", NULL},
    .description =
        "Traces like stat, and writes the events to a file as they come. The file needs no binary "
        "to be "
        "read, and opens even if the recorder is killed. Look at it with report, top or diff.\n"
        "With --slower-than or --last it can run for days and keep only what matters.",
    .groups = (const struct option_group[]){TRACE_GROUPS(struct settings, trace),
                                            {"Recording", own_options, 0},
                                            {0}},
    .examples =
        (const struct example[]){
            {"scopetop record -p 1234 -d 10s -o run.scopetop", "Ten seconds of every marker."},
            {"scopetop record -p 1234 -f 'handle*' --slower-than 50ms -o slow.scopetop",
             "Only the slow requests, with all inside them."},
            {"scopetop record -p 1234 --last 30s -o flight.scopetop",
             "A flight recorder: SIGUSR1 writes the last 30 seconds."},
            {0},
        },
    .run = run,
};
