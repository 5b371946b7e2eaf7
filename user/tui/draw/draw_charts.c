#include "tui/draw/draw.h"

#include "base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#define EIGHTHS 8

static const wchar_t levels[] = L" ▁▂▃▄▅▆▇█";

void draw_figure(struct pen *pen, int width, enum style style, const char *text)
{
    struct pen part = pen_take(pen, width);

    pen_put_right(&part, style, text);
}

struct short_text draw_clock(uint64_t ns)
{
    uint64_t seconds = ns / NS_PER_S;
    unsigned minute = seconds / 60 % 60, second = seconds % 60;
    struct short_text out;

    if (seconds < 3600)
        snprintf(out.text, sizeof out.text, "%u:%02u", minute, second);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 ":%02u:%02u", seconds / 3600, minute,
                 second);
    return out;
}

static int bar_cells(const struct pen *pen, double share)
{
    int cells = (int)lround(fmin(share, 1) * pen_room(pen));

    return share >= 0.01 ? MAX(cells, 1) : cells;
}

void draw_bar(struct pen pen, enum style style, double share)
{
    pen_repeat(&pen, style, L'■', bar_cells(&pen, share));
}

void draw_time_bar(struct pen pen, const struct measures *times, double share)
{
    int cells = bar_cells(&pen, share);
    double scale = times->wall_ns ? cells / (double)times->wall_ns : 0;
    int waiting = (int)lround(scale * (double)(times->runqueue_ns + times->blocked_ns));
    int blocked = (int)lround(scale * (double)times->blocked_ns);

    pen_repeat(&pen, STYLE_GOOD, L'■', cells - waiting);
    pen_repeat(&pen, STYLE_WARN, L'□', waiting - blocked);
    pen_repeat(&pen, STYLE_BLOCKED, L'□', blocked);
}

void draw_sparkline(struct pen pen, const struct model *model, const struct entry *entry,
                    enum trend trend)
{
    int known = (int)model->history_count, cells = MIN(pen_room(&pen), known);
    /* A recording's covers all of it, and a live one the latest intervals. */
    int span = model->replay_step_ns ? known : cells;
    const float *history = entry->history[trend] + MODEL_HISTORY - span;
    float values[MODEL_HISTORY] = {0}, most = 0;

    for (int i = 0; i < cells; i++) {
        for (int j = i * span / cells; j < (i + 1) * span / cells; j++)
            values[i] = fmaxf(values[i], history[j]);
        most = fmaxf(most, values[i]);
    }
    pen.x = pen.end - cells;
    /* Never a full cell, which would run into the line above. */
    for (int i = 0; i < cells && most > 0; i++)
        pen_repeat(&pen, values[i] > 0 ? STYLE_LABEL : STYLE_DIM,
                   levels[values[i] > 0 ? 2 + lroundf(values[i] / most * (EIGHTHS - 4)) : 1], 1);
}

static void draw_axis(struct pen pen, double from_ns, double to_ns)
{
    struct short_text middle = text_duration(sqrt(from_ns * to_ns));
    int width = pen_room(&pen), start = pen.x;

    pen_put(&pen, STYLE_DIM, text_duration(from_ns).text);
    pen_put_right(&pen, STYLE_DIM, text_duration(to_ns).text);
    pen.x = start + (width - screen_measure(pen.screen, middle.text)) / 2;
    if (width >= 27)
        pen_put(&pen, STYLE_DIM, middle.text);
}

/* Time runs on a logarithmic scale, and heights are square roots, so that a tail shows. */
void draw_histogram(struct screen *screen, struct box box, const struct histogram *histogram)
{
    int height = box.height - 1;

    if (height < 1 || box.width < 1)
        return;

    /* At least a doubling, so that no bar is narrower than the histogram's own buckets. */
    double from_ns = fmax((double)histogram->min_ns, 1);
    double to_ns = fmax((double)histogram->max_ns, 2 * from_ns);
    double p50_ns = (double)histogram_percentile(histogram, 0.5);
    double p99_ns = (double)histogram_percentile(histogram, 0.99);
    double step = pow(to_ns / from_ns, 1.0 / box.width), edge_ns = from_ns;
    AUTO_FREE uint64_t *counts = mem_alloc((size_t)box.width, sizeof *counts);
    uint64_t seen = 0, most = 1;

    for (int x = 0; x < box.width; x++) {
        edge_ns *= step;
        counts[x] =
            histogram_count_up_to(histogram, x + 1 < box.width ? (uint64_t)edge_ns : UINT64_MAX) -
            seen;
        seen += counts[x];
        most = MAX(most, counts[x]);
    }
    for (int x = 0; x < box.width; x++) {
        double start_ns = from_ns * pow(step, x);
        enum style style = start_ns <= p50_ns   ? STYLE_GOOD
                           : start_ns <= p99_ns ? STYLE_WARN
                                                : STYLE_BAD;
        int level = (int)ceil(sqrt((double)counts[x] / (double)most) * height * EIGHTHS);

        for (int y = height - 1; level > 0; y--, level -= EIGHTHS) {
            struct pen pen = box_pen(screen, box, y);

            pen.x += x;
            pen_repeat(&pen, style, levels[MIN(level, EIGHTHS)], 1);
        }
    }
    draw_axis(box_pen(screen, box, height), from_ns, to_ns);
}
