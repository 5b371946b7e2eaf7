/* scopetop doctor: what this kernel, CPU and user allow. */
#include "base/text.h"
#include "cli/files/outfile.h"
#include "cli/message.h"
#include "cli/options.h"
#include "linux/counters/counters.h"
#include "linux/features.h"
#include "output/warnings_json.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>
#include <sys/utsname.h>

enum format {
    FORMAT_TABLE,
    FORMAT_JSON
};

struct settings {
    struct words events;
    int format;
    const char *output;
};

static const struct {
    int number;
    const char *name, *gives;
} capabilities[] = {
    {CAP_BPF, "CAP_BPF", "all tracing"},
    {CAP_PERFMON, "CAP_PERFMON", "all tracing"},
    {CAP_SYS_ADMIN, "CAP_SYS_ADMIN", "uprobe_perf, often perf_events; replaces both above"},
    {CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE", "deleted and replaced files"},
    {CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "other users' processes"},
    {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", "other users' files"},
};

static const char *const common_events[] = {
    "default",
    "cache-references,cache-misses,ref-cycles,stalled-cycles-frontend,stalled-cycles-backend",
    "L1-icache-load-misses,dTLB-load-misses,iTLB-load-misses",
    "page-faults,minor-faults,major-faults,context-switches,cpu-migrations,task-clock",
};

static json_t *clean_string(const char *raw)
{
    AUTO_FREE char *clean = raw ? text_clean(raw) : NULL;

    return clean ? json_string(clean) : json_null();
}

static json_t *check_features(void)
{
    bool can_probe = feature_available(FEATURE_BPF);
    json_t *rows = json_array();

    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
        const struct feature_info *info = feature_info(feature);
        bool available = feature_available(feature), forced = feature_forced_off(feature);
        bool known = available || forced || can_probe || !info->privileged;
        const char *remedy = forced ? "take it out of SCOPETOP_WITHOUT" : info->remedy;

        json_array_append_new(rows, json_pack("{ss so sb ss ss?}", "name", info->name, "available",
                                              known ? json_boolean(available) : json_null(),
                                              "required", info->required, "gives", info->gives,
                                              "remedy", known && !available ? remedy : NULL));
    }
    return rows;
}

static json_t *check_capabilities(void)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < ARRAY_LEN(capabilities); i++)
        json_array_append_new(rows,
                              json_pack("{ss sb ss}", "name", capabilities[i].name, "available",
                                        features_has_capability(capabilities[i].number), "gives",
                                        capabilities[i].gives));
    return rows;
}

static int check_counters(const char *const *lists, size_t count, json_t *rows, struct error *err)
{
    for (size_t list = 0; list < count; list++) {
        struct counters *counters = NULL;
        int status = counters_open(lists[list], &counters, err);

        if (status < 0)
            return status;
        for (uint32_t i = 0; i < counters_count(counters); i++) {
            struct counter_info info = counters_info(counters, i);

            json_array_append_new(rows,
                                  json_pack("{so sb ss?}", "name", clean_string(info.name),
                                            "available", !info.missing, "reason", info.missing));
        }
        counters_free(counters);
    }
    return 0;
}

static json_t *examine(json_t *counters, const struct warning_list *warnings)
{
    struct utsname system = {0};
    struct error err;
    bool can_trace = features_require(&err) == 0;

    uname(&system);
    return json_pack("{si ss so so sb so so so sO so}", "schema", 1, "version", SCOPETOP_VERSION,
                     "kernel", clean_string(system.release), "machine",
                     clean_string(system.machine), "can_trace", can_trace, "problem",
                     clean_string(can_trace ? NULL : err.text), "features", check_features(),
                     "capabilities", check_capabilities(), "counters", counters, "diagnostics",
                     warnings_json_array(warnings));
}

static const char *field(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Words fill lines of 80 columns that start at `indent`. */
static void write_wrapped(FILE *out, int indent, const char *text)
{
    while (*text) {
        int length = (int)strlen(text), room = 80 - indent;
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;

        if (space)
            length = (int)(space - text);
        fprintf(out, "%*s%.*s\n", indent, "", length, text);
        text += length + (space != NULL);
    }
}

static void write_checks(FILE *out, const char *heading, const json_t *rows)
{
    fprintf(out, "\n%-24s %-4s %s\n", heading, "HERE", "NEEDED FOR");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *available = json_object_get(row, "available");
        const char *answer = json_is_true(available) ? "yes" : "no";

        fprintf(out, "%-24s %-4s %s\n", field(row, "name"), json_is_null(available) ? "?" : answer,
                field(row, "gives"));
        if (field(row, "remedy"))
            write_wrapped(out, 32, field(row, "remedy"));
    }
}

