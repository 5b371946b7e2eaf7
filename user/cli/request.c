#include "cli/request.h"

#include "cli/message.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define MAX_SAMPLE_HZ 100000 /* the kernel's default perf_event_max_sample_rate */

enum {
    RETURNS_SAFE,
    RETURNS_FAST
};

static int parse_counters(const struct option_spec *spec, void *field, const char *text,
                          struct error *err)
{
    char **list = field;

    (void)spec;
    if (!*text)
        return error_set(err, -EINVAL, "no event is named; try -e default");
    AUTO_FREE char *before = *list;
    *list = before ? mem_printf("%s,%s", before, text) : mem_strdup(text);
    return 0;
}

static const struct option_type counters_type = {.parse = parse_counters};

static const char *const marker_modes[] = {
    [MARKERS_AUTO] = "auto", [MARKERS_BATCH] = "batch", [MARKERS_TRAP] = "trap", NULL};
static const char *const return_modes[] = {[RETURNS_SAFE] = "safe", [RETURNS_FAST] = "fast", NULL};

#define FIELD(type, field) OPTION(type, struct trace_request, field)

const struct option_spec target_options[] = {
    {"pid", 'p', "PID|NAME",
     "Running processes, by id or by name, and their descendants, present and future. Repeatable, "
     "or a list with commas.",
     FIELD(option_processes, processes)},
    {"unit", 0, "NAME", "Every process of a systemd unit.", FIELD(option_text, unit)},
    {"container", 0, "ID|NAME", "Every process of a container.", FIELD(option_text, container)},
    {"cgroup", 0, "PATH", "Every process of a cgroup v2 subtree: a container or a service.",
     FIELD(option_directory, session.cgroup)},
    {"wait", 0, NULL, "Wait for the named process, unit or container to start.",
     FIELD(option_flag, wait)},
    {"user", 0, "NAME",
     "Run -- COMMAND as that user. Otherwise it runs as scopetop does: under sudo, as root.",
     FIELD(option_text, user)},
    {"no-children", 0, NULL, "Leave descendants out.", FIELD(option_flag, session.no_children)},
    {0},
};

const struct option_spec preset_options[] = {
    {"preset", 0, "NAME",
     "Trace what suits a known program: postgres, redis, nginx, mariadb, python, jvm, one of your "
     "own, or a file. 'auto' recognises the program, as top does unless given 'none' or a "
     "selector.",
     FIELD(option_text, preset_name)},
    {0},
};

const struct option_spec measure_options[] = {
    {"duration", 'd', "TIME",
     "Stop after that long, as in 10s or 2m. Otherwise at Ctrl-C, SIGTERM or the target's end.",
     FIELD(option_seconds, duration_ns)},
    {"event", 'e', "EVENT[,EVENT]",
     "Count these in each scope, by their perf names. 'default' gives IPC and the branch and cache "
     "miss rates. Repeatable.",
     FIELD(counters_type, counters)},
    {"stacks", 0, NULL,
     "Find where threads run and wait, as call stacks. The default in top, and in stat and record "
     "when there is nothing else to trace.",
     FIELD(option_flag, stacks)},
    {"no-stacks", 0, NULL, "Take no stacks.", FIELD(option_flag, no_stacks)},
    {"sample", 0, "HZ",
     "Take the stacks of running threads that often, rather than at up to 311 Hz. They also name "
     "the hot functions inside each scope.",
     FIELD(option_rate, sample_hz)},
    {"max-overhead", 0, "PERCENT",
     "Keep the probes under that share of the target's time, as in 5%. What costs more is probed "
     "in slices of time, and shows its coverage.",
     FIELD(option_percent, session.max_overhead)},
    {"patch", 0, NULL,
     "Time functions through jumps written into the target's code, where that is safe: tens of "
     "nanoseconds a call, not microseconds. The code is restored at the end.",
     FIELD(option_flag, session.patch)},
    {"markers", 0, "MODE", "How markers report: in batches, or by a trap each, as counters need.",
     OPTION_CHOICE(struct trace_request, session.markers, marker_modes)},
    {"returns", 0, "MODE",
     "How a function's end is seen. 'fast' uses the kernel's return probe, which can crash a "
     "program that throws or switches stacks.",
     OPTION_CHOICE(struct trace_request, returns, return_modes)},
    {"buffer", 0, "SIZE",
     "Total size of the rings, as in 64MB. Raise it if a burst of events is lost.",
     FIELD(option_size, session.buffer_bytes)},
    {"readers", 0, "N",
     "How many threads may read batched events, each from a ring of its own: 1, 2, 4 or 8. By "
     "default one for every four CPUs.",
     FIELD(option_count, session.readers)},
    {0},
};

