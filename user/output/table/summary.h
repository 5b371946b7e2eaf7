/* A profile as a table for people, as JSON (docs/json.md) and as CSV. The caller checks the stream
 * for write errors. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* All zeroes is the default. */
struct view {
    bool tree, histogram;
    enum profile_split split; /* what the profile was made with */
    const char *sort;         /* a column's name; NULL, or one that the profile lacks, is total */
    uint32_t width;           /* of the terminal; 0 for no limit */
    bool colour, ascii;
    bool warned; /* the reader sees the warnings anyway, so the table leaves them out */
};

void summary_write_table(FILE *out, const struct profile *profile, const struct view *view);
void summary_write_json(FILE *out, const struct profile *profile, const struct view *view);
void summary_write_csv(FILE *out, const struct profile *profile, const struct view *view);
