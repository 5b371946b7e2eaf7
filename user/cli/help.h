/* --help, from the command and option tables. */
#pragma once

#include "cli/options.h"

/* To standard output. Returns the exit status. */
int help_print(const struct command *command);

/* The option's help, with its choices if it has any. The caller frees it. */
char *help_describe_option(const struct option_spec *spec);
