/* RFC 4180, a line for each scope, or without scopes for each sampled function. What is unknown is
 * an empty cell. */
#include "output/table/summary.h"

#include "output/column.h"
#include "profile/stacks/ranking.h"

#include <inttypes.h>
#include <string.h>

#define MOST_EXTRAS (2 * EVENT_MAX_COUNTERS + PROFILE_METRIC_COUNT)

static void write_text(FILE *out, const char *prefix, const char *text)
{
    if (!text || !*text)
        return;

    /* A spreadsheet runs a cell that starts like a formula, quoted or not. */
    bool formula = strspn(text + strspn(text, " "), "=+-@") > 0;
    bool quoted = formula || strpbrk(text, "\",; ");

    fprintf(out, "%s%s%s", quoted ? "\"" : "", prefix, formula ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

static void add_text(FILE *out, const char *text)
{
    fputc(',', out);
    write_text(out, "", text);
}

static void add_count(FILE *out, bool known, uint64_t count)
{
    fputc(',', out);
    if (known)
        fprintf(out, "%" PRIu64, count);
}

static size_t choose_extras(const struct profile *profile, struct column *extras)
{
    size_t count = 0;

    for (uint32_t i = 0; i < profile->run.counter_count; i++) {
        extras[count++] = column_counter(profile, i, false);
        extras[count++] = column_counter(profile, i, true);
    }
    for (uint32_t i = 0; i < PROFILE_METRIC_COUNT; i++) {
        if (profile_has_metric(profile, i))
            extras[count++] = column_metric(i);
    }
    return count;
}

static void add_extras(FILE *out, const struct profile *profile, const struct row *row,
                       const struct column *extras, size_t count)
{
    bool estimated = false;

    for (size_t i = 0; i < count; i++) {
        struct figure figure = column_figure(&extras[i], profile, row);

        if (extras[i].unit == UNIT_COUNT || figure.certainty == FIGURE_UNKNOWN)
            add_count(out, figure.certainty != FIGURE_UNKNOWN, column_round(figure.value));
        else
            fprintf(out, ",%.6g", figure.value);
        estimated |= figure.certainty == FIGURE_ESTIMATE;
    }
    if (count)
        add_count(out, true, estimated);
}

static void write_functions(FILE *out, const struct stack_profile *stacks, enum time_set set)
{
    struct hot_codes codes = ranking_of_functions_in(stacks, set);

    fputs("function,sampled_self_ns,sampled_total_ns,sampled_cpu_ns,sampled_runqueue_ns,"
          "sampled_blocked_ns,sampled_idle_ns\n",
          out);
    vec_each (code, &codes) {
        write_text(out, "", code->function);
        add_count(out, true, code->self_ns);
        add_count(out, true, code->total_ns);
        for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
            add_count(out, set & (1U << kind), code->times.ns[kind]);
        fputc('\n', out);
    }
    vec_free(&codes);
}

static void write_scopes(FILE *out, const struct profile *profile, const struct view *view)
{
    static const char *const split_headings[] = {
        [SPLIT_NONE] = "", [SPLIT_PROCESS] = ",pid,process", [SPLIT_THREAD] = ",pid,tid,thread"};
    AUTO_FREE const struct row **rows = column_sort_rows(profile, view->sort);
    struct column extras[MOST_EXTRAS];
    size_t extra_count = choose_extras(profile, extras);

    fprintf(out, "name,category,group,kind%s", split_headings[view->split]);
    for (enum column_id id = 0; id < COLUMN_FIXED_COUNT; id++)
        add_text(out, fixed_columns[id].field);
    for (size_t i = 0; i < extra_count; i++) {
        fputc(',', out);
        write_text(out, extras[i].id == COLUMN_SELF_COUNTER ? "self_" : "", extras[i].field);
    }
    fputs(extra_count ? ",estimated,coverage\n" : ",coverage\n", out);

    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct row *row = rows[i];

        write_text(out, "", row->name);
        add_text(out, row->category);
        add_text(out, row->group);
        add_text(out, scope_kind_name(row->kind));
        if (view->split != SPLIT_NONE) {
            add_count(out, row->pid, row->pid);
            if (view->split == SPLIT_THREAD)
                add_count(out, row->tid, row->tid);
            add_text(out, row->thread_name);
        }
        for (enum column_id id = 0; id < COLUMN_FIXED_COUNT; id++) {
            uint64_t value;
            bool known = column_integer(id, profile, row, &value);

            add_count(out, known, value);
        }
        add_extras(out, profile, row, extras, extra_count);
        fprintf(out, ",%.6g\n", row_coverage(profile, row));
    }
}

void summary_write_csv(FILE *out, const struct profile *profile, const struct view *view)
{
    enum time_set set = view_times(view, profile);

    if (set && !profile->rows.count)
        write_functions(out, profile->stacks, set);
    else
        write_scopes(out, profile, view);
}
