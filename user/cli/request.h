/* The options that say what to trace, shared by top, stat, record and serve. */
#pragma once

#include "cli/presets/preset.h"
#include "cli/selector_options.h"
#include "session/session.h"

/* All zeroes is empty. It must not move once it is finished. */
struct trace_request {
    struct session_options session; /* complete after resolve_request() */
    uint64_t duration_ns;           /* 0 for no limit */

    /* As parsed. */
    struct process_choice processes;
    const char *unit, *container, *user, *preset_name;
    bool wait;
    struct selection selection;
    char *counters, *command_line;
    uint64_t sample_hz;
    bool stacks, no_stacks;
    int returns;

    bool preset_by_default; /* the command's to set */
    /* From resolve_request(). The first selectors are those of the preset, if it has a name. */
    struct preset preset;
    size_t preset_selectors;
    char *found_cgroup;
    struct account account;
};

extern const struct option_spec target_options[], preset_options[], measure_options[];

/* Items of a command's groups. */
#define TRACE_GROUPS(settings, field)                                                              \
    {"Target (one of these, or -- COMMAND)", target_options, offsetof(settings, field)},           \
        {"What to trace (all markers if none is given)", selector_options,                         \
         offsetof(settings, field) + offsetof(struct trace_request, selection)},                   \
        {NULL, preset_options, offsetof(settings, field)},                                         \
    {                                                                                              \
        "Measuring", measure_options, offsetof(settings, field)                                    \
    }

/* Whether any kind of target was given. */
bool request_has_target(const struct trace_request *request, const struct arguments *arguments);

/* Checks for exactly one target and no stray word, and fills `session`. Returns OPTIONS_PARSED, or
 * EXIT_USAGE once it has printed the error. */
int request_finish(struct trace_request *request, const struct command *command,
                   const struct arguments *arguments);

void request_free(struct trace_request *request);

/* The word as a shell would need it typed. The caller frees it. */
char *request_quote(const char *word);
