#include "base/text.h"
#include "cli/files/outfile.h"
#include "cli/message.h"
#include "cli/replay.h"
#include "cli/view_options.h"
#include "output/timeline/timeline.h"
#include "output/tree/folded.h"
#include "output/tree/html.h"
#include "output/tree/pprof.h"

#include <string.h>

#define MAX_REMARKS 100

struct settings {
    struct view view;
    int format;
    const char *output;
    struct words scopes, categories, threads;
    uint64_t from_ns, to_ns;
};

/* One of the first two. */
struct format {
    void (*summary)(FILE *out, const struct profile *profile, const struct view *view);
    const struct timeline_format *timeline;
    bool binary;
};

static const char *const format_names[] = {"table",    "json",   "csv",    "html",
                                           "perfetto", "chrome", "folded", "pprof",
                                           "events",   "calls",  NULL};

static const struct format formats[] = {
    {.summary = summary_write_table},
    {.summary = summary_write_json},
    {.summary = summary_write_csv},
    {.summary = html_write},
    {.timeline = &perfetto_format, .binary = true},
    {.timeline = &chrome_format},
    {.summary = folded_write},
    {.summary = pprof_write, .binary = true},
    {.timeline = &events_format},
    {.timeline = &calls_format},
};

_Static_assert(ARRAY_LEN(formats) + 1 == ARRAY_LEN(format_names), "each format needs a name");

/* option_seconds refuses 0, which is a natural start. */
static int parse_offset(const struct option_spec *spec, void *field, const char *text,
                        struct error *err)
{
    (void)spec;
    return units_parse(QUANTITY_SECONDS, text, field, err);
}

static bool is_time_unit(const struct option_spec *spec, const char *word)
{
    (void)spec;
    return units_is_unit(QUANTITY_SECONDS, word);
}

static const struct option_type option_offset = {.parse = parse_offset, .continues = is_time_unit};

static const struct option_spec filter_options[] = {
    {"scope", 0, "GLOB", "Only scopes with such a name, or CATEGORY:NAME. Repeatable.",
     OPTION(option_texts, struct settings, scopes)},
    {"category", 0, "GLOB", "Only markers of such a category. Repeatable.",
     OPTION(option_texts, struct settings, categories)},
    {"thread", 0, "TID|GLOB", "Only threads with that id or such a name. Repeatable.",
     OPTION(option_texts, struct settings, threads)},
    {"from", 0, "TIME", "Only calls that begin this long into a recording, or later.",
     OPTION(option_offset, struct settings, from_ns)},
    {"to", 0, "TIME", "Stop this long into a recording; what runs then is open.",
     OPTION(option_seconds, struct settings, to_ns)},
    {0},
};

static const struct option_spec output_options[] = {
    OPTION_FORMAT(struct settings, format, format_names),
    OPTION_OUTPUT(struct settings, output),
    {0},
};

struct report {
    struct settings *settings;
    const struct format *format;
    struct outfile out;
    struct replay replay;
    struct progress progress;
    struct replay_selection filter;
    struct replay_filter *replay_filter;
    struct profile *profile;
    struct slice_store *store;
    struct diagnostic_set remarks;
    size_t remark_count;
    uint64_t lost;
    bool any_lost;
};

static void remark(void *context, const struct event *event)
{
    struct report *report = context;

    if (event->type == EVENT_LOSS) {
        report->any_lost = true;
        report->lost += event->lost;
        return;
    }
    if (report->remark_count == MAX_REMARKS || !diagnostic_set_add(&report->remarks, event->text))
        return;
    report->remark_count++;
    progress_clear(&report->progress);
    (event->type == EVENT_WARNING ? message_warning : message_note)("%s", event->text);
}

static void warn_of_emptiness(const struct report *report, struct pair_observer observer)
{
    bool filtered = filters_on_replay(&report->filter);
    const struct event warning = {
        .type = EVENT_WARNING,
        .code = filtered ? DIAG_ALL_FILTERED_OUT : DIAG_RECORDING_EMPTY,
        .text = filtered ? "no call, instant or value passes the filters; report without them "
                           "shows the names, and --per-thread the threads"
                         : "no call, instant or value is in the recording; unless it is damaged, "
                           "the target was idle or none was slow or late enough to be kept"};

    message_warning("%s", warning.text);
    /* A timeline holds only what happened at some time. */
    if (report->format->summary)
        observer.other(observer.context, &warning, NULL);
}

static int read_into(struct report *report, struct pair_observer observer, enum replay_apart apart,
                     struct error *err)
{
    report->replay_filter = replay_filter_new(
        &report->filter, observer, (struct event_sink){.put = remark, .context = report});

    int failure = replay_run(&report->replay, apart, report->replay_filter, &report->progress, err);
    progress_clear(&report->progress);
    if (report->any_lost)
        message_warning(
            "%s events are missing, so counts are too low and calls across a gap are untimed",
            report->lost ? text_count(report->lost).text : "some");
    if (!failure && replay_filter_is_empty(report->replay_filter))
        warn_of_emptiness(report, observer);
    return failure;
}

