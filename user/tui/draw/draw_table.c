/* The table of scopes, paths or threads. */
#include "tui/draw/draw.h"

#include "base/clock.h"
#include "tui/top_state.h"

#include <string.h>
#include <sys/param.h>

#define ROOMY_WIDTH 110
#define MIN_NAME 18
#define NAME_STEP 5
#define MAX_BAR 20
#define TREND_WIDTH 10
#define TID_WIDTH 7
#define INDENT 2
#define LONG_OPEN_NS NS_PER_S

/* Widths do not follow the figures, or the columns would jump about. Each has a leading space. */
static int column_width(const struct table *table, const struct field *field)
{
    int heading = (int)strlen(field->heading) + 1, width = 7;

    if (field->kind == FIELD_SHARE || field->kind == FIELD_COVERAGE)
        width = 5;
    else if (field->kind == FIELD_PART || field->kind == FIELD_OPEN)
        width = 4;
    else if (field->kind == FIELD_TREND)
        width = TREND_WIDTH + 1;
    else if (field->kind == FIELD_COLUMN && field->column.unit == UNIT_NS)
        width = (table->tight ? 6 : 7) + table->sliced;
    else if (field->kind == FIELD_COLUMN && field->column.unit == UNIT_COUNT)
        width = (table->tight ? 7 : 9) + (field->column.id == COLUMN_COUNTER);
    return MAX(width + (table->tight ? 1 : 2), heading);
}

static int indent_of(const struct top *top, const struct line *line)
{
    return top->tab == TAB_PATHS ? INDENT * (int)line->depth : 0;
}

/* Its total counts a call inside another once, and so is less than calls times mean. */
static bool is_recursive(const struct entry *entry, enum window window)
{
    const struct sums *sums = &entry->sums[window];

    return !entry->node && entry->scope->row->kind != SCOPE_ASYNC &&
           sums->sum_ns - sums->sum_ns / 100 > sums->total.wall_ns;
}

static struct short_text remark_on(const struct top *top, const struct line *line)
{
    const struct entry *entry = line->entry;
    struct short_text out = {""};

    if (line->folded)
        snprintf(out.text, sizeof out.text, " ▸");
    else if (entry_is_detached(entry))
        snprintf(out.text, sizeof out.text, " (off)");
    else if (top->tab != TAB_BY_THREAD && entry->scope->oldest_open_ns >= LONG_OPEN_NS)
        snprintf(out.text, sizeof out.text, " (open)");
    else if (is_recursive(entry, top->window))
        snprintf(out.text, sizeof out.text, " (recursive)");
    return out;
}

static int longest_name(const struct top *top, const struct screen *screen,
                        const struct line *lines, size_t count)
{
    int longest = 0;

    for (size_t i = 0; i < count; i++) {
        const struct line *line = &lines[i];

        longest = MAX(longest, indent_of(top, line) + screen_measure(screen, line->name) +
                                   screen_measure(screen, remark_on(top, line).text));
    }
    return longest;
}

static bool is_in_plain_text(const struct top *top, const struct field *field)
{
    enum column_id id = field->column.id;

    if (field->kind == FIELD_TREND || field->kind == FIELD_COVERAGE)
        return field->kind == FIELD_COVERAGE && top->model->sliced;
    return field == top_sort_field(top) || field->kind != FIELD_COLUMN ||
           (id != COLUMN_MEAN && id != COLUMN_MIN && id != COLUMN_P90 && id != COLUMN_P999);
}

/* Under the tree, a narrow window has room only for those that the tree has too. */
static bool is_in_narrow_strip(const struct field *field)
{
    enum column_id id = field->column.id;

    return field->kind != FIELD_COLUMN || (id != COLUMN_TOTAL && id != COLUMN_SELF);
}

