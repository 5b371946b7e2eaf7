/* The commands. Each file defines one, and main.c lists them. */
#pragma once

#include "base/error.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct command {
    const char *name;
    const char *summary;
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct command top_command, stat_command, record_command, report_command, diff_command,
    serve_command, list_command, doctor_command;
