/* The frame of the screen: header, tabs, list, news and the line of keys. */
#include "tui/draw/draw.h"

#include "base/clock.h"
#include "tui/top_state.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define FULL_METER 0.2 /* of overhead */
#define METER_WIDTH 8

/* "1 s", "250 ms": as asked for, although a real interval is a little longer or shorter. */
static struct short_text round_interval(uint64_t ns)
{
    struct short_text out;

    if (ns >= 950 * NS_PER_MS)
        snprintf(out.text, sizeof out.text, "%.*f s", ns < 10 * NS_PER_S, (double)ns / NS_PER_S);
    else
        snprintf(out.text, sizeof out.text, "%.0f ms", 10 * round((double)ns / 1e7));
    return out;
}

static void draw_title(const struct top *top, struct pen pen, bool plain)
{
    const struct model *model = top->model;
    const char *target = model->profile->run.target;
    char text[64] = "";

    pen_take(&pen, !plain);
    pen_put(&pen, STYLE_TITLE, "scopetop");
    if (top->paused || top->ending)
        snprintf(text, sizeof text, " %s ", top->paused ? "PAUSED" : top->ending);
    else if (!top->actions && !model->stopped)
        snprintf(text, sizeof text, " READING %.0f%% ", 100 * top->progress);
    pen_put_right(&pen, STYLE_ALERT, text);
    snprintf(text, sizeof text, "  %s ", draw_clock(model->window_ns[WINDOW_ALL]).text);
    pen_put_right(&pen, STYLE_STRONG, text);
    if (top->window == WINDOW_ALL)
        snprintf(text, sizeof text, "  %s", top->actions ? "since the start" : "whole recording");
    else if (model->window_ns[top->window])
        snprintf(text, sizeof text, "  last %s",
                 round_interval(model->window_ns[top->window]).text);
    else
        snprintf(text, sizeof text, "  starting");
    int end = pen.end;
    pen_put_right(&pen, STYLE_LABEL, text);
    pen_on_click((struct pen){pen.screen, pen.end, pen.y, end}, 'i');

    pen_take(&pen, 2);
    pen_put(&pen, STYLE_STRONG, target ? target : "");
    if (top->tracing.preset && !top->filter[0])
        pen_printf(&pen, STYLE_LABEL, "  preset: %s", top->tracing.preset);
    if (top->filter[0] && top->mode != MODE_FILTER) {
        AUTO_FREE char *filter = text_clean(top->filter);

        pen_take(&pen, 2);
        pen_printf(&pen, STYLE_WARN, "filter: %s", filter);
    }
}

/* All of it or nothing. */
static bool draw_gauge(struct pen *pen, const char *label, enum style style, const char *value)
{
    int width = (int)strlen(label) + 1 + screen_measure(pen->screen, value);

    if (width > pen_room(pen))
        return false;
    pen_printf(pen, STYLE_LABEL, "%s ", label);
    pen_put(pen, style, value);
    pen_take(pen, 3);
    return true;
}

static void draw_overhead(double share, struct pen *pen, bool with_meter)
{
    enum style style = share > 0.15 ? STYLE_BAD : share > 0.05 ? STYLE_WARN : STYLE_GOOD;

    if (!draw_gauge(pen, "Overhead", share < 0 ? STYLE_DIM : style,
                    share < 0 ? "-" : field_percent(share).text) ||
        !with_meter || pen_room(pen) < METER_WIDTH)
        return;
    pen->x -= 2;

    struct pen meter = pen_take(pen, METER_WIDTH), track = meter;
    pen_repeat(&track, STYLE_DIM, L'·', METER_WIDTH);
    draw_bar(meter, style, MAX(share, 0) / FULL_METER);
    pen_take(pen, 3);
}

