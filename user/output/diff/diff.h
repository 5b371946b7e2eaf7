/* Two profiles side by side: what changed in each scope, and whether chance explains it
 * (docs/diff.md). Neither profile may be split, and both must outlive the diff. */
#pragma once

#include "output/column.h"

#define DIFF_DEFAULT_NOISE 0.05

enum diff_side {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDES,
};

enum verdict {
    VERDICT_UNKNOWN, /* not measured on one side or both */
    VERDICT_SAME,
    VERDICT_NOISE,    /* too small, or within the spread of the calls */
    VERDICT_UNTESTED, /* large enough, but there is no spread to judge it by */
    VERDICT_UNSURE,   /* twice or half at least, but too few calls show it */
    VERDICT_REAL,
};

struct change {
    struct figure figures[DIFF_SIDES];
    double share; /* of the figure before; infinite if that was 0, and NAN if unknown */
    enum verdict verdict;
    uint64_t calls_needed; /* on each side, if more calls would settle it; else 0 */
};

/* A counter may have another index on each side, or none. */
struct diff_column {
    struct column sides[DIFF_SIDES];
};

struct diff_scope {
    const struct row *rows[DIFF_SIDES]; /* NULL on the side where it was never hit */
    char *title;
    double moved_ns; /* how far its total did */
};

struct diff_failure {
    const char *rule;
    const struct diff_scope *scope;
    char *reason;
};

struct diff {
    const struct profile *profiles[DIFF_SIDES];
    const char *files[DIFF_SIDES];   /* cleaned */
    double noise;                    /* a smaller share is never called a change */
    VEC(struct diff_column) columns; /* the fixed ones first, by their id */
    VEC(struct diff_scope) scopes;   /* by how far their total moved */
    VEC(struct diff_failure) failures;
    struct warning_list warnings;
};

/* The caller sets `profiles`, `files` and `noise`, and zeroes the rest. */
void diff_build(struct diff *diff);
void diff_free(struct diff *diff);

/* A move of less than the share `least` is noise. Sums of a scope that was probed for part of the
 * run are scaled up, as estimates. */
struct change diff_change(const struct diff *diff, const struct diff_scope *scope,
                          const struct diff_column *column, double least);

/* "p99 1.00 ms -> 2.00 ms (+100%)". The caller frees it. */
char *diff_describe(const struct diff_column *column, const struct change *change);
const char *diff_verdict_name(enum verdict verdict);
struct short_text diff_format_share(double share);
