/* Between the files that draw. Each part draws into the box or pen that it is given. */
#pragma once

#include "tui/layout.h"
#include "tui/lines.h"

/* Where the table's columns go, at some width. */
struct table {
    int thread_width, name_width, bar_width;
    bool tight, more; /* no space before units; columns are left out on the right */
    bool sliced;      /* sums may be estimates */
    bool plain;       /* no bars or sparklines, and no marks for the keys */
    struct {
        const struct field *field;
        int width;
    } columns[FIELD_MAX];
    size_t count;
};

struct button {
    const char *name, *label;
    int key;
    bool shown;
};

/* draw.c */
/* The last two always show. */
void draw_buttons(struct pen pen, const struct button *buttons, size_t count);
void draw_header(const struct top *top, struct screen *screen, struct box box, bool plain);

/* draw_table.c. The widths suit those lines. */
struct table table_fit(const struct top *top, const struct screen *screen, const struct line *lines,
                       size_t count, bool plain);
void draw_table_headings(const struct top *top, const struct table *table, struct pen pen);
void draw_table_line(const struct top *top, const struct table *table, const struct line *line,
                     struct pen pen);

/* Of a line in a tree. */
void draw_guides(const struct line *line, struct pen *pen);

/* draw_names.c */
/* A name that is too long loses its template and function arguments, or all but its group; then its
 * middle. */
void draw_fitted_name(struct pen *pen, enum style style, const char *name);
/* The anchor, with as many of the other frames as fit. `upward` is for callers. */
void draw_chain(struct pen *pen, const struct chain *chain, enum style style, enum style others,
                bool upward);

/* draw_stacks.c */
void draw_findings(const struct top *top, struct screen *screen, struct box box);
void draw_branch_headings(const struct top *top, struct pen pen, bool plain);
void draw_branch(const struct top *top, const struct line *line, struct pen pen, bool plain);
void draw_flame(const struct top *top, struct screen *screen, const struct layout *layout);
void draw_sampled_bar(struct pen pen, const struct line *line);

/* draw_lists.c: the tabs that are not the table. */
void draw_list_headings(enum tab tab, struct pen pen);
void draw_list_line(const struct top *top, enum tab tab, const struct line *line, struct pen pen);
/* It takes all the lines of `box`. */
void draw_slow_call(const struct top *top, const struct line *line, struct screen *screen,
                    struct box box);
void draw_message(const struct message *message, struct pen *pen);

/* draw_pane.c */
void draw_pane(const struct top *top, struct screen *screen, struct box box);

/* draw_menus.c */
void draw_prompt(struct pen pen, const char *label, const char *typed);
void draw_menu(const struct top *top, struct screen *screen, struct box box);

/* draw_charts.c. Each fills the pen or the box. */
void draw_bar(struct pen pen, enum style style, double share);
/* Split into running, waiting for a CPU and asleep. */
void draw_time_bar(struct pen pen, const struct measures *times, double share);
void draw_sparkline(struct pen pen, const struct model *model, const struct entry *entry,
                    enum trend trend);
void draw_histogram(struct screen *screen, struct box box, const struct histogram *histogram);

/* `text` against the right edge of the next `width` columns. */
void draw_figure(struct pen *pen, int width, enum style style, const char *text);
/* "4:07", "1:04:07". */
struct short_text draw_clock(uint64_t ns);