static void draw_gauges(const struct top *top, struct pen pen, bool plain)
{
    const struct model *model = top->model;
    uint64_t window_ns = model->window_ns[top->window], lost = model->lost[WINDOW_ALL], probed = 0;
    double rate = window_ns ? (double)model->events[top->window] * NS_PER_S / (double)window_ns : 0;
    const struct open_scope *oldest = model->open.items;
    bool hung = model->open.count && oldest->begin_ns + NS_PER_S <= model->now_ns;
    char text[48];

    pen_take(&pen, !plain);
    snprintf(text, sizeof text, "%s/s", field_brief(rate).text);
    draw_gauge(&pen, "Events", STYLE_STRONG, text);
    snprintf(text, sizeof text, "%s%s", text_count(lost).text, model->lost_uncounted ? "+" : "");
    draw_gauge(&pen, "Lost", lost || model->lost_uncounted ? STYLE_BAD : STYLE_STRONG, text);
    draw_overhead(model->overhead, &pen, !plain && (!hung || pen_room(&pen) > 75));
    vec_each (probe, &model->probes)
        probed += (*probe)->attached > 0;
    draw_gauge(&pen, "Scopes", STYLE_STRONG, text_count(probed).text);

    if (hung) {
        pen_on_click(pen, '1' + TAB_OPEN);
        if (draw_gauge(&pen, "Oldest", STYLE_WARN,
                       text_duration((double)(model->now_ns - oldest->begin_ns)).text) &&
            pen_room(&pen) > 6) {
            pen.x -= 2;
            pen_put_name(&pen, STYLE_PLAIN, oldest->scope->name);
        }
    }
}

void draw_header(const struct top *top, struct screen *screen, struct box box, bool plain)
{
    draw_title(top, box_pen(screen, box, 0), plain);
    draw_gauges(top, box_pen(screen, box, 1), plain);
}

static int tab_width(enum tab tab)
{
    return (int)strlen(tab_infos[tab].name) + 3;
}

static void draw_tabs(const struct top *top, struct pen pen)
{
    struct tab_bar bar = layout_tab_bar(top);
    int kept = tab_width(top->tab), width = 0;
    char place[64];

    for (size_t i = 0; i < bar.count; i++)
        width += tab_width(bar.items[i]) + 1;

    bool roomy = width <= pen_room(&pen);
    for (size_t i = 0; i < bar.count; i++) {
        enum tab tab = bar.items[i];
        bool active = tab == top->tab;

        kept = active ? 0 : kept;
        if (!active && tab_width(tab) + kept > pen_room(&pen))
            continue;
        struct pen part = pen_take(&pen, tab_width(tab) + roomy);
        pen_clear(part, active ? STYLE_ACTIVE : STYLE_PLAIN);
        pen_on_click(part, active ? PRESS_NONE : tab_infos[tab].key);
        pen_printf(&part, active ? STYLE_ACTIVE : STYLE_DIM, " %c ", tab_infos[tab].key);
        pen_put(&part, active ? STYLE_ACTIVE : STYLE_PLAIN, tab_infos[tab].name);
    }
    snprintf(place, sizeof place, " %zu/%zu ", top->cursors[top->tab].index + 1,
             top->tab == TAB_OPEN && !top->filter[0] ? (size_t)top->model->open_count
                                                     : top->page.lines.count);
    if ((int)top->page.lines.count > layout_list_rows(top))
        pen_put_right(&pen, STYLE_DIM, place);
}

static const char *why_no_scope(const struct top *top)
{
    const struct model *model = top->model;

    if (!top_is_live(top))
        return model->stopped ? "No scope was seen." : "Reading the recording…";
    if (!model->window_ns[WINDOW_ALL])
        return "Gathering the first figures…";
    return model->probes.count ? "No call has been seen lately."
                               : "Nothing is probed yet. Press a to add a function by name.";
}

static const char *why_no_sample(const struct top *top)
{
    if (!top_has_stacks(top) && !top->model->profile->run.sample_hz)
        return "No samples were taken; --stacks turns them on.";
    if (!top->model->sampling.now.span_ns && !top->model->stopped)
        return "Gathering the first samples…";
    if ((top->tab == TAB_CALLERS || top->tab == TAB_LINES) && !top->insight.subject)
        return "Select a function in the tree first.";
    return top->tab == TAB_HOT       ? "The target has not been running."
           : top->tab == TAB_THREADS ? "No thread has been seen."
                                     : "No time of this kind was sampled; m shows other kinds.";
}