static int write_profile(struct report *report, struct error *err)
{
    struct view *view = &report->settings->view;

    report->profile = profile_new(view->split);

    int failure = read_into(report, profile_observer(report->profile),
                            view->split ? APART_HOSTS : APART_NONE, err);
    if (failure || (failure = outfile_begin(&report->out, err)))
        return failure;
    view_warn_of_sort(view, report->profile);
    view_fit(view, report->out.file);
    report->format->summary(report->out.file, report->profile, view);
    return 0;
}

static int write_timeline(struct report *report, struct error *err)
{
    const struct timeline_format *format = report->format->timeline;
    FILE *file = report->out.file;
    int failure = slice_store_new(format->states, &report->store, err);

    if (failure ||
        (failure = read_into(report, slice_store_observer(report->store), APART_FILES, err)) ||
        (failure = slice_store_check(report->store, err)) ||
        (failure = outfile_begin(&report->out, err)))
        return failure;

    /* The bar would tear text that goes to the terminal, perhaps through a pager. */
    report->progress.enabled &= report->out.path || lseek(fileno(file), 0, SEEK_CUR) >= 0;
    report->progress.enabled &= !isatty(fileno(file));
    struct timeline *timeline = timeline_new(report->store, format, file);
    while (timeline_step(timeline) && !ferror(file))
        progress_show(&report->progress, "writing", slice_store_progress(report->store));
    timeline_free(timeline);
    progress_clear(&report->progress);
    return slice_store_check(report->store, err);
}

static void report_free(struct report *report)
{
    replay_filter_free(report->replay_filter);
    profile_free(report->profile);
    slice_store_free(report->store);
    replay_free(&report->replay);
    outfile_free(&report->out);
    diagnostic_set_free(&report->remarks);
}

static struct globs globs_of(const struct words *words)
{
    return (struct globs){words->items, words->count};
}

static int make_report(struct settings *settings, const struct words *paths)
{
    AUTO(report_free)
    struct report report = {
        .settings = settings,
        .format = &formats[settings->format],
        .progress = progress_start(),
        .filter = {globs_of(&settings->scopes), globs_of(&settings->categories),
                   globs_of(&settings->threads), settings->from_ns, settings->to_ns},
    };
    struct error err;

    if (!paths->count)
        return message_usage(&report_command, "name a recording, as made by 'scopetop record'");
    if (settings->to_ns && settings->to_ns <= settings->from_ns)
        return message_usage(
            &report_command,
            "--to must be later than --from; both count from the recording's start");
    if (replay_open(&report.replay, paths, &err) ||
        outfile_open(&report.out, settings->output, &err))
        return message_error("%s", err.text);
    vec_each (path, paths)
        if (outfile_is(&report.out, strcmp(*path, "-") ? *path : "/dev/stdin"))
            return message_usage(
                &report_command,
                "the output would overwrite the recording %s; give -o another file", *path);
    if (report.format->binary && isatty(fileno(report.out.file)))
        return message_usage(&report_command, "%s is a binary format; name a file with -o",
                             format_names[settings->format]);

    if ((report.format->timeline ? write_timeline : write_profile)(&report, &err) ||
        outfile_close(&report.out, &err))
        return message_error("%s", err.text);
    return EXIT_OK;
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&report_command, argc, argv, &settings, &arguments);

    if (status == OPTIONS_PARSED)
        status = view_check(&settings.view, &report_command, NULL);
    if (status == OPTIONS_PARSED)
        status = make_report(&settings, &arguments.operands);
    vec_free(&settings.scopes);
    vec_free(&settings.categories);
    vec_free(&settings.threads);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "summarise, merge or convert recordings",
    .usage = (const char *const[]){"FILE... [OPTIONS]", NULL},
    .description =
        "Prints what stat would have printed, from one recording or the sum of several, or "
        "converts them for "
        "another viewer. It needs no privilege and no binary. A FILE of - is standard input.\n"
        "A cut or damaged file gives every intact chunk, with a warning of what is missing.",
    .groups = (const struct option_group[]){{"Filters", filter_options, 0},
                                            VIEW_GROUP(struct settings, view),
                                            {"Output", output_options, 0},
                                            {0}},
    .examples =
        (const struct example[]){
            {"scopetop report run.scopetop --tree", "The call tree."},
            {"scopetop report run.scopetop --category db --from 2s --to 5s",
             "The db markers, over three seconds."},
            {"scopetop report web1.scopetop web2.scopetop --sort p99", "Two hosts as one table."},
            {"scopetop report run.scopetop --format perfetto -o run.pftrace",
             "A timeline for Perfetto's viewer."},
            {"scopetop report run.scopetop --format html -o run.html",
             "One page with the table and a flame graph."},
            {0},
        },
    .run = run,
};
