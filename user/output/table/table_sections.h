/* The parts of summary_write_table(), and what they share. Each part writes nothing if it has
 * nothing to say. */
#pragma once

#include "output/column.h"
#include "output/table/grid.h"

struct sheet {
    FILE *out;
    const struct profile *profile;
    const struct view *view;
    const struct row **rows; /* sorted, and only those that were hit */
    size_t row_count;
    bool estimates; /* one has been shown */
};

/* "db:query [SELECT ?]", with the thread if the profile is split. The caller frees it. */
char *sheet_name(const char *name, const char *category, const char *group);
char *sheet_row_name(const struct sheet *sheet, const struct row *row);

struct short_text sheet_format(const struct sheet *sheet, enum column_unit unit, double value);

/* "42", and `rows=42 sql="..."`. The caller frees them. */
char *sheet_argument(struct arg arg);
char *sheet_arguments(const struct slow_call *call);

void sheet_write_tree(const struct sheet *sheet);
void sheet_write_histograms(const struct sheet *sheet);
void sheet_write_slowest(const struct sheet *sheet);
void sheet_write_open(const struct sheet *sheet);
void sheet_write_hot(const struct sheet *sheet);
void sheet_write_points(const struct sheet *sheet);