static const char *why_empty(const struct top *top)
{
    if (top->filter[0])
        return "Nothing here matches the filter. Esc clears it.";
    switch (top->tab) {
    case TAB_OPEN:
        return "No scope is open.";
    case TAB_VALUES:
        return "No value or instant has been seen. They come from SCOPETOP_VALUE, SCOPETOP_INSTANT "
               "and USDT probes that have no partner.";
    case TAB_SLOWEST:
        return top_is_live(top) ? "No call has been timed yet. Select a function in the tree and "
                                  "press Enter to time its calls."
                                : "No call was timed.";
    case TAB_LOG:
        return "There is no message.";
    case TAB_OUTPUT:
        return "The command has written nothing.";
    default:
        return top_shows_table(top) ? why_no_scope(top) : why_no_sample(top);
    }
}

static void draw_rows(const struct top *top, struct screen *screen, const struct layout *layout)
{
    const struct list_cursor *cursor = &top->cursors[top->tab];
    struct box box = layout->list;
    struct pen headings = box_pen(screen, layout->headings, 0);
    bool branches = top->tab == TAB_TREE || top->tab == TAB_CALLERS;
    int rows = layout_list_rows(top), height = layout_row_height(top);
    /* A message or the pane may have taken lines since the cursor last moved. */
    struct list_cursor shown = *cursor;
    struct table table = {0};

    cursor_move(&shown, (long)cursor->index, top->page.lines.count, rows);

    size_t count = MIN((size_t)rows, top->page.lines.count - shown.scroll);
    if (top_shows_table(top)) {
        table = table_fit(top, screen, count ? top->page.lines.items + shown.scroll : NULL, count,
                          false);
        draw_table_headings(top, &table, headings);
    } else if (branches) {
        draw_branch_headings(top, headings, false);
    } else {
        draw_list_headings(top->tab, headings);
    }
    for (size_t index = shown.scroll; index < shown.scroll + count; index++) {
        const struct line *line = &top->page.lines.items[index];
        int y = (int)(index - shown.scroll) * height;
        struct pen pen = box_pen(screen, box, y);

        if (top_shows_table(top))
            draw_table_line(top, &table, line, pen);
        else if (branches)
            draw_branch(top, line, pen, false);
        else if (top->tab == TAB_SLOWEST)
            draw_slow_call(top, line, screen,
                           (struct box){0, box.y + y, box.width, MIN(height, box.height - y)});
        else
            draw_list_line(top, top->tab, line, pen);
        pen_on_click(pen, PRESS_LINE + (int)(index - cursor->scroll));
        if (index == cursor->index)
            pen_select(pen);
    }
}

static void draw_strip(const struct top *top, struct screen *screen, struct box box)
{
    size_t count = MIN(top->page.strip.count, (size_t)box.height - 1);
    struct table table = table_fit(top, screen, top->page.strip.items, count, false);

    draw_table_headings(top, &table, box_pen(screen, box, 0));
    for (size_t i = 0; i < count; i++)
        draw_table_line(top, &table, &top->page.strip.items[i], box_pen(screen, box, (int)i + 1));
    for (int y = 0; y < box.height; y++)
        pen_on_click(box_pen(screen, box, y), tab_infos[TAB_SCOPES].key);
}

static void draw_list(const struct top *top, struct screen *screen, const struct layout *layout)
{
    struct box box = layout->list;
    struct pen caption = box_pen(screen, layout->caption, 0);

    pen_take(&caption, 1);
    draw_fitted_name(&caption, STYLE_STRONG, top->page.caption ? top->page.caption : "");
    (top->tab == TAB_FLAME ? draw_flame : draw_rows)(top, screen, layout);
    if (layout->strip.height)
        draw_strip(top, screen, layout->strip);
    if (!top->page.lines.count)
        screen_wrap(
            screen,
            (struct box){2, box.y + (box.height > 2), box.width - 4, box.height - (box.height > 2)},
            STYLE_DIM, why_empty(top));
}