char *request_quote(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%.,:/@";

    if (*word && !word[strspn(word, plain)])
        return mem_strdup(word);

    char *quoted = mem_alloc(4 * strlen(word) + 3, 1), *at = quoted;
    *at++ = '\'';
    for (; *word; word++)
        at = *word == '\'' ? stpcpy(at, "'\\''") : mempcpy(at, word, 1);
    *at = '\'';
    return quoted;
}

static char *join_command_line(char *const *argv)
{
    VEC(char) line = {0};

    for (const char *word = "scopetop"; word; word = *argv++) {
        AUTO_FREE char *quoted = request_quote(word);

        for (const char *at = quoted; *at; at++)
            vec_push(&line, *at);
        vec_push(&line, *argv ? ' ' : '\0');
    }
    return line.items;
}

static int count_targets(const struct trace_request *request, const struct arguments *arguments)
{
    return (request->processes.ids.count || request->processes.names.count) + !!request->unit +
           !!request->container + !!request->session.cgroup + !!arguments->after_dashes;
}

bool request_has_target(const struct trace_request *request, const struct arguments *arguments)
{
    return count_targets(request, arguments) > 0;
}

int request_finish(struct trace_request *request, const struct command *command,
                   const struct arguments *arguments)
{
    struct session_options *session = &request->session;
    char **started = arguments->after_dashes;
    int targets = count_targets(request, arguments);

    if (arguments->operands.count && (!started || arguments->operands.items[0] != started[0]))
        return message_usage(command,
                             targets ? "unexpected '%s'; give each pattern its own option, and "
                                       "quote it so that the shell leaves it alone"
                                     : "unexpected '%s'; name a process with -p PID, or put -- "
                                       "before a command to start",
                             arguments->operands.items[0]);
    if (targets != 1)
        return message_usage(
            command,
            "%s; give one of -p PID, -p NAME, --unit, --container, --cgroup and -- COMMAND",
            targets ? "more than one kind of target" : "no target");
    if (request->wait && !request->processes.names.count && !request->unit && !request->container)
        return message_usage(command, "--wait needs a name to wait for, as in -p nginx --wait");
    if (request->user && !started)
        return message_usage(command, "--user needs a command to start, after --");
    if (started && !started[0])
        return message_usage(command, "no command follows --");
    if (request->session.readers > SESSION_MAX_READERS ||
        request->session.readers & (request->session.readers - 1))
        return message_usage(command, "--readers must be 1, 2, 4 or 8");
    if (request->sample_hz > MAX_SAMPLE_HZ)
        return message_usage(command, "--sample: at most %d Hz; 997 suits most programs",
                             MAX_SAMPLE_HZ);
    if (session->buffer_bytes > session_most_buffer_bytes())
        return message_usage(command,
                             "--buffer: at most %" PRIu64 "MB on this machine, since it is never "
                             "swapped out; 256MB holds a large burst",
                             session_most_buffer_bytes() >> 20);
    if (session->buffer_bytes && session->buffer_bytes < SESSION_LEAST_BUFFER_BYTES)
        message_warning("--buffer: %" PRIu64 " bytes is too little, so it is %dKB; for megabytes, "
                        "write it like 64MB",
                        session->buffer_bytes, SESSION_LEAST_BUFFER_BYTES >> 10);
    if (request->stacks && request->no_stacks)
        return message_usage(command, "give one of --stacks and --no-stacks");

    if (request->stacks || request->no_stacks)
        session->stacks = request->stacks ? STACKS_WANTED : STACKS_REFUSED;
    request->command_line = join_command_line(arguments->argv);
    session->pids = request->processes.ids.items;
    session->pid_count = request->processes.ids.count;
    session->command = started;
    session->command_line = request->command_line;
    session->selection = &request->selection;
    session->counters = request->counters;
    session->sample_hz = (uint32_t)request->sample_hz;
    session->fast_returns = request->returns == RETURNS_FAST;
    return OPTIONS_PARSED;
}

void request_free(struct trace_request *request)
{
    process_choice_free(&request->processes);
    preset_free(&request->preset);
    free(request->found_cgroup);
    account_free(&request->account);
    selection_free(&request->selection);
    free(request->counters);
    free(request->command_line);
}
