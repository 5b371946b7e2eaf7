/* One line on standard error, after "scopetop: ". The text is cleaned, so it may hold a target's
 * raw bytes. */
#pragma once

#include "cli/command.h"

void message_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void message_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns EXIT_FAILED. */
int message_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Also points to the command's help. Returns EXIT_USAGE. */
int message_usage(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
