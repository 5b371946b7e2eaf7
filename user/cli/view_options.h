/* The options that choose a view of a profile, shared by stat and report. */
#pragma once

#include "cli/options.h"
#include "output/table/summary.h"

extern const struct option_spec view_options[];

/* An item of a command's groups; `field` is a struct view. */
#define VIEW_GROUP(settings, field)                                                                \
    {                                                                                              \
        "View", view_options, offsetof(settings, field)                                            \
    }

/* Checks --sort, which may name one of `counters` (-e's list, or NULL if any name might do).
 * Returns OPTIONS_PARSED, or EXIT_USAGE once it has printed the error. */
int view_check(const struct view *view, const struct command *command, const char *counters);

/* For a name that view_check() could not judge before the run. */
void view_warn_of_sort(const struct view *view, const struct profile *profile);

/* Sets the width, colour and character set that suit `file`. */
void view_fit(struct view *view, FILE *file);
