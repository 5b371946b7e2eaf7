/* A grid of character cells to draw into. It knows no terminal, so a test can read it back.
 *
 * Drawing is clipped to the grid. Text must have passed text_clean(). */
#pragma once

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <wchar.h>

enum style {
    STYLE_PLAIN,
    STYLE_DIM,
    STYLE_STRONG,
    STYLE_LABEL,
    STYLE_TITLE,
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD,
    STYLE_BLOCKED,
    /* These have a background of their own. */
    STYLE_HEADING,
    STYLE_ACTIVE,
    STYLE_ALERT,
    STYLE_FLAME,
    STYLE_FLAME_OTHER,
    STYLE_FLAME_WAITING,
    STYLE_COUNT,
};

struct cell {
    wchar_t glyph; /* 0 in the right half of a wide one */
    uint8_t style;
    bool selected;
    uint16_t click; /* the key that a click here stands for, or 0 */
};

struct screen {
    int width, height;
    bool ascii;
    struct cell *cells;
    locale_t utf8;
};

/* Some columns of one line. Writing moves `x` on, and stops at `end`. */
struct pen {
    struct screen *screen;
    int x, y, end;
};

struct box {
    int x, y, width, height;
};

void screen_init(struct screen *screen, int width, int height, bool ascii);
void screen_free(struct screen *screen);
/* Also blanks it. */
void screen_resize(struct screen *screen, int width, int height);
/* NULL outside the grid. */
struct cell *screen_at(const struct screen *screen, int x, int y);
/* The columns that `text` takes. */
int screen_measure(const struct screen *screen, const char *text);
/* One line as UTF-8, without trailing blanks, and a newline. */
void screen_print_line(const struct screen *screen, int y, FILE *out);
/* Breaks `text` at spaces to fit `box`. Returns the lines that it needs, which may be more. */
int screen_wrap(struct screen *screen, struct box box, enum style style, const char *text);

struct pen screen_pen(struct screen *screen, int y);
/* On a line of `box`; it writes nothing if the box has no such line. */
struct pen box_pen(struct screen *screen, struct box box, int line);

static inline int pen_room(const struct pen *pen)
{
    return pen->end - pen->x;
}

/* Splits off the next `width` columns. */
struct pen pen_take(struct pen *pen, int width);
/* Text that does not fit ends in an ellipsis. */
void pen_put(struct pen *pen, enum style style, const char *text);
void pen_printf(struct pen *pen, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Text that does not fit loses its middle, since long names differ at both ends. */
void pen_put_name(struct pen *pen, enum style style, const char *text);
/* Writes against the right end, which then moves left. Writes nothing unless it all fits. */
void pen_put_right(struct pen *pen, enum style style, const char *text);
void pen_repeat(struct pen *pen, enum style style, wchar_t glyph, int count);

/* These act on all that is left of the pen, and do not move it. */
void pen_clear(struct pen pen, enum style style);
void pen_select(struct pen pen);
void pen_on_click(struct pen pen, int key);
