/* The options that say what to trace, shared by top, stat, record and serve. */
#pragma once

#include "cli/options.h"
#include "session/session.h"

/* All zeroes is empty. It must not move once it is finished. */
struct trace_request {
    struct session_options session; /* complete after request_finish() */
    uint64_t duration_ns;           /* 0 for no limit */

    /* As parsed. */
    struct pids pids;
    struct selection selection;
    char *counters, *command_line;
    uint64_t sample_hz;
    int returns;
};

extern const struct option_spec target_options[], what_options[], measure_options[];

/* Three items of a command's groups. */
#define TRACE_GROUPS(settings, field)                                                              \
    {"Target (one of these, or -- COMMAND)", target_options, offsetof(settings, field)},           \
        {"What to trace (all markers if none is given)", what_options, offsetof(settings, field)}, \
    {                                                                                              \
        "Measuring", measure_options, offsetof(settings, field)                                    \
    }

/* Whether -p, --cgroup or `--` was given. */
bool request_has_target(const struct trace_request *request, const struct arguments *arguments);

/* Checks for exactly one target and no stray word, and fills `session`. Returns OPTIONS_PARSED, or
 * EXIT_USAGE once it has printed the error. */
int request_finish(struct trace_request *request, const struct command *command,
                   const struct arguments *arguments);

void request_free(struct trace_request *request);

/* The word as a shell would need it typed. The caller frees it. */
char *request_quote(const char *word);
