/* Where a result goes. The file is opened before the work, so that a bad path fails at once, but
 * what it holds is kept until outfile_begin(): a failed start loses nothing and leaves nothing. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>

/* All zeroes is closed. */
struct outfile {
    FILE *file;
    const char *path; /* NULL for standard output */
    bool created, begun;
};

/* A `path` of NULL or "-" is standard output. The path must outlive `out`. */
int outfile_open(struct outfile *out, const char *path, struct error *err);

/* Whether `path` is this same regular file, as when an input would be overwritten. */
bool outfile_is(const struct outfile *out, const char *path);

/* Empties the file. Call it before the first write to `out->file`. */
int outfile_begin(struct outfile *out, struct error *err);

/* Closes, and fails if any write has. */
int outfile_close(struct outfile *out, struct error *err);

/* For AUTO(): closes if it is still open, and removes a new file that was never begun. */
void outfile_free(struct outfile *out);
