/* The details of the selected scope, thread or slow call, or all of the selected message. */
#include "tui/draw/draw.h"

#include "output/table/table_sections.h"
#include "tui/top_state.h"

#include <string.h>
#include <sys/param.h>

#define FOUR_ACROSS 160
#define GAP 3

struct subject {
    const struct top *top;
    const struct entry *scope;
    const struct sums *sums; /* the scope's, or its thread's */
    struct row row;          /* the same */
};

static void draw_rule(const struct subject *subject, const struct entry *entry, struct pen pen)
{
    const struct row *row = subject->scope->row;
    AUTO_FREE char *place = !row->source_file ? mem_strdup("")
                            : row->source_line
                                ? mem_printf("  %s:%u", row->source_file, row->source_line)
                                : mem_printf("  %s", row->source_file);
    int end = pen.end;

    pen_put(&pen, STYLE_DIM, "─ ");
    pen.end -= MIN(screen_measure(pen.screen, place) + 11, pen_room(&pen) / 2);
    pen_put_name(&pen, STYLE_TITLE, subject->scope->name);
    pen.end = end;
    if (entry->tid)
        pen_printf(&pen, STYLE_LABEL, " on thread %u", entry->tid);
    pen_printf(&pen, STYLE_DIM, "  %s", scope_kind_name(row->kind));
    pen_put_name(&pen, STYLE_PLAIN, place);
    pen_take(&pen, 1);
    pen_repeat(&pen, STYLE_DIM, L'─', pen_room(&pen));
}

/* Facts run on like words, over the lines of a box. */
struct flow {
    struct box box;
    int line;
    struct pen pen;
};

static void add_fact(struct flow *flow, const char *label, enum style style, const char *value)
{
    int width =
        screen_measure(flow->pen.screen, label) + 1 + screen_measure(flow->pen.screen, value);

    if (width > pen_room(&flow->pen) && flow->pen.x > flow->box.x &&
        flow->line + 1 < flow->box.height)
        flow->pen = box_pen(flow->pen.screen, flow->box, ++flow->line);
    if (width > pen_room(&flow->pen) && flow->pen.x > flow->box.x)
        return;
    pen_printf(&flow->pen, STYLE_DIM, "%s ", label);
    pen_put(&flow->pen, style, value);
    pen_take(&flow->pen, 2);
}

static void add_count(struct flow *flow, const char *label, uint64_t count)
{
    if (count)
        add_fact(flow, label, STYLE_WARN, text_count(count).text);
}

static void add_part(struct flow *flow, const char *label, enum style style, uint64_t part_ns,
                     const struct measures *total)
{
    add_fact(flow, label, style, field_percent((double)part_ns / (double)total->wall_ns).text);
}

/* Returns the lines that it took. */
static int draw_facts(const struct subject *subject, struct screen *screen, struct box box)
{
    const struct profile *profile = subject->top->model->profile;
    const struct row *row = &subject->row;
    const struct measures *total = &row->total;
    struct figure cpu = row_cpu_ns(row);
    double coverage = model_coverage(subject->top->model, subject->scope, subject->top->window);
    struct flow flow = {box, 0, box_pen(screen, box, 0)};

    add_fact(&flow, "calls", STYLE_STRONG, text_count(row->calls).text);
    if (total->wall_ns && cpu.certainty) {
        add_part(&flow, "running", STYLE_GOOD, (uint64_t)cpu.value, total);
        add_part(&flow, "wants a CPU", STYLE_WARN, total->runqueue_ns, total);
        add_part(&flow, "asleep", STYLE_BLOCKED, total->blocked_ns, total);
    }
    if (total->wall_ns && profile->costs_known)
        add_part(&flow, "probes", row_is_distorted(row) ? STYLE_WARN : STYLE_PLAIN, total->probe_ns,
                 total);
    if (coverage < 1)
        add_fact(&flow, "probed in slices, for", STYLE_WARN, field_percent(coverage).text);
    if (row->kind != SCOPE_ASYNC && row->sum_ns > total->wall_ns)
        add_fact(&flow, "recursive:", STYLE_PLAIN, "the total counts a call inside another once");
    add_count(&flow, "unwound", row->unwound);
    add_count(&flow, "untimed", row->untimed);
    add_count(&flow, "unmatched ends", row->unmatched_ends);
    if (subject->scope->row->note)
        add_fact(&flow, "note:", STYLE_WARN, subject->scope->row->note);
    for (size_t i = 0; i < subject->top->fields.count; i++) {
        const struct field *field = &subject->top->fields.items[i];

        if (field->column.id >= COLUMN_COUNTER)
            add_fact(&flow, field->name, STYLE_PLAIN,
                     field_format(field, column_figure(&field->column, profile, row), false).text);
    }
    return flow.line + 1;
}

