/* The tabs that are simple lists: open calls, values, samples, the log and the command's output. */
#include "tui/draw/draw.h"

#include "base/clock.h"

#include <sys/param.h>

#define MAX_CELLS 7
#define REST 0 /* a width: an equal part of what the others leave */

struct list_column {
    const char *heading;
    int width;
    bool left;
};

static const struct list_column list_columns[TAB_COUNT][MAX_CELLS] = {
    [TAB_OPEN] = {{"AGE", 8, false},
                  {"TID", 8, false},
                  {"THREAD", 17, true},
                  {"SCOPE", REST, true},
                  {"ARGUMENTS", REST, true}},
    [TAB_VALUES] = {{"VALUE OR INSTANT", REST, true},
                    {"COUNT", 12, false},
                    {"RATE/s", 8, false},
                    {"LAST", 13, false},
                    {"MIN", 13, false},
                    {"MAX", 13, false}},
    [TAB_SAMPLES] = {{"SAMPLES", 10, false},
                     {"SHARE", 7, false},
                     {"", 17, true},
                     {"FUNCTION THAT WAS RUNNING", REST, true}},
    [TAB_LOG] = {{"TIME", 8, false}, {"MESSAGE", REST, true}},
    [TAB_OUTPUT] = {{"THE COMMAND'S LATEST OUTPUT", REST, true}},
};

/* Gives each column its pen. */
static void split(enum tab tab, struct pen pen, struct pen cells[MAX_CELLS])
{
    const struct list_column *columns = list_columns[tab];
    int rest = pen_room(&pen) - 1, sharers = 0;

    for (size_t i = 0; columns[i].heading; i++) {
        rest -= columns[i].width;
        sharers += columns[i].width == REST;
    }
    for (size_t i = 0; columns[i].heading; i++) {
        cells[i] =
            pen_take(&pen, columns[i].width ? columns[i].width : MAX(rest / MAX(sharers, 1), 16));
        pen_take(&cells[i], columns[i].left && i ? 2 : 1);
    }
}

void draw_list_headings(enum tab tab, struct pen pen)
{
    struct pen cells[MAX_CELLS];

    pen_clear(pen, STYLE_HEADING);
    split(tab, pen, cells);
    for (size_t i = 0; list_columns[tab][i].heading; i++)
        (list_columns[tab][i].left ? pen_put : pen_put_right)(&cells[i], STYLE_HEADING,
                                                              list_columns[tab][i].heading);
}

static void draw_open(const struct top *top, const struct open_scope *open, struct pen *cells)
{
    uint64_t age_ns = top->model->now_ns - MIN(open->begin_ns, top->model->now_ns);
    struct short_text tid;

    snprintf(tid.text, sizeof tid.text, "%u", open->tid);
    pen_put_right(&cells[0], age_ns >= NS_PER_S ? STYLE_WARN : STYLE_PLAIN,
                  text_duration((double)age_ns).text);
    pen_put_right(&cells[1], STYLE_DIM, tid.text);
    pen_put(&cells[2], STYLE_LABEL, open->thread_name);
    pen_put_name(&cells[3], STYLE_PLAIN, open->scope->name);
    pen_put(&cells[4], STYLE_PLAIN, open->arguments);
}

static void draw_value(struct pen *cell, enum style style, const char *text)
{
    if (!text)
        pen_put_right(cell, STYLE_DIM, "-");
    else if (screen_measure(cell->screen, text) <= pen_room(cell))
        pen_put_right(cell, style, text);
    else
        pen_put(cell, style, text);
}

static void draw_point(const struct top *top, const struct tally *tally, struct pen *cells)
{
    uint64_t count = tally->counts[top->window], window_ns = top->model->window_ns[top->window];
    enum style style = count ? STYLE_PLAIN : STYLE_DIM;

    pen_put_name(&cells[0], style, tally->name);
    draw_value(&cells[1], style, text_count(count).text);
    draw_value(&cells[2], style,
               window_ns ? field_brief((double)count * NS_PER_S / (double)window_ns).text : "-");
    draw_value(&cells[3], STYLE_STRONG, tally->last);
    draw_value(&cells[4], STYLE_PLAIN, tally->min);
    draw_value(&cells[5], STYLE_PLAIN, tally->max);
}

static void draw_sampled(const struct top *top, const struct tally *tally, struct pen *cells)
{
    uint64_t count = tally->counts[top->window];
    double share = (double)count / (double)MAX(top->model->samples[top->window], 1);
    const struct probe *probe = model_find_probe(top->model, tally->name);
    enum style style = count ? STYLE_PLAIN : STYLE_DIM;

    pen_put_right(&cells[0], style, text_count(count).text);
    pen_put_right(&cells[1], count ? STYLE_STRONG : STYLE_DIM, field_percent(share).text);
    draw_bar(cells[2], STYLE_GOOD, share);
    pen_put_name(&cells[3], style, tally->name);
    if (probe && probe->attached)
        pen_put(&cells[3], STYLE_DIM, " (probed)");
}

void draw_message(const struct message *message, struct pen *pen)
{
    if (message->kind != MESSAGE_NOTICE)
        pen_put(pen, message->kind == MESSAGE_WARNING ? STYLE_WARN : STYLE_DIM,
                message->kind == MESSAGE_WARNING ? "warning: " : "skipped ");
    pen_put(pen, STYLE_PLAIN, message->text);
}

void draw_list_line(const struct top *top, enum tab tab, const struct line *line, struct pen pen)
{
    uint64_t start_ns = top->model->profile->start_ns;
    struct pen cells[MAX_CELLS];

    split(tab, pen, cells);
    if (tab == TAB_OPEN) {
        draw_open(top, line->open, cells);
    } else if (tab == TAB_VALUES) {
        draw_point(top, line->tally, cells);
    } else if (tab == TAB_SAMPLES) {
        draw_sampled(top, line->tally, cells);
    } else if (tab == TAB_LOG) {
        pen_put_right(&cells[0], STYLE_DIM,
                      draw_clock(MAX(line->message->time_ns, start_ns) - start_ns).text);
        draw_message(line->message, &cells[1]);
    } else {
        pen_put(&cells[0], STYLE_PLAIN, line->name);
    }
}
