/* The view as plain text, for a pipe or a log. It is drawn like the screen, a line at a time. */
#include "tui/draw/draw.h"

#include "base/clock.h"
#include "tui/top_state.h"

#define UNLIMITED_WIDTH 600
#define HEADER_WIDTH 100
#define LIST_WIDTH 120
#define MAX_OPEN_LINES 20

static void emit(struct screen *screen, FILE *out)
{
    for (int y = 0; y < screen->height; y++)
        screen_print_line(screen, y, out);
    screen_resize(screen, screen->width, 1);
}

static void print_messages(const struct top *top, uint64_t told, FILE *out)
{
    static const char *const kinds[] = {"note", "warning", "skipped"};

    vec_each (message, &top->model->messages)
        if (message->id > told)
            fprintf(out, "%s: %s\n", kinds[message->kind], message->text);
}

static void print_tree(const struct top *top, struct screen *screen, FILE *out)
{
    draw_branch_headings(top, screen_pen(screen, 0), true);
    emit(screen, out);
    vec_each (line, &top->page.lines) {
        draw_branch(top, line, screen_pen(screen, 0), true);
        emit(screen, out);
    }
}

static void print_table(const struct top *top, const struct lines *lines, struct screen *screen,
                        FILE *out)
{
    struct table table = table_fit(top, screen, lines->items, lines->count, true);
    bool distorted = false;

    draw_table_headings(top, &table, screen_pen(screen, 0));
    emit(screen, out);
    vec_each (line, lines) {
        const struct entry *entry = line->entry;
        struct row row;

        if (top->tab != TAB_PATHS && !sums_any(&entry->sums[top->window]) && !entry->open_count)
            continue;
        sums_as_row(&entry->sums[top->window], entry->scope->row, &row);
        distorted |= row_is_distorted(&row);
        draw_table_line(top, &table, line, screen_pen(screen, 0));
        emit(screen, out);
    }
    if (distorted)
        fputs("* the probes are over a tenth of this scope's time\n", out);
}

static void print_list_line(const struct top *top, enum tab tab, const struct line *line,
                            bool first, struct screen *screen, FILE *out)
{
    if (first) {
        fputc('\n', out);
        draw_list_headings(tab, screen_pen(screen, 0));
        emit(screen, out);
    }
    draw_list_line(top, tab, line, screen_pen(screen, 0));
    emit(screen, out);
}

void top_print(const struct top *top, int width, bool ascii, uint64_t told, FILE *out)
{
    const struct model *model = top->model;
    struct screen screen;

    screen_init(&screen, width ? width : HEADER_WIDTH, 2, ascii);
    draw_header(top, &screen, (struct box){0, 0, screen.width, 2}, true);
    emit(&screen, out);
    print_messages(top, told, out);
    vec_each (finding, &top->insight.findings)
        fprintf(out, "%s: %s\n", finding->heading, finding->text);

    screen_resize(&screen, width ? width : LIST_WIDTH, 1);
    if (top->tab == TAB_TREE)
        print_tree(top, &screen, out);
    screen_resize(&screen, width ? width : UNLIMITED_WIDTH, 1);
    if (top_shows_table(top) || top->page.strip.count)
        print_table(top, top_shows_table(top) ? &top->page.lines : &top->page.strip, &screen, out);

    screen_resize(&screen, width ? width : LIST_WIDTH, 1);
    for (size_t i = 0; i < model->open.count && i < MAX_OPEN_LINES; i++)
        if (model->open.items[i].begin_ns + NS_PER_S <= model->now_ns)
            print_list_line(top, TAB_OPEN, &(struct line){.open = &model->open.items[i]}, !i,
                            &screen, out);
    for (size_t i = 0; i < model->points.count; i++)
        print_list_line(top, TAB_VALUES, &(struct line){.tally = model->points.items[i]}, !i,
                        &screen, out);
    fputc('\n', out);
    screen_free(&screen);
}