static void draw_status(const struct top *top, struct screen *screen, const struct layout *layout)
{
    for (int y = 0; y < layout->status.height; y++) {
        struct pen pen = box_pen(screen, layout->status, y);

        pen_take(&pen, 1);
        if (top->hint[0]) {
            pen_put(&pen, STYLE_LABEL, top->hint);
            continue;
        }
        const struct message *message =
            layout->news[layout->news_count - (size_t)(layout->status.height - y)];
        pen_on_click(pen, '1' + TAB_LOG);
        if (screen_measure(screen, message->text) + 9 > pen_room(&pen))
            pen_put_right(&pen, STYLE_DIM, " l Log ");
        draw_message(message, &pen);
    }
}

static int button_width(const struct button *button)
{
    return (int)(strlen(button->name) + strlen(button->label)) + 1;
}

void draw_buttons(struct pen pen, const struct button *buttons, size_t count)
{
    int kept = button_width(&buttons[count - 1]) + button_width(&buttons[count - 2]);

    for (size_t i = 0; i < count; i++) {
        int width = button_width(&buttons[i]);

        if (!buttons[i].shown || width + (i + 2 < count ? kept : 0) > pen_room(&pen))
            continue;
        struct pen part = pen_take(&pen, width);
        pen_on_click(part, buttons[i].key);
        pen_printf(&part, STYLE_STRONG, " %s", buttons[i].name);
        pen_put(&part, STYLE_ACTIVE, buttons[i].label);
    }
}

static void draw_footer(const struct top *top, struct pen pen)
{
    const struct line *line = top_selected(top);
    bool live = top_is_live(top), function = top_selects_function(top);
    bool scopes = top->tab <= TAB_OPEN || (top->tab == TAB_TREE && line && line->entry);
    bool zooms = top->tab == TAB_FLAME || top->tab == TAB_THREADS || top->tab == TAB_SLOWEST;
    const struct button browsing[] = {
        {"Enter ",
         zooms      ? "Zoom"
         : function ? "Probe"
                    : "Details",
         PRESS_ENTER, zooms || (function ? live : scopes)},
        {"Esc ", "Back", PRESS_ESCAPE, top->tab >= TAB_SLOWEST && top->tab != TAB_TREE},
        {"+ ", "Open", '+', top->tab == TAB_TREE || top->tab == TAB_CALLERS},
        {"d ", "Drill", 'd', live && !zooms && (scopes || function)},
        {"a ", "Add", 'a', live},
        {"x ", "Remove", 'x', live && scopes},
        {"/ ", "Filter", '/', true},
        {"s ", "Sort", 's', top_shows_table(top)},
        {"i ", !top->since_start ? "Totals" : "Recent", 'i', live},
        {"p ", top->paused ? "Resume" : "Pause", 'p', live},
        {"r ", "Reset", 'r', live},
        {"? ", "Help", '?', true},
        {"q ", "Quit", 'q', true},
    };
    const struct button choosing[] = {
        {"Enter ",
         top->mode == MODE_ASK      ? "Yes"
         : top->mode == MODE_SEARCH ? "Probe"
         : top->mode == MODE_SORT   ? "Sort"
                                    : "Keep",
         PRESS_ENTER, top->mode != MODE_HELP},
        {"Esc ",
         top->mode == MODE_FILTER ? "Clear"
         : top->mode == MODE_ASK  ? "No"
                                  : "Close",
         PRESS_ESCAPE, true},
    };

    if (top->mode == MODE_BROWSE) {
        draw_buttons(pen, browsing, ARRAY_LEN(browsing));
        return;
    }
    if (top->mode == MODE_FILTER) {
        struct pen prompt = pen_take(&pen, MAX(pen_room(&pen) - 26, 20));

        draw_prompt(prompt, " Filter: ", top->filter);
    }
    draw_buttons(pen, choosing, ARRAY_LEN(choosing));
}

void top_draw(const struct top *top, struct screen *screen)
{
    struct layout layout = layout_of(top);

    draw_header(top, screen, layout.header, false);
    draw_findings(top, screen, layout.findings);
    draw_tabs(top, box_pen(screen, layout.tabs, 0));
    draw_list(top, screen, &layout);
    if (layout.pane.height)
        draw_pane(top, screen, layout.pane);
    draw_status(top, screen, &layout);
    if (top->mode > MODE_FILTER)
        draw_menu(top, screen, layout.menu);
    draw_footer(top, box_pen(screen, layout.footer, 0));
}
