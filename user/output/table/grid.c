#include "output/table/grid.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#define GAP 2
#define NAME_WANTED 28 /* figures are dropped to leave names this much */
#define NAME_MOST 72   /* one long name must not push every row's figures out of sight */
#define TAIL_WANTED 20 /* the same for a last column of text */

/* The bytes of the longest start of `text` that fits in `most` cells; `*width` is its cells. */
static size_t measure(const char *text, uint32_t most, uint32_t *width)
{
    size_t at = 0;

    for (*width = 0; text[at];) {
        size_t size = 1;
        wchar_t c;

        while ((text[at + size] & 0xc0) == 0x80)
            size++;
        /* Outside a UTF-8 locale, each character counts as one cell. */
        int cells =
            size > 1 && mbrtowc(&c, text + at, size, &(mbstate_t){0}) == size ? wcwidth(c) : 1;
        if (*width + (uint32_t)abs(cells) > most)
            break;
        *width += (uint32_t)abs(cells);
        at += size;
    }
    return at;
}

static uint32_t width_of(const char *text)
{
    uint32_t width;

    measure(text, UINT32_MAX, &width);
    return width;
}

void grid_add_column(struct grid *grid, const char *heading, bool left, uint32_t spare)
{
    vec_push(&grid->columns,
             (struct grid_column){mem_strdup(heading), left, spare, width_of(heading), false});
}

void grid_take(struct grid *grid, char *text)
{
    struct grid_column *column = &grid->columns.items[grid->cells.count % grid->columns.count];
    uint32_t width = width_of(text);

    column->width = MAX(column->width, width);
    vec_push(&grid->cells, text);
}

void grid_add(struct grid *grid, const char *text)
{
    grid_take(grid, mem_strdup(text));
}

/* What the columns after the first need. */
static uint32_t figures_width(const struct grid *grid)
{
    uint32_t width = 0;

    for (size_t i = 1; i < grid->columns.count; i++) {
        const struct grid_column *column = &grid->columns.items[i];
        bool tail = column->left && i + 1 == grid->columns.count && !column->spare;

        if (!column->dropped && column->width)
            width += GAP + (tail ? MIN(column->width, TAIL_WANTED) : column->width);
    }
    return width;
}

static void fit(struct grid *grid)
{
    struct grid_column *names = &grid->columns.items[0];
    uint32_t room = grid->view->width;

    names->width = MIN(names->width, NAME_MOST);
    while (room &&
           MIN(names->width, MAX(grid->names_wanted, NAME_WANTED)) + figures_width(grid) > room) {
        struct grid_column *sparest = names;

        vec_each (column, &grid->columns) {
            if (!column->dropped && column->spare > sparest->spare)
                sparest = column;
        }
        if (sparest == names)
            break;
        sparest->dropped = true;
    }
    if (room)
        names->width = MIN(names->width, room - MIN(room, figures_width(grid)));
}

/* Returns the cells written. */
static uint32_t write_cut(const struct view *view, FILE *out, const char *text, uint32_t used)
{
    uint32_t width = width_of(text), mark = view->ascii ? 3 : 1;

    if (!view->width || used + width <= view->width || used + mark >= view->width) {
        fputs(text, out);
        return width;
    }
    fwrite(text, 1, measure(text, view->width - used - mark, &width), out);
    fputs(view->ascii ? "..." : "…", out);
    return width + mark;
}

static void write_row(const struct grid *grid, FILE *out, char *const *cells)
{
    const struct view *view = grid->view;
    uint32_t used = write_cut(view, out, cells[0], 0), edge = grid->columns.items[0].width;

    if (used > edge && view->width && grid->columns.count > 1) {
        fputc('\n', out);
        used = 0;
    }
    edge = MAX(edge, used);
    for (size_t i = 1; i < grid->columns.count; i++) {
        const struct grid_column *column = &grid->columns.items[i];

        if (column->dropped || !column->width)
            continue;
        uint32_t start = edge + GAP + (column->left ? 0 : column->width - width_of(cells[i]));
        edge += GAP + column->width;
        if (!*cells[i])
            continue;
        fprintf(out, "%*s", (int)(start - used), "");
        /* A figure is never cut. */
        used = start + write_cut(view, out, cells[i], column->left ? start : view->width);
    }
}

void grid_write(struct grid *grid, FILE *out)
{
    size_t count = grid->columns.count;
    AUTO_FREE char **headings = mem_alloc(count + 1, sizeof *headings);

    if (!grid->cells.count)
        return;
    fit(grid);
    for (size_t i = 0; i < count; i++)
        headings[i] = grid->columns.items[i].heading;
    fprintf(out, "\n%s", GRID_BOLD(grid->view));
    write_row(grid, out, headings);
    fprintf(out, "%s\n", GRID_PLAIN(grid->view));
    for (size_t at = 0; at + count <= grid->cells.count; at += count) {
        write_row(grid, out, grid->cells.items + at);
        fputc('\n', out);
    }
}

void grid_free(struct grid *grid)
{
    vec_each (column, &grid->columns)
        free(column->heading);
    vec_each (cell, &grid->cells)
        free(*cell);
    vec_free(&grid->columns);
    vec_free(&grid->cells);
}

char *grid_cut(const struct view *view, const char *text, uint32_t width)
{
    uint32_t mark = view->ascii ? 3 : 1, used;

    if (width_of(text) <= MAX(width, mark))
        return mem_strdup(text);
    return mem_printf("%.*s%s", (int)measure(text, width - MIN(width, mark), &used), text,
                      view->ascii ? "..." : "…");
}

char *grid_bar(const struct view *view, double share, uint32_t width)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    uint32_t length = share > 0 ? (uint32_t)ceil(MIN(share, 1) * width * 8) : 0;
    char *bar = mem_alloc(width + 1, sizeof "█"), *at = bar;

    for (; length >= 8; length -= 8)
        at = stpcpy(at, view->ascii ? "#" : "█");
    stpcpy(at, !view->ascii ? eighths[length] : length ? "." : "");
    return bar;
}

void grid_write_note(const struct view *view, FILE *out, const char *format, ...)
{
    AUTO_FREE char *note = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&note, format, args) < 0)
        abort();
    va_end(args);

    const char *rest = note;
    for (uint32_t indent = 0, width; *rest; indent = GAP) {
        size_t size =
            measure(rest, view->width > TAIL_WANTED ? view->width - indent : UINT32_MAX, &width);
        const char *space = rest[size] ? memrchr(rest, ' ', size + 1) : NULL;

        if (space && space > rest)
            size = (size_t)(space - rest);
        fprintf(out, "%*s%.*s\n", (int)indent, "", (int)size, rest);
        rest += size + strspn(rest + size, " ");
    }
}
