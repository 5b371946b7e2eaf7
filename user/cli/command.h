/* The commands. Each file defines one, and command.c lists them. Help, the manual pages and shell
 * completion are all generated from these tables. list.c or stat.c shows the pattern. */
#pragma once

#include "base/error.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct option_group;

struct example {
    const char *line; /* "scopetop stat -p 1234" */
    const char *meaning;
};

/* Each list ends with zeroes, and may be NULL. */
struct command {
    const char *name;
    const char *summary;      /* one short line, in lower case, with no full stop */
    const char *const *usage; /* what follows the command's name: "TARGET [WHAT] [OPTIONS]" */
    const char *description;  /* sentences; a newline starts a paragraph */
    const struct option_group *groups;
    const struct example *examples;
    const struct command *const *subcommands;
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct command top_command, stat_command, record_command, report_command, diff_command,
    serve_command, list_command, doctor_command, unpatch_command;

/* scopetop itself, for help; it has no name and does not run. */
extern const struct command program_command;

/* Ends with NULL. */
extern const struct command *const commands[];

const struct command *command_find(const char *name);