static bool same_reason(const json_t *rows, size_t a, size_t b)
{
    return json_equal(json_object_get(json_array_get(rows, a), "reason"),
                      json_object_get(json_array_get(rows, b), "reason"));
}

/* One paragraph for those that open, and one for each reason why some do not. */
static void write_counters(FILE *out, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *reason = field(json_array_get(rows, i), "reason");
        AUTO_FREE char *names = NULL;
        size_t first = 0;

        while (first < i && !same_reason(rows, first, i))
            first++;
        if (first < i)
            continue;
        for (size_t j = i; j < json_array_size(rows); j++) {
            if (same_reason(rows, i, j)) {
                AUTO_FREE char *before = names;

                names = mem_printf("%s%s%s", before ? before : "", before ? " " : "",
                                   field(json_array_get(rows, j), "name"));
            }
        }

        AUTO_FREE char *heading = reason ? mem_printf("Counters that do not open (%s):", reason)
                                         : mem_strdup("Counters that open:");
        fputc('\n', out);
        write_wrapped(out, 0, heading);
        write_wrapped(out, 2, names ? names : "");
    }
}

static void write_table(FILE *out, const json_t *report)
{
    const char *problem = field(report, "problem");
    AUTO_FREE char *verdict =
        problem ? mem_printf("scopetop cannot trace here: %s.", problem)
        : feature_available(FEATURE_PERF_EVENTS)
            ? mem_strdup("scopetop can trace here.")
            : mem_strdup("scopetop can trace here, but cannot take stacks: see perf_events above.");

    fprintf(out, "scopetop %s on Linux %s, %s\n", field(report, "version"), field(report, "kernel"),
            field(report, "machine"));
    write_checks(out, "FEATURE", json_object_get(report, "features"));
    write_checks(out, "CAPABILITY", json_object_get(report, "capabilities"));
    write_counters(out, json_object_get(report, "counters"));
    fputc('\n', out);
    write_wrapped(out, 0, verdict);
}

static int write_report(const struct settings *settings, const json_t *report, struct error *err)
{
    AUTO(outfile_free) struct outfile out = {0};
    int status = outfile_open(&out, settings->output, err);

    if (status < 0 || (status = outfile_begin(&out, err)) < 0)
        return status;
    if (settings->format == FORMAT_JSON) {
        json_dumpf(report, out.file, JSON_INDENT(2));
        fputc('\n', out.file);
    } else {
        write_table(out.file, report);
    }
    return outfile_close(&out, err);
}

static void settings_free(struct settings *settings)
{
    vec_free(&settings->events);
}

static int run(int argc, char **argv)
{
    AUTO(settings_free) struct settings settings = {0};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&doctor_command, argc, argv, &settings, &arguments);
    json_auto_t *counters = json_array();
    AUTO(warning_list_free) struct warning_list warnings = {0};
    struct error err;

    if (status != OPTIONS_PARSED)
        return status;
    if (arguments.operands.count)
        return message_usage(&doctor_command, "doctor takes no '%s'; name events with -e",
                             arguments.operands.items[0]);

    features_raise_descriptor_limit();
    status = settings.events.count
                 ? check_counters(settings.events.items, settings.events.count, counters, &err)
                 : check_counters(common_events, ARRAY_LEN(common_events), counters, &err);
    if (status == -EINVAL)
        return message_usage(&doctor_command, "%s", err.text);
    if (status < 0)
        message_warning("%s", warning_list_add(&warnings, DIAG_COUNTERS_UNTRIED, "%s", err.text));

    json_auto_t *report = examine(counters, &warnings);
    if (write_report(&settings, report, &err) < 0)
        return message_error("%s", err.text);
    return field(report, "problem") ? EXIT_FAILED : EXIT_OK;
}

static const char *const formats[] = {"table", "json", NULL};

static const struct option_spec options[] = {
    {"events", 'e', "EVENT[,EVENT]", "Try these counters rather than the common ones.",
     OPTION(option_texts, struct settings, events)},
    OPTION_FORMAT(struct settings, format, formats),
    OPTION_OUTPUT(struct settings, output),
    {0},
};

const struct command doctor_command = {
    .name = "doctor",
    .summary = "show what this kernel, CPU and user allow, with remedies",
    .usage = (const char *const[]){"[OPTIONS]", NULL},
    .description = "Tries each kernel feature that scopetop uses, lists this user's capabilities "
                   "and opens the common counters. A feature that cannot be tried without "
                   "privilege shows as '?'. The exit status is 1 if tracing cannot work.",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .examples =
        (const struct example[]){
            {"sudo scopetop doctor", "Check this machine."},
            {"sudo scopetop doctor -e r01c2,INST_RETIRED:ANY_P", "See whether two events open."},
            {0},
        },
    .run = run,
};
