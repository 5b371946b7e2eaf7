#include "tui/term/screen.h"

#include "base/mem.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

void screen_init(struct screen *screen, int width, int height, bool ascii)
{
    *screen =
        (struct screen){.ascii = ascii, .utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)};
    screen_resize(screen, width, height);
}

void screen_free(struct screen *screen)
{
    free(screen->cells);
    if (screen->utf8)
        freelocale(screen->utf8);
    *screen = (struct screen){0};
}

void screen_resize(struct screen *screen, int width, int height)
{
    size_t count = (size_t)width * (size_t)height;

    screen->width = width;
    screen->height = height;
    screen->cells = mem_resize(screen->cells, count, sizeof *screen->cells);
    for (size_t i = 0; i < count; i++)
        screen->cells[i] = (struct cell){.glyph = L' '};
}

struct cell *screen_at(const struct screen *screen, int x, int y)
{
    if (x < 0 || y < 0 || x >= screen->width || y >= screen->height)
        return NULL;
    return &screen->cells[y * screen->width + x];
}

static wchar_t to_ascii(wchar_t glyph)
{
    static const wchar_t drawn[] = L"µ…·─│├└┌┐┘▼▲▸‹›←→↑↓■□▁▂▃▄▅▆▇█";
    static const char plain[] = "u~--||`+++v^+<><>^v#=_.:-=+*#";
    _Static_assert(ARRAY_LEN(drawn) == ARRAY_LEN(plain), "one stand-in for each");

    if (glyph < 0x80)
        return glyph;
    const wchar_t *found = wcschr(drawn, glyph);
    return found ? (wchar_t)plain[found - drawn] : L'?';
}

/* Reads one character, and returns its width. */
static int next_glyph(const struct screen *screen, const char **text, wchar_t *glyph)
{
    if ((unsigned char)**text < 0x80) {
        *glyph = (unsigned char)*(*text)++;
        return 1;
    }

    locale_t users = uselocale(screen->utf8);
    size_t left = strnlen(*text, 4), size = mbrtowc(glyph, *text, left, &(mbstate_t){0});
    int width = size <= left ? wcwidth(*glyph) : -1;
    uselocale(users);

    *text += size <= left ? size : 1;
    if (width < 0)
        *glyph = L'?';
    return width < 0 || screen->ascii ? 1 : width;
}

int screen_measure(const struct screen *screen, const char *text)
{
    int width = 0;
    wchar_t glyph;

    while (*text)
        width += next_glyph(screen, &text, &glyph);
    return width;
}

void screen_print_line(const struct screen *screen, int y, FILE *out)
{
    const struct cell *cells = &screen->cells[y * screen->width];
    locale_t users = uselocale(screen->utf8);
    int end = screen->width;

    while (end && cells[end - 1].glyph == L' ')
        end--;
    for (int x = 0; x < end; x++) {
        if (cells[x].glyph >= 0x80)
            fprintf(out, "%lc", (wint_t)cells[x].glyph);
        else if (cells[x].glyph)
            fputc(cells[x].glyph, out);
    }
    fputc('\n', out);
    uselocale(users);
}

struct pen screen_pen(struct screen *screen, int y)
{
    return (struct pen){screen, 0, y, screen->width};
}

struct pen box_pen(struct screen *screen, struct box box, int line)
{
    int width = line >= 0 && line < box.height ? MAX(box.width, 0) : 0;

    return (struct pen){screen, box.x, box.y + line, box.x + width};
}

struct pen pen_take(struct pen *pen, int width)
{
    struct pen part = *pen;

    part.end = pen->x = MIN(pen->x + MAX(width, 0), pen->end);
    return part;
}

