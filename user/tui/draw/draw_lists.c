/* The tabs that are simple lists. */
#include "tui/draw/draw.h"

#include "base/clock.h"
#include "profile/stacks/describe.h"
#include "tui/top_state.h"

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
    [TAB_HOT] = {{"SELF", 7, false},
                 {"", 12, true},
                 {"TOTAL", 7, false},
                 {"FUNCTION, BY ITS SHARE OF RUNNING TIME", REST, true}},
    [TAB_LINES] = {{"SHARE", 6, false},
                   {"", 7, false},
                   {"SELF", 6, false},
                   {"LINE", 22, true},
                   {"CODE", REST, true}},
    [TAB_THREADS] = {{"TID", 8, false},
                     {"THREAD", 15, true},
                     {"CPU", 6, false},
                     {"STATE", 19, true},
                     {"WHERE", REST, true}},
    [TAB_SLOWEST] = {{"TIME", 9, false}, {"CALL, AND WHERE ITS TIME WENT", REST, true}},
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
    draw_fitted_name(&cells[3], STYLE_PLAIN, open->scope->name);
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

static void draw_percent(struct pen *cell, enum style style, double share)
{
    pen_put_right(cell, share > 0 ? style : STYLE_DIM, share < 0 ? "-" : field_percent(share).text);
}

static void draw_hot_function(const struct top *top, const struct line *line, struct pen *cells)
{
    const struct probe *probe = model_find_probe(top->model, line->name);

    draw_percent(&cells[0], STYLE_STRONG, line->self);
    draw_bar(cells[1], STYLE_GOOD, line->self);
    draw_percent(&cells[2], STYLE_PLAIN, line->share);
    draw_fitted_name(&cells[3], STYLE_PLAIN, line->name);
    if (probe && probe->attached)
        pen_put(&cells[3], STYLE_DIM, " (probed)");
}

static void draw_source_line(const struct line *line, struct pen *cells)
{
    AUTO_FREE char *source = describe_source(line->place.frame);

    draw_percent(&cells[0], STYLE_STRONG, line->share);
    cells[1].x--;
    draw_sampled_bar(cells[1], line);
    draw_percent(&cells[2], STYLE_PLAIN, line->self);
    pen_put_name(&cells[3], STYLE_LABEL, source);
    pen_put(&cells[4], STYLE_PLAIN, line->name);
}

static void draw_thread(const struct line *line, struct pen *cells)
{
    const struct thread_view *view = &line->thread->view;
    enum style style = view->deadlocked                 ? STYLE_BAD
                       : view->state == THREAD_CPU      ? STYLE_GOOD
                       : view->state == THREAD_RUNQUEUE ? STYLE_WARN
                                                        : STYLE_BLOCKED;

    pen_put_right(&cells[0], STYLE_DIM, field_id(view->tid).text);
    pen_put(&cells[1], STYLE_LABEL, line->name);
    draw_percent(&cells[2], STYLE_STRONG, line->share);
    pen_put(&cells[3], style,
            view->deadlocked ? "deadlock" : describe_state(view->state, view->wait));
    if (view->waited_ns)
        pen_put_right(&cells[3], STYLE_DIM, text_duration((double)view->waited_ns).text);
    draw_fitted_name(&cells[4], STYLE_PLAIN, line->text);
}

void draw_slow_call(const struct top *top, const struct line *line, struct screen *screen,
                    struct box box)
{
    uint64_t start_ns = top->model->profile->start_ns;
    AUTO_FREE char *origin =
        mem_printf("  tid %u at %s", line->call.tid,
                   draw_clock(MAX(line->call.begin_ns, start_ns) - start_ns).text);
    struct pen cells[MAX_CELLS];

    split(TAB_SLOWEST, box_pen(screen, box, 0), cells);

    struct box why = {cells[1].x, box.y + 1, pen_room(&cells[1]), box.height - 1};
    pen_put_right(&cells[0], STYLE_STRONG, text_duration(line->rank).text);
    pen_put_right(&cells[1], STYLE_DIM, origin);
    /* The arguments have the group in full. */
    draw_fitted_name(&cells[1], STYLE_LABEL,
                     *line->call.arguments ? line->entry->row->name : line->name);
    pen_take(&cells[1], 1);
    pen_put(&cells[1], STYLE_PLAIN, line->call.arguments);
    screen_wrap(screen, why, STYLE_PLAIN, line->text);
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
    } else if (tab == TAB_HOT) {
        draw_hot_function(top, line, cells);
    } else if (tab == TAB_LINES) {
        draw_source_line(line, cells);
    } else if (tab == TAB_THREADS) {
        draw_thread(line, cells);
    } else if (tab == TAB_LOG) {
        pen_put_right(&cells[0], STYLE_DIM,
                      draw_clock(MAX(line->message->time_ns, start_ns) - start_ns).text);
        draw_message(line->message, &cells[1]);
    } else {
        pen_put(&cells[0], STYLE_PLAIN, line->name);
    }
}
