/* The parts of summary_write_table(), and what they share. Each part writes nothing if it has
 * nothing to say. */
#pragma once

#include "output/column.h"
#include "output/table/grid.h"

struct table_sections {
    FILE *out;
    const struct profile *profile;
    const struct view *view;
    const struct row **rows; /* sorted, and only those that were hit */
    size_t row_count;
    bool estimates; /* one has been shown */
};

/* "db:query [SELECT ?]", with the thread if the profile is split. The caller frees it. */
char *sections_name(const char *name, const char *category, const char *group);
char *sections_row_name(const struct table_sections *sections, const struct row *row);

struct short_text sections_format(const struct table_sections *sections, enum column_unit unit,
                                  double value);

/* "42", and `rows=42 sql="..."`. The caller frees them. */
char *sections_argument(struct arg arg);
char *sections_arguments(const struct slow_call *call);

void sections_write_tree(const struct table_sections *sections);
void sections_write_histograms(const struct table_sections *sections);
void sections_write_slowest(const struct table_sections *sections);
void sections_write_open(const struct table_sections *sections);
void sections_write_hot(const struct table_sections *sections);
void sections_write_points(const struct table_sections *sections);