static void say(struct screen *screen, struct box box, const char *text)
{
    screen_wrap(screen, box, STYLE_DIM, text);
}

static void draw_latency(const struct subject *subject, struct screen *screen, struct box box)
{
    const struct histogram *durations = &subject->sums->durations;
    struct pen title = box_pen(screen, (struct box){box.x, box.y - 1, box.width, 1}, 0);

    if (!durations->count) {
        say(screen, box, "No call ended in this time.");
        return;
    }
    AUTO_FREE char *p50 =
        mem_printf("p50 %s", text_duration((double)histogram_percentile(durations, 0.5)).text);
    AUTO_FREE char *p99 =
        mem_printf("  p99 %s", text_duration((double)histogram_percentile(durations, 0.99)).text);
    pen_take(&title, (int)strlen("Latency "));
    pen_put_right(&title, STYLE_WARN, p99);
    pen_put_right(&title, STYLE_GOOD, p50);
    draw_histogram(screen, box, durations);
}

struct relative {
    const struct entry *scope; /* NULL for "no caller" */
    uint64_t calls, total_ns;
};

struct relatives {
    struct relative *items;
    size_t count, capacity;
};

static int compare_relatives(const void *left, const void *right)
{
    const struct relative *a = left, *b = right;

    return COMPARE(b->total_ns, a->total_ns);
}

/* Sums the paths that lead into the subject, by caller, or those that lead out, by child. */
static struct relatives find_relatives(const struct subject *subject, bool callers)
{
    struct relatives found = {0};
    struct map places = {0};

    vec_each (at, &subject->top->model->paths) {
        const struct entry *child = (*at)->scope,
                           *caller = (*at)->parent ? (*at)->parent->scope : NULL;
        const struct entry *other = callers ? caller : child;
        const struct sums *sums = &(*at)->sums[subject->top->window];

        if ((callers ? child : caller) != subject->scope || !sums->calls || !other)
            continue;
        uintptr_t place = (uintptr_t)map_get(&places, other->id, 0);
        if (!place) {
            vec_push(&found, (struct relative){.scope = other});
            map_put(&places, other->id, 0, (void *)(place = found.count));
        }
        found.items[place - 1].calls += sums->calls;
        found.items[place - 1].total_ns += sums->total.wall_ns;
    }
    map_free(&places);
    vec_sort(&found, compare_relatives);
    return found;
}

static void draw_relative(const struct subject *subject, const struct relative *relative,
                          const char *arrow, struct pen pen)
{
    uint64_t whole_ns = subject->scope->sums[subject->top->window].total.wall_ns;
    struct short_text calls;

    /* A recursive scope's total counts its inner calls once, and its paths do not. */
    draw_figure(&pen, 5, STYLE_STRONG,
                whole_ns && relative->total_ns <= whole_ns
                    ? field_percent((double)relative->total_ns / (double)whole_ns).text
                    : "-");
    pen_put(&pen, STYLE_LABEL, arrow);
    snprintf(calls.text, sizeof calls.text, " %.24s call%s", text_count(relative->calls).text,
             relative->calls == 1 ? " " : "s");
    if (pen_room(&pen) >
        screen_measure(pen.screen, relative->scope->name) + (int)strlen(calls.text))
        pen_put_right(&pen, STYLE_DIM, calls.text);
    draw_fitted_name(&pen, STYLE_PLAIN, relative->scope->name);
}