struct table table_fit(const struct top *top, const struct screen *screen, const struct line *lines,
                       size_t count, bool plain)
{
    const struct field *sort = top_sort_field(top), *end = top->fields.items + top->fields.count;
    int width = screen->width, longest = longest_name(top, screen, lines, count);
    bool narrow_strip = top->tab == TAB_TREE && width < ROOMY_WIDTH && !plain;
    struct table table = {
        .tight = width < ROOMY_WIDTH, .plain = plain, .sliced = top->model->sliced};

    table.thread_width = top->tab != TAB_BY_THREAD ? 0 : TID_WIDTH + (table.tight ? 12 : 17);
    table.bar_width = plain || narrow_strip ? 0 : table.tight ? 6 : 11;
    /* In steps, so that one new name seldom moves the columns. */
    table.name_width =
        MIN_NAME + roundup(MAX(MIN(longest, width * 45 / 100) - MIN_NAME, 0), NAME_STEP);

    /* Unless the user has scrolled, room is kept for the column that the lines are sorted by. */
    int room = width - 2 - table.thread_width - table.name_width;
    int kept = sort->kind != FIELD_NAME && !top->first_field && !narrow_strip
                   ? column_width(&table, sort)
                   : 0;
    for (const struct field *field = top->fields.items + 1 + top->first_field; field < end;
         field++) {
        int own = column_width(&table, field),
            bar = field->kind == FIELD_SHARE ? table.bar_width : 0;
        bool promised = field == sort && kept;

        kept = promised ? 0 : kept;
        if ((plain && !is_in_plain_text(top, field)) ||
            (narrow_strip && !is_in_narrow_strip(field)))
            continue;
        table.more |= own + bar + kept > room;
        if (table.more && !promised)
            continue;
        table.columns[table.count].field = field;
        table.columns[table.count++].width = own;
        room -= own + bar;
    }

    int for_name = room < 0 ? room : MIN(room, MAX(longest - table.name_width, 0));
    int for_bar = !table.bar_width ? 0 : MIN(room - for_name, MAX_BAR - table.bar_width);
    table.bar_width += for_bar;
    table.name_width = MAX(table.name_width + (plain ? for_name : room - for_bar), MIN(width, 8));
    return table;
}

static void draw_heading(const struct top *top, const struct table *table,
                         const struct field *field, struct pen pen)
{
    bool sorted = field == top_sort_field(top) && !table->plain;
    bool rising = top->ascending != (field->kind == FIELD_NAME);
    enum style style = sorted ? STYLE_ACTIVE : STYLE_HEADING;

    pen_clear(pen, style);
    pen_on_click(pen, PRESS_COLUMN + (int)(field - top->fields.items));
    if (field->kind == FIELD_NAME) {
        pen_put(&pen, style, field->heading);
        pen_repeat(&pen, style, rising ? L'▲' : L'▼', sorted);
        return;
    }
    pen_put_right(&pen, style, field->heading);
    pen_put_right(&pen, style, !sorted ? "" : rising ? "▲" : "▼");
}

void draw_table_headings(const struct top *top, const struct table *table, struct pen pen)
{
    struct pen whole = pen;

    pen_clear(pen, STYLE_HEADING);
    if (!table->plain) {
        struct pen edge = pen_take(&pen, 1);

        pen_on_click(edge, PRESS_LEFT);
        pen_repeat(&edge, STYLE_HEADING, L'‹', top->first_field > 0);
    }
    struct pen thread = pen_take(&pen, table->thread_width);
    draw_figure(&thread, TID_WIDTH, STYLE_HEADING, "TID");
    pen_put(&thread, STYLE_HEADING, " THREAD");
    draw_heading(top, table, top->fields.items, pen_take(&pen, table->name_width));
    for (size_t i = 0; i < table->count; i++) {
        draw_heading(top, table, table->columns[i].field, pen_take(&pen, table->columns[i].width));
        if (table->columns[i].field->kind == FIELD_SHARE)
            pen_take(&pen, table->bar_width);
    }
    if (table->more && !table->plain && top->tab != TAB_TREE && pen_room(&whole) > 8) {
        whole.x = whole.end - 1;
        pen_on_click(whole, PRESS_RIGHT);
        pen_repeat(&whole, STYLE_HEADING, L'›', 1);
    }
}

