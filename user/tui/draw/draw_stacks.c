/* The views that are drawn from stacks: the findings, the trees and the flame graph. */
#include "tui/draw/draw.h"

#include "tui/top_state.h"
#include "tui/views/views.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define PERCENT_WIDTH 6
#define RATE_WIDTH 9
#define TIME_WIDTH 8
#define MEASURED_WIDTH (RATE_WIDTH + 2 * TIME_WIDTH)
#define NARROW 70

void draw_findings(const struct top *top, struct screen *screen, struct box box)
{
    static const enum style styles[] = {[FINDING_DEADLOCK] = STYLE_BAD,
                                        [FINDING_HOT] = STYLE_GOOD,
                                        [FINDING_WAIT] = STYLE_BLOCKED,
                                        [FINDING_RUNQUEUE] = STYLE_WARN,
                                        [FINDING_IDLE] = STYLE_LABEL};
    int indent = layout_finding_indent(top), y = 0;

    vec_each (finding, &top->insight.findings) {
        struct pen pen = box_pen(screen, box, y);
        int lines = MIN(layout_finding_lines(top, finding), box.height - y);

        if (lines <= 0)
            break;
        pen_printf(&pen, styles[finding->kind], " %s", finding->heading);
        screen_wrap(screen, (struct box){indent, box.y + y, box.width - indent, lines},
                    finding->kind == FINDING_DEADLOCK ? STYLE_STRONG : STYLE_PLAIN, finding->text);
        y += lines;
    }
}

void draw_sampled_bar(struct pen pen, const struct line *line)
{
    const uint64_t *ns = line->times.ns;
    uint64_t all_ns = sampled_ns(&line->times, TIMES_WALL);

    pen_take(&pen, 1);
    if (ns[TIME_IDLE] > all_ns / 2)
        pen_repeat(&pen, STYLE_DIM, L'·', (int)lround(line->share * pen_room(&pen)));
    else
        draw_time_bar(pen,
                      &(struct measures){.wall_ns = all_ns,
                                         .runqueue_ns = ns[TIME_RUNQUEUE],
                                         .blocked_ns = ns[TIME_BLOCKED] + ns[TIME_IDLE]},
                      line->share);
}

static void draw_share(struct pen *pen, enum style style, double share)
{
    draw_figure(pen, PERCENT_WIDTH, share > 0 ? style : STYLE_DIM,
                share > 0   ? field_percent(share).text
                : share < 0 ? "-"
                            : "");
}

static int bar_width(const struct screen *screen, bool plain)
{
    return plain ? 0 : screen->width < 110 ? 6 : 11;
}

static bool has_measured_columns(const struct top *top, const struct screen *screen)
{
    return top->tab == TAB_TREE && screen->width >= NARROW && top->model->scopes.count;
}

void draw_branch_headings(const struct top *top, struct pen pen, bool plain)
{
    pen_clear(pen, STYLE_HEADING);
    draw_figure(&pen, PERCENT_WIDTH, STYLE_HEADING, "SHARE");
    pen_take(&pen, bar_width(pen.screen, plain));
    if (top->tab == TAB_TREE)
        draw_figure(&pen, PERCENT_WIDTH, STYLE_HEADING, "SELF");
    if (has_measured_columns(top, pen.screen)) {
        struct pen right = {pen.screen, pen.end - MEASURED_WIDTH - 1, pen.y, pen.end};

        pen.end = right.x;
        draw_figure(&right, RATE_WIDTH, STYLE_HEADING,
                    top->window == WINDOW_ALL ? "CALLS" : "CALLS/s");
        draw_figure(&right, TIME_WIDTH, STYLE_HEADING, "P50");
        draw_figure(&right, TIME_WIDTH, STYLE_HEADING, "P99");
    }
    pen_on_click(pen, 'm');
    pen_printf(&pen, STYLE_HEADING, "  SAMPLED: %s",
               insight_times_name(insight_times(&top->insight)));
}