static void draw_relatives(const struct subject *subject, struct screen *screen, struct box box)
{
    struct relatives callers = find_relatives(subject, true),
                     children = find_relatives(subject, false);
    int for_callers = MAX(box.height / 3, MAX(box.height - (int)children.count, 1)), y = 0;

    for (; y < for_callers && (size_t)y < callers.count; y++)
        draw_relative(subject, &callers.items[y], " ← ", box_pen(screen, box, y));
    for (size_t i = 0; y < box.height && i < children.count; i++)
        draw_relative(subject, &children.items[i], " → ", box_pen(screen, box, y++));
    if (!children.count)
        say(screen, (struct box){box.x, box.y + y, box.width, box.height - y},
            top_is_live(subject->top) ? "No child seen; d probes what it calls."
                                      : "No child seen.");
    vec_free(&callers);
    vec_free(&children);
}

static void draw_slowest(const struct subject *subject, struct screen *screen, struct box box)
{
    const struct row *row = subject->scope->row;
    uint64_t start_ns = subject->top->model->start_ns;

    for (uint32_t i = 0; i < row->slowest_count; i++) {
        const struct slow_call *call = &row->slowest[i];
        AUTO_FREE char *arguments = sections_arguments(call);
        struct pen pen = box_pen(screen, box, (int)i);
        char origin[80];

        snprintf(origin, sizeof origin, " tid %u at %s", call->tid,
                 draw_clock(MAX(call->begin_ns, start_ns) - start_ns).text);
        draw_figure(&pen, 7, STYLE_STRONG, text_duration((double)call->duration_ns).text);
        pen_take(&pen, 1);
        if (screen_measure(screen, arguments) + (int)strlen(origin) <= pen_room(&pen))
            pen_put_right(&pen, STYLE_DIM, origin);
        pen_put(&pen, STYLE_PLAIN, arguments);
    }
    if (!row->slowest_count)
        say(screen, box, "No call has ended.");
}

static void draw_hot(const struct subject *subject, struct screen *screen, struct box box)
{
    const struct row *row = subject->scope->row;
    AUTO_FREE struct hot_function *hot = column_sort_hot(row->hot.items, row->hot.count);
    uint64_t samples = 0;

    for (size_t i = 0; i < row->hot.count; i++)
        samples += hot[i].samples;
    for (int y = 0; y < box.height && (size_t)y < row->hot.count && samples; y++) {
        struct pen pen = box_pen(screen, box, y);
        AUTO_FREE char *count = mem_printf(" %s", text_count(hot[y].samples).text);

        draw_figure(&pen, 5, STYLE_STRONG,
                    field_percent((double)hot[y].samples / (double)samples).text);
        pen_take(&pen, 1);
        pen_put_right(&pen, STYLE_DIM, count);
        draw_fitted_name(&pen, STYLE_PLAIN, hot[y].name);
    }
    if (!samples)
        say(screen, box,
            subject->top->model->profile->run.sample_hz ? "No sample has fallen in its own time."
                                                        : "Sampling is off; see --sample.");
}

