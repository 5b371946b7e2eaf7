/* What metrics.c keeps and metrics_text.c writes. */
#pragma once

#include "base/map.h"
#include "output/column.h"
#include "output/prometheus/metrics.h"

/* 1, 2.5 and 5 in each decade from 100 ns to 100 s. The same everywhere, so that hosts add up. */
#define SERIES_BUCKETS 28
uint64_t series_bucket_ns(size_t bucket);

/* A scope's figures are its fixed columns, by enum column_id, and then these. */
enum {
    FIGURE_SUM = COLUMN_FIXED_COUNT,
    FIGURE_REVIVED,
    FIGURE_PROBED,
    FIGURE_FIRST_BUCKET,
    FIGURE_FIRST_COUNTER = FIGURE_FIRST_BUCKET + SERIES_BUCKETS,
    FIGURE_COUNT = FIGURE_FIRST_COUNTER + EVENT_MAX_COUNTERS,
};

struct series {
    char *labels;                   /* escaped, without the braces */
    uint64_t figures[FIGURE_COUNT]; /* an instant or a value has COLUMN_CALLS alone */
    uint64_t unknown;               /* a bit for each figure */
    bool has_value;
    double value;
};

struct series_set {
    VEC(struct series *) all;
    struct map by_labels;
    struct map sources; /* by the address of a profile's row */
    struct series *other;
    uint64_t folded;
};

struct metrics {
    struct series_set scopes, instants, values;
    char *counter_labels[EVENT_MAX_COUNTERS]; /* NULL for none, or a repeated name */
    bool estimated[EVENT_MAX_COUNTERS];
    uint64_t events, lost_events, processes, skipped, warnings;
    double overhead;
};