void draw_guides(const struct line *line, struct pen *pen)
{
    /* A deep path gives up its outer guides to keep room for the name. */
    uint32_t shown = MIN(line->depth, (uint32_t)MAX(pen_room(pen) / 2 / INDENT, 1));

    for (uint32_t depth = line->depth - shown + 1; depth <= line->depth; depth++) {
        bool continues = depth < 64 && line->continues >> depth & 1;

        if (shown < line->depth && depth == line->depth - shown + 1)
            pen_put(pen, STYLE_DIM, "… ");
        else if (depth < line->depth)
            pen_put(pen, STYLE_DIM, continues ? "│ " : "  ");
        else
            pen_put(pen, STYLE_DIM, continues ? "├ " : "└ ");
    }
}

static void draw_name(const struct top *top, const struct line *line, enum style style,
                      struct pen pen)
{
    struct short_text remark = remark_on(top, line);
    int kept = screen_measure(pen.screen, remark.text), end = pen.end;

    draw_guides(line, &pen);
    if (pen_room(&pen) > 2 * kept)
        pen.end -= kept;
    draw_fitted_name(&pen, style, line->name);
    pen.end = end;
    pen_put(&pen, entry_is_detached(line->entry) ? STYLE_DIM : STYLE_WARN, remark.text);
}

static enum style figure_style(const struct field *field, struct figure figure)
{
    enum column_id id = field->column.id;

    if (!figure.certainty || figure.value == 0)
        return STYLE_DIM;
    if (field->kind == FIELD_PART && id == COLUMN_PROBE_COST)
        return figure.value > 0.1 ? STYLE_WARN : STYLE_PLAIN;
    if (field->kind == FIELD_PART)
        return id == COLUMN_CPU ? STYLE_GOOD : id == COLUMN_RUNQUEUE ? STYLE_WARN : STYLE_BLOCKED;
    if (field->kind == FIELD_COLUMN && id >= COLUMN_UNWOUND && id <= COLUMN_UNTIMED)
        return STYLE_WARN;
    return field->kind == FIELD_SHARE ? STYLE_STRONG : STYLE_PLAIN;
}

void draw_table_line(const struct top *top, const struct table *table, const struct line *line,
                     struct pen pen)
{
    const struct entry *entry = line->entry;
    const struct sums *sums = &entry->sums[top->window];
    struct pen edge = pen_take(&pen, !table->plain), thread = pen_take(&pen, table->thread_width);
    struct pen name = pen_take(&pen, table->name_width);
    struct row row;

    sums_as_row(sums, entry->scope->row, &row);
    if (row_is_distorted(&row)) {
        name.end -= table->plain;
        if (table->plain)
            edge = (struct pen){pen.screen, name.end, pen.y, name.end + 1};
        pen_put(&edge, STYLE_WARN, "*");
    }
    if (table->thread_width) {
        struct short_text tid = {""};

        if (entry->tid)
            snprintf(tid.text, sizeof tid.text, "%u", entry->tid);
        draw_figure(&thread, TID_WIDTH, STYLE_DIM, tid.text);
        thread.end--;
        pen_printf(&thread, STYLE_LABEL, " %s", entry->thread_name);
    }
    draw_name(top, line, sums->calls || entry->scope->open_count ? STYLE_PLAIN : STYLE_DIM, name);

    for (size_t i = 0; i < table->count; i++) {
        const struct field *field = table->columns[i].field;
        struct figure figure = field_figure(field, top->model, entry, top->window);
        struct pen cell = pen_take(&pen, table->columns[i].width);

        if (field->kind == FIELD_TREND) {
            pen_take(&cell, pen_room(&cell) - TREND_WIDTH);
            draw_sparkline(cell, top->model, entry, TREND_RATE);
            continue;
        }
        pen_put_right(&cell, figure_style(field, figure),
                      field_format(field, figure, table->tight).text);
        if (field->kind == FIELD_SHARE) {
            struct pen bar = pen_take(&pen, table->bar_width);

            pen_take(&bar, 1);
            if (row_cpu_ns(&row).certainty)
                draw_time_bar(bar, &sums->total, figure.value);
            else
                draw_bar(bar, STYLE_DIM, figure.value);
        }
    }
}