static void put_glyph(struct pen *pen, enum style style, wchar_t glyph, int width)
{
    for (int i = 0; i < width; i++, pen->x++) {
        struct cell *cell = screen_at(pen->screen, pen->x, pen->y);

        if (!cell)
            continue;
        /* Half of a wide character cannot stay. */
        if (!i && !cell->glyph && pen->x)
            cell[-1].glyph = L' ';
        if (pen->x + 1 < pen->screen->width && !cell[1].glyph)
            cell[1].glyph = L' ';
        cell->glyph = i ? 0 : pen->screen->ascii ? to_ascii(glyph) : glyph;
        cell->style = style;
    }
}

/* Returns where the text that does not fit in `room` starts. */
static const char *fit(const struct screen *screen, const char *text, int room)
{
    wchar_t glyph;

    for (const char *next = text; *text; text = next) {
        room -= next_glyph(screen, &next, &glyph);
        if (room < 0)
            break;
    }
    return text;
}

static void put_until(struct pen *pen, enum style style, const char *text, const char *end)
{
    while (text < end) {
        wchar_t glyph;
        int width = next_glyph(pen->screen, &text, &glyph);

        put_glyph(pen, style, glyph, width);
    }
}

void pen_put(struct pen *pen, enum style style, const char *text)
{
    const char *rest = fit(pen->screen, text, pen_room(pen));

    put_until(pen, style, text, *rest ? fit(pen->screen, text, pen_room(pen) - 1) : rest);
    if (*rest)
        pen_repeat(pen, style, L'…', 1);
}

void pen_printf(struct pen *pen, enum style style, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    pen_put(pen, style, text);
}

void pen_put_name(struct pen *pen, enum style style, const char *text)
{
    int room = pen_room(pen), excess = screen_measure(pen->screen, text) - room;

    if (excess > 0 && room > 4) {
        int start = pen->x;
        wchar_t glyph;

        put_until(pen, style, text, fit(pen->screen, text, room / 2));
        pen_repeat(pen, style, L'…', 1);
        for (int skip = excess + pen->x - start; skip > 0 && *text;)
            skip -= next_glyph(pen->screen, &text, &glyph);
    }
    pen_put(pen, style, text);
}

void pen_put_right(struct pen *pen, enum style style, const char *text)
{
    struct pen part = *pen;

    part.x = pen->end - screen_measure(pen->screen, text);
    if (part.x < pen->x)
        return;
    pen->end = part.x;
    pen_put(&part, style, text);
}

void pen_repeat(struct pen *pen, enum style style, wchar_t glyph, int count)
{
    for (; count > 0 && pen->x < pen->end; count--)
        put_glyph(pen, style, glyph, 1);
}

int screen_wrap(struct screen *screen, struct box box, enum style style, const char *text)
{
    int line = 0;

    for (; *text && box.width >= 2; line++) {
        const char *end = fit(screen, text, box.width);
        const char *space = *end ? memrchr(text, ' ', (size_t)(end - text) + 1) : NULL;
        struct pen pen = box_pen(screen, box, line);

        if (space && space > text)
            end = space;
        if (line < box.height - 1)
            put_until(&pen, style, text, end);
        else
            pen_put(&pen, style, text);
        text = end + strspn(end, " ");
    }
    return line;
}

static void each_cell(struct pen pen, void (*change)(struct cell *, int), int value)
{
    for (; pen.x < pen.end; pen.x++) {
        struct cell *cell = screen_at(pen.screen, pen.x, pen.y);

        if (cell)
            change(cell, value);
    }
}

static void set_selected(struct cell *cell, int selected)
{
    cell->selected = selected;
}

static void set_click(struct cell *cell, int key)
{
    cell->click = key;
}

void pen_clear(struct pen pen, enum style style)
{
    each_cell(pen, set_selected, false);
    each_cell(pen, set_click, 0);
    pen_repeat(&pen, style, L' ', pen_room(&pen));
}

void pen_select(struct pen pen)
{
    each_cell(pen, set_selected, true);
}

void pen_on_click(struct pen pen, int key)
{
    each_cell(pen, set_click, key);
}
