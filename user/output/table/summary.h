/* A profile as a table for people, as JSON (docs/json.md) and as CSV. The caller checks the stream
 * for write errors. */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/stacks.h"

#include <stdio.h>

/* Which time a tree shows, where there are stacks. */
enum view_time {
    VIEW_WALL,
    VIEW_RUNNING,
    VIEW_WAITING,
    VIEW_MEASURED, /* that of the scopes' calls, without the stacks */
};

/* All zeroes is the default. */
struct view {
    bool tree, histogram;
    int time;                 /* enum view_time */
    bool idle;                /* waits for work count as waiting */
    enum profile_split split; /* what the profile was made with */
    const char *sort;         /* a column's name; NULL, or one that the profile lacks, is total */
    uint32_t width;           /* of the terminal; 0 for no limit */
    bool colour, ascii;
    bool warned; /* the reader sees the warnings anyway, so the table leaves them out */
};

/* The kinds of sampled time that the view shows, or 0 if it shows no stacks. Of a target that is
 * idle, it shows the idle time unasked. */
enum time_set view_times(const struct view *view, const struct profile *profile);

void summary_write_table(FILE *out, const struct profile *profile, const struct view *view);
void summary_write_json(FILE *out, const struct profile *profile, const struct view *view);
void summary_write_csv(FILE *out, const struct profile *profile, const struct view *view);