static void draw_measured(const struct top *top, const struct line *line, struct pen pen)
{
    const char *const names[] = {top->window == WINDOW_ALL ? "calls" : "rate", "p50", "p99"};
    struct row row;

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const struct field *field = fields_find(&top->fields, names[i]);
        struct figure figure = field_figure(field, top->model, line->entry, top->window);

        draw_figure(&pen, i ? TIME_WIDTH : RATE_WIDTH, figure.certainty ? STYLE_PLAIN : STYLE_DIM,
                    field_format(field, figure, true).text);
    }
    sums_as_row(&line->entry->sums[top->window], line->entry->row, &row);
    if (row_distorts_duration(&row, histogram_percentile(&row.durations, 0.5)))
        pen_put(&pen, STYLE_WARN, "*");
}

void draw_branch(const struct top *top, const struct line *line, struct pen pen, bool plain)
{
    bool measured = has_measured_columns(top, pen.screen) && line->entry &&
                    line->entry->sums[top->window].calls;
    char remark[48];

    draw_share(&pen, STYLE_STRONG, line->share);
    draw_sampled_bar(pen_take(&pen, bar_width(pen.screen, plain)), line);
    if (top->tab == TAB_TREE)
        draw_share(&pen, STYLE_PLAIN, line->self);
    pen_take(&pen, 2);
    if (measured) {
        pen.end -= MEASURED_WIDTH + 1;
        draw_measured(top, line,
                      (struct pen){pen.screen, pen.end, pen.y, pen.end + MEASURED_WIDTH + 1});
        pen_put_right(&pen, STYLE_DIM, line->elsewhere ? " all:" : "");
    }
    snprintf(remark, sizeof remark, "%s%s",
             line->inlined && line->chain.anchor == line->chain.last ? " (inlined)" : "",
             line->folded && !plain ? " ▸" : "");
    draw_guides(line, &pen);

    int kept = MIN(screen_measure(pen.screen, remark), pen_room(&pen) / 2);
    pen.end -= kept;
    draw_chain(&pen, &line->chain, line->function || line->entry ? STYLE_PLAIN : STYLE_LABEL,
               STYLE_DIM, top->tab == TAB_CALLERS);
    pen.end += kept;
    pen_put(&pen, STYLE_DIM, remark);
}

static enum style flame_style(const struct top *top, const struct line *line)
{
    const uint64_t *ns = line->times.ns;

    if (top->filter[0] && strcasestr(line->name, top->filter))
        return STYLE_HEADING;
    if (2 * ns[TIME_CPU] < sampled_ns(&line->times, TIMES_WALL))
        return STYLE_FLAME_WAITING;
    return map_hash_text(line->name) & 16 ? STYLE_FLAME : STYLE_FLAME_OTHER;
}

static void draw_flame_heading(const struct top *top, struct pen pen)
{
    const struct line *line = top_selected(top);

    pen_clear(pen, STYLE_HEADING);
    pen_put_right(&pen, STYLE_HEADING, " ");
    pen_put_right(&pen, STYLE_HEADING, insight_times_name(insight_times(&top->insight)));
    pen_put_right(&pen, STYLE_HEADING, "  ");
    if (!line)
        return;
    pen_printf(&pen, STYLE_HEADING, " %s  ", field_percent(line->share).text);
    draw_fitted_name(&pen, STYLE_HEADING, line->name);
}

void draw_flame(const struct top *top, struct screen *screen, const struct layout *layout)
{
    const struct line *selected = top_selected(top);
    int first = selected ? MAX((int)selected->depth + 2 - layout->list.height, 0) : 0;

    draw_flame_heading(top, box_pen(screen, layout->headings, 0));
    vec_each (line, &top->page.lines) {
        if ((int)line->depth < first)
            continue;
        struct pen row = box_pen(screen, layout->list, (int)line->depth - first);
        enum style style = line == selected ? STYLE_ACTIVE : flame_style(top, line);

        pen_take(&row, line->x);
        struct pen pen = pen_take(&row, line->width);
        pen_clear(pen, style);
        pen_on_click(pen, PRESS_LINE + (int)(line - top->page.lines.items));
        pen_repeat(&pen, style, line == selected ? L'▸' : L'│', 1);
        if (pen_room(&pen) > 2)
            draw_chain(&pen, &line->chain, style, style, false);
    }
}
