/* The figures of a row as a table of columns, for every view that shows or sorts them. */
#pragma once

#include "base/text.h"
#include "profile/profile.h"

enum column_unit {
    UNIT_COUNT,
    UNIT_NS,
    UNIT_RATIO, /* 1.25 */
    UNIT_SHARE, /* 0.05, shown as 5.0% */
};

enum column_id {
    COLUMN_CALLS,
    COLUMN_UNWOUND,
    COLUMN_OPEN,
    COLUMN_UNMATCHED,
    COLUMN_UNTIMED,
    COLUMN_TOTAL,
    COLUMN_SELF,
    COLUMN_MIN,
    COLUMN_MEAN,
    COLUMN_MAX,
    COLUMN_P50,
    COLUMN_P90,
    COLUMN_P99,
    COLUMN_P999,
    COLUMN_CPU,
    COLUMN_RUNQUEUE,
    COLUMN_BLOCKED,
    COLUMN_PROBE_COST,
    COLUMN_FIXED_COUNT,
    COLUMN_COVERAGE = COLUMN_FIXED_COUNT,
    /* These take an index. */
    COLUMN_COUNTER,
    COLUMN_SELF_COUNTER,
    COLUMN_METRIC,
};

struct column {
    const char *name;  /* its heading, and for --sort: "p99" */
    const char *field; /* in JSON and CSV: "p99_ns" */
    enum column_unit unit;
    enum column_id id;
    uint32_t index;
};

extern const struct column fixed_columns[COLUMN_FIXED_COUNT];
extern const struct column coverage_column;

struct column column_counter(const struct profile *profile, uint32_t index, bool self);
struct column column_metric(uint32_t metric);

/* By name or field, in any case. With a NULL profile, no counter is found. */
bool column_find(const struct profile *profile, const char *name, struct column *out);

struct figure column_figure(const struct column *column, const struct profile *profile,
                            const struct row *row);

/* Of the durations, for the columns from COLUMN_MIN to COLUMN_P999. The mean's is 1. */
double column_quantile(enum column_id id);

/* "-" if unknown, and "~" before an estimate. With `ascii`, µs is "us". */
struct short_text column_format(enum column_unit unit, struct figure figure, bool ascii);

/* The profile's rows, largest first and unknown last, or by name if `sort` is "name". See struct
 * view. The caller frees the array, which has profile->rows.count items. */
const struct row **column_sort_rows(const struct profile *profile, const char *sort);

/* Copies, largest first, that end with zeroes. The caller frees them. */
const struct node **column_sort_children(const struct node *parent);
struct hot_function *column_sort_hot(const struct hot_function *hot, size_t count);

/* A fixed column without a double's rounding. Returns false if it is unknown. */
bool column_integer(enum column_id id, const struct profile *profile, const struct row *row,
                    uint64_t *out);

/* A counter's figure as a whole number from 0 to INT64_MAX. */
uint64_t column_round(double value);

bool column_row_was_hit(const struct row *row);