static void draw_panels(const struct subject *subject, struct screen *screen, struct box box)
{
    static const struct {
        const char *title, *remark;
        void (*draw)(const struct subject *, struct screen *, struct box);
    } panels[] = {
        {"Latency", "", draw_latency},
        {"Callers and children", "", draw_relatives},
        {"Slowest calls", "since the start", draw_slowest},
        {"Hot functions", "samples since the start", draw_hot},
    };
    int across = screen->width >= FOUR_ACROSS && box.height < 12 ? 4 : 2;
    int width = (box.width - GAP * (across - 1)) / across;
    /* The lower two have five lines to show; a tall pane gives the rest to the upper two. */
    int upper = across == 4 || box.height < 6 ? box.height
                                              : MAX((box.height + 1) / 2, MIN(box.height - 6, 14));

    for (int i = 0; i < (int)ARRAY_LEN(panels); i++) {
        bool lower = i >= across;
        struct box part = {box.x + i % across * (width + GAP), box.y + (lower ? upper : 0), width,
                           lower ? box.height - upper : upper - (across == 2 && upper > 6)};
        struct pen title = box_pen(screen, part, 0);

        if (part.height < 2)
            continue;
        pen_put(&title, STYLE_LABEL, panels[i].title);
        pen_take(&title, 1);
        pen_put_right(&title, STYLE_DIM, panels[i].remark);
        part.y++;
        part.height--;
        panels[i].draw(subject, screen, part);
    }
}

static void draw_trends(const struct subject *subject, const struct entry *entry, struct pen pen)
{
    static const char *const labels[TREND_COUNT] = {"calls/s ", "mean time "};
    int width = (pen_room(&pen) - GAP) / 2;

    for (int trend = 0; trend < TREND_COUNT; trend++) {
        struct pen part = pen_take(&pen, width);

        pen_put(&part, STYLE_DIM, labels[trend]);
        draw_sparkline(pen_take(&part, (int)subject->top->model->history_count),
                       subject->top->model, entry, trend);
        pen_take(&pen, GAP);
    }
}

static void draw_stack(const struct top *top, struct screen *screen, struct box box)
{
    struct pen rule = box_pen(screen, box, 0);

    pen_on_click(rule, 'z');
    if (top->page.details.count >= (size_t)box.height)
        pen_put_right(&rule, STYLE_DIM, top->pane == PANE_ZOOMED ? " cut ─" : " Enter for more ─");
    pen_repeat(&rule, STYLE_DIM, L'─', pen_room(&rule));
    for (int y = 1; y < box.height && (size_t)y <= top->page.details.count; y++) {
        const struct detail *detail = &top->page.details.items[y - 1];
        struct pen pen = box_pen(screen, box, y);

        pen_take(&pen, 1);
        pen_put_right(&pen, STYLE_DIM, " ");
        if (screen_measure(screen, detail->remark) < pen_room(&pen) / 2)
            pen_put_right(&pen, STYLE_DIM, detail->remark);
        pen_put_right(&pen, STYLE_DIM, " ");
        draw_fitted_name(&pen, detail->style, detail->text);
    }
}

void draw_pane(const struct top *top, struct screen *screen, struct box box)
{
    const struct line *line = top_selected(top);
    struct box inside = {box.x + 1, box.y + 1, box.width - 2, box.height - 1};
    struct pen rule = box_pen(screen, box, 0);

    if (top->tab == TAB_THREADS || top->tab == TAB_SLOWEST) {
        draw_stack(top, screen, box);
        return;
    }
    if (!line->entry) {
        pen_repeat(&rule, STYLE_DIM, L'─', box.width);
        screen_wrap(screen, inside, STYLE_PLAIN, line->name);
        return;
    }

    const struct entry *entry = top->tab == TAB_BY_THREAD ? line->entry : line->entry->scope;
    struct subject subject = {.top = top, .scope = entry->scope, .sums = &entry->sums[top->window]};
    sums_as_row(subject.sums, subject.scope->row, &subject.row);
    draw_rule(&subject, entry, rule);
    pen_on_click(rule, 'z');

    int used = draw_facts(&subject, screen,
                          (struct box){inside.x, inside.y, inside.width, MIN(inside.height, 3)});
    if (inside.height - used >= 11)
        draw_trends(&subject, entry, box_pen(screen, inside, used++));
    used += inside.height - used >= 13;
    draw_panels(&subject, screen,
                (struct box){inside.x, inside.y + used, inside.width, inside.height - used});
}
