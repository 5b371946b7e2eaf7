/* The table for people: the heading, the figures of each row, and the notes on how far to trust
 * them. table_sections.c has the other parts. */
#include "output/table/summary.h"

#include "base/map.h"
#include "output/table/stack_sections.h"

#include <ctype.h>
#include <string.h>

#define MOST_LISTED 5 /* of scopes that were idle, skipped or have a note */
#define FIGURE_WIDTH 16

struct shown {
    struct column column;
    uint32_t spare;
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void write_heading(const struct table_sections *sections)
{
    const struct profile *profile = sections->profile;

    fputs(GRID_BOLD(sections->view), sections->out);
    grid_write_note(sections->view, sections->out, "%s: %s event%s in %s, %s lost",
                    profile->run.target ? profile->run.target : "target",
                    text_count(profile->events).text, plural(profile->events),
                    sections_format(sections, UNIT_NS, (double)profile->duration_ns).text,
                    profile->lost_events ? text_count(profile->lost_events).text : "none");
    fputs(GRID_PLAIN(sections->view), sections->out);
}

static bool has_incomplete_calls(const struct row *row)
{
    return row->unwound || row->open || row->unmatched_ends || row->untimed;
}

static bool has_calls(const struct row *row)
{
    return row->calls;
}

static void add_heading(struct grid *grid, const struct shown *shown)
{
    AUTO_FREE char *heading = mem_strdup(shown->column.name);

    for (char *at = heading; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    grid_add_column(grid, heading, false, shown->spare);
}

static const char *distortion_mark(const struct row *row)
{
    return row_is_mostly_probes(row) ? " **" : row_is_distorted(row) ? " *" : "";
}

/* `wanted` chooses the rows; without it this is the main table, which has them all. */
static void write_figures(struct table_sections *sections, const char *title,
                          const struct shown *shown, size_t count,
                          bool (*wanted)(const struct row *))
{
    AUTO(grid_free) struct grid grid = {.view = sections->view};

    grid_add_column(&grid, title, true, 0);
    for (size_t i = 0; i < count; i++)
        add_heading(&grid, &shown[i]);
    for (size_t r = 0; r < sections->row_count; r++) {
        const struct row *row = sections->rows[r];

        if (wanted && !wanted(row))
            continue;
        AUTO_FREE char *name = sections_row_name(sections, row);
        grid_take(&grid, mem_printf("%s%s", name, wanted ? "" : distortion_mark(row)));
        for (size_t i = 0; i < count; i++) {
            struct figure figure = column_figure(&shown[i].column, sections->profile, row);

            if (!row->calls && shown[i].column.unit == UNIT_NS)
                figure.certainty = FIGURE_UNKNOWN;
            sections->estimates |=
                figure.certainty == FIGURE_ESTIMATE && shown[i].column.id >= COLUMN_COUNTER;
            grid_add(&grid,
                     column_format(shown[i].column.unit, figure, sections->view->ascii).text);
        }
    }
    grid_write(&grid, sections->out);
}

static bool has_gaps(const struct table_sections *sections)
{
    for (size_t i = 0; i < sections->row_count; i++)
        if (row_unprobed_ns(sections->profile, sections->rows[i]))
            return true;
    return false;
}

static void write_times(struct table_sections *sections)
{
    static const struct {
        enum column_id id;
        uint32_t spare;
    } usual[] = {
        {COLUMN_CALLS, 0},    {COLUMN_TOTAL, 0},   {COLUMN_SELF, 2}, {COLUMN_MEAN, 7},
        {COLUMN_P50, 5},      {COLUMN_P99, 1},     {COLUMN_MAX, 4},  {COLUMN_CPU, 3},
        {COLUMN_RUNQUEUE, 8}, {COLUMN_BLOCKED, 6},
    };
    struct shown shown[ARRAY_LEN(usual) + 2];
    struct column sort;
    size_t count = 0;
    bool add_sort =
        sections->view->sort && column_find(sections->profile, sections->view->sort, &sort);

    for (; count < ARRAY_LEN(usual); count++) {
        shown[count] = (struct shown){fixed_columns[usual[count].id], usual[count].spare};
        if (add_sort && sort.id == usual[count].id) {
            shown[count].spare = 0;
            add_sort = false;
        }
    }
    if (has_gaps(sections) && !(add_sort && sort.id == COLUMN_COVERAGE))
        shown[count++] = (struct shown){coverage_column, 0};
    if (add_sort)
        shown[count++] = (struct shown){sort, 0};
    write_figures(sections, "SCOPE", shown, count, NULL);
}

/* None is dropped: as many tables as the width needs. */
static void write_counter_tables(struct table_sections *sections, const char *title,
                                 const struct shown *shown, size_t count)
{
    uint32_t room = sections->view->width ? sections->view->width : UINT32_MAX;

    for (size_t first = 0, end = 0; first < count; first = end) {
        for (size_t used = 2 * FIGURE_WIDTH - 8; end < count; end++) {
            size_t heading = strlen(shown[end].column.name) + 2;

            used += heading > FIGURE_WIDTH ? heading : FIGURE_WIDTH;
            if (used > room && end > first)
                break;
        }
        write_figures(sections, title, shown + first, end - first, has_calls);
    }
}

static bool metric_is_known(const struct table_sections *sections, uint32_t metric)
{
    for (size_t i = 0; i < sections->row_count; i++)
        if (row_metric(sections->profile, sections->rows[i], metric).certainty != FIGURE_UNKNOWN)
            return true;
    return false;
}

/* An event that the machine lacks has a warning, and no column. */
static void write_counters(struct table_sections *sections)
{
    const struct profile *profile = sections->profile;
    struct shown total[EVENT_MAX_COUNTERS + PROFILE_METRIC_COUNT], self[EVENT_MAX_COUNTERS];
    size_t counters = 0, metrics = 0;
    bool nested = false;

    for (uint32_t i = 0; i < profile->run.counter_count; i++) {
        if (profile->run.counters[i].missing)
            continue;
        total[counters] = (struct shown){column_counter(profile, i, false), 0};
        self[counters++] = (struct shown){column_counter(profile, i, true), 0};
    }
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++)
        if (metric_is_known(sections, i))
            total[counters + metrics++] = (struct shown){column_metric(i), 0};
    for (size_t i = 0; i < sections->row_count; i++)
        nested |= sections->rows[i]->self.wall_ns != sections->rows[i]->total.wall_ns;
    write_counter_tables(sections, "COUNTERS", total, counters + metrics);
    if (nested)
        write_counter_tables(sections, "COUNTERS, SELF", self, counters);
}

static void write_account(struct table_sections *sections)
{
    static const char *const meanings[] = {
        [COLUMN_UNWOUND] = "left without its end, as by an exception, longjmp or thread exit",
        [COLUMN_OPEN] = "still running at the stop",
        [COLUMN_UNMATCHED] = "an end without a begin, as when it began before the attach",
        [COLUMN_UNTIMED] = "entered, but its end could not be seen",
    };
    struct shown shown[ARRAY_LEN(meanings)];
    size_t count = 0;

    for (enum column_id id = COLUMN_UNWOUND; id <= COLUMN_UNTIMED; id++) {
        uint64_t any = 0;

        for (size_t i = 0; i < sections->row_count && !any; i++)
            column_integer(id, sections->profile, sections->rows[i], &any);
        if (any)
            shown[count++] = (struct shown){fixed_columns[id], 0};
    }
    write_figures(sections, "NOT IN CALLS", shown, count, has_incomplete_calls);
    for (size_t i = 0; i < count; i++)
        grid_write_note(sections->view, sections->out, "  %s: %s", shown[i].column.name,
                        meanings[shown[i].column.id]);
}

static void write_skipped(const struct table_sections *sections)
{
    const struct skipped *skipped = sections->profile->skipped.items;
    size_t count = sections->profile->skipped.count;

    for (size_t i = 0; i < count && i < MOST_LISTED; i++)
        grid_write_note(sections->view, sections->out, "Skipped %s: %s", skipped[i].name,
                        skipped[i].reason);
    if (count > MOST_LISTED)
        grid_write_note(sections->view, sections->out,
                        "Skipped %s more; --format json gives each reason.",
                        text_count(count - MOST_LISTED).text);
}

static void write_idle(const struct table_sections *sections)
{
    AUTO_FREE char *list = NULL;
    size_t idle = 0;

    vec_each (row, &sections->profile->rows) {
        if (column_row_was_hit(*row) || ++idle > MOST_LISTED)
            continue;
        AUTO_FREE char *before = list, *name = sections_name((*row)->name, (*row)->category, NULL);
        list = before ? mem_printf("%s, %s", before, name) : mem_strdup(name);
    }
    if (idle > MOST_LISTED)
        grid_write_note(sections->view, sections->out, "No calls: %s and %s more.", list,
                        text_count(idle - MOST_LISTED).text);
    else if (idle)
        grid_write_note(sections->view, sections->out, "No calls: %s.", list);
}

static void write_caveats(const struct table_sections *sections)
{
    const struct profile *profile = sections->profile;
    const struct view *view = sections->view;
    struct map told = {0};
    size_t noted = 0;
    bool distorted = false, mostly_probes = false;

    for (size_t i = 0; i < sections->row_count; i++)
        if (row_is_mostly_probes(sections->rows[i]))
            mostly_probes = true;
        else
            distorted |= row_is_distorted(sections->rows[i]);
    if (distorted)
        grid_write_note(view, sections->out,
                        "* The probes are over a tenth of its total, self or median time; --sort "
                        "probe_cost shows how much.");
    if (mostly_probes)
        grid_write_note(view, sections->out,
                        "** It is shorter than the probes in it, so these times are only upper "
                        "bounds. Time a caller alone, or use --stacks.");
    if (has_gaps(sections))
        grid_write_note(
            view, sections->out,
            "COVERAGE is the share of the run in which a scope was probed; its counts and "
            "sums are of that time only. A duration with ~ may be too low, as calls that "
            "outlast a slice of time are untimed.");
    if (sections->estimates)
        grid_write_note(view, sections->out,
                        "~ An estimate: the counter ran for part of the time, and was scaled.");

    if (view_times(view, profile))
        stack_sections_write_caveats(sections);
    else if (!profile->events && !profile->lost_events)
        grid_write_note(view, sections->out, "No events were seen.");
    vec_each (row, &profile->rows) {
        /* The rows of one scope's groups or threads share their texts. */
        if (!(*row)->note || map_get(&told, (uintptr_t)(*row)->name, (uintptr_t)(*row)->note))
            continue;
        map_put(&told, (uintptr_t)(*row)->name, (uintptr_t)(*row)->note, *row);
        if (++noted <= MOST_LISTED)
            grid_write_note(view, sections->out, "Note on %s: %s", (*row)->name, (*row)->note);
    }
    map_free(&told);
    if (noted > MOST_LISTED)
        grid_write_note(view, sections->out, "%s more have a note; --format json gives each.",
                        text_count(noted - MOST_LISTED).text);
}

/* Through memory, to know whether they need the empty line before them. */
static void write_notes(struct table_sections sections)
{
    FILE *out = sections.out;
    AUTO_FREE char *notes = NULL;
    size_t size = 0;

    sections.out = open_memstream(&notes, &size);
    if (!sections.out)
        abort();
    write_caveats(&sections);
    write_idle(&sections);
    write_skipped(&sections);

    for (size_t i = 0; !sections.view->warned && i < sections.profile->warnings.count; i++)
        grid_write_note(sections.view, sections.out, "Warning: %s",
                        sections.profile->warnings.items[i]);
    fclose(sections.out);
    if (size)
        fprintf(out, "\n%s", notes);
}

void summary_write_table(FILE *out, const struct profile *profile, const struct view *view)
{
    AUTO_FREE const struct row **rows = column_sort_rows(profile, view->sort);
    struct table_sections sections = {.out = out, .profile = profile, .view = view, .rows = rows};

    for (size_t i = 0; i < profile->rows.count; i++) {
        if (column_row_was_hit(rows[i]))
            rows[sections.row_count++] = rows[i];
    }
    enum time_set sampled = view_times(view, profile);
    if (!sampled || profile->rows.count || profile->events)
        write_heading(&sections);
    if (sampled)
        stack_sections_write_findings(&sections);
    write_times(&sections);
    if (sampled)
        stack_sections_write_figures(&sections, sampled);
    if (view->tree && !sampled)
        sections_write_tree(&sections);
    if (view->histogram)
        sections_write_histograms(&sections);
    write_counters(&sections);
    if (!sampled)
        sections_write_hot(&sections);
    sections_write_slowest(&sections);
    sections_write_points(&sections);
    write_account(&sections);
    sections_write_open(&sections);
    write_notes(sections);
}
