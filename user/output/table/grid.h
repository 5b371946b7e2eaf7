/* Aligned text that fits a terminal: a column of names, then columns of figures.
 *
 * When it is too wide, the columns with the highest `spare` go first. A name that is still too long
 * gets a line of its own. Text must have passed text_clean(). */
#pragma once

#include "base/text.h"
#include "output/table/summary.h"

struct grid_column {
    char *heading;
    bool left;      /* aligned; such a column, if it is last, is cut to fit */
    uint32_t spare; /* 0 is never dropped */
    uint32_t width;
    bool dropped;
};

/* All zeroes but `view` is empty. */
struct grid {
    const struct view *view;
    uint32_t names_wanted; /* figures are dropped to leave names this much; 0 for the usual */
    VEC(struct grid_column) columns;
    VEC(char *) cells; /* row by row */
};

void grid_add_column(struct grid *grid, const char *heading, bool left, uint32_t spare);
/* Takes `text` over. */
void grid_take(struct grid *grid, char *text);
void grid_add(struct grid *grid, const char *text);
/* After an empty line. Writes nothing if there is no row. */
void grid_write(struct grid *grid, FILE *out);
void grid_free(struct grid *grid);

/* A copy of at most `width` cells, which ends in dots if it was cut. The caller frees it. */
char *grid_cut(const struct view *view, const char *text, uint32_t width);

/* `share` of a bar that is `width` cells when full. The caller frees it. */
char *grid_bar(const struct view *view, double share, uint32_t width);

/* One line, wrapped at spaces if the terminal needs it. */
void grid_write_note(const struct view *view, FILE *out, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* An escape sequence, or "" without colour. */
#define GRID_BOLD(view) ((view)->colour ? "\033[1m" : "")
#define GRID_PLAIN(view) ((view)->colour ? "\033[0m" : "")
