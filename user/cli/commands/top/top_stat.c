/* The stat command that would measure what the live view has arrived at. */
#include "cli/commands/top/top_run.h"

#include "base/clock.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

static void put_option(FILE *out, const char *option, const char *value)
{
    AUTO_FREE char *quoted = request_quote(value);

    fprintf(out, " %s %s", option, quoted);
}

static void put_selector(FILE *out, const struct selector *selector, const char *text)
{
    put_option(out, selector_option(selector->kind), text);
    for (size_t i = 0; i < selector->args.count; i++)
        put_option(out, i + 1 == selector->group_arg ? "--by" : "--arg",
                   selector->args.items[i].text);
    vec_each (filter, &selector->filters)
        put_option(out, "--where", filter->text);
    vec_each (pattern, &selector->exceptions)
        put_option(out, "--except", *pattern);
    vec_each (pattern, &selector->ends_at)
        put_option(out, "--end-at", *pattern);
}

static bool selects(const struct selector *selector, const struct probe *probe)
{
    const char *name = probe->name, *colon = strchr(name, ':');
    bool point = probe->kind == SCOPE_INSTANT, fits = false;

    if (selector->kind == SELECT_FUNCTIONS)
        fits = probe->kind == SCOPE_FUNCTION;
    else if (selector->kind == SELECT_SPAN)
        fits = probe->kind == SCOPE_SPAN || probe->kind == SCOPE_ASYNC;
    else if (selector->kind == SELECT_MARKERS)
        fits = probe->kind == SCOPE_MARKER || probe->kind >= SCOPE_ASYNC;
    else if (selector->kind == SELECT_USDT && colon && (probe->kind == SCOPE_USDT || point)) {
        fits = true;
        name = colon + 1;
    }
    return fits &&
           (strcmp(selector->pattern, name) == 0 || fnmatch(selector->pattern, name, 0) == 0);
}

/* As it was typed, unless some of what it selects has been removed: then name by name. */
static void put_what_is_left(FILE *out, const struct selector *selector, const struct model *model)
{
    bool whole = true;

    vec_each (probe, &model->probes)
        whole &= (*probe)->attached || !selects(selector, *probe);
    if (whole)
        put_selector(out, selector, selector->text);
    vec_each (probe, &model->probes) {
        if (whole || !(*probe)->attached || !*(*probe)->name || !selects(selector, *probe))
            continue;
        const char *prefix = selector->kind == SELECT_MARKERS ? selector->provider : selector->file;
        AUTO_FREE char *text =
            mem_printf("%s%s%s", prefix ? prefix : "", prefix ? ":" : "", (*probe)->name);
        put_selector(out, selector, text);
    }
}

static void put_selection(FILE *out, const struct trace_request *request, const struct model *model)
{
    const struct selection *selection = &request->selection;
    const struct selector all_markers = {.kind = SELECT_MARKERS, .text = "*:*", .pattern = "*"};
    bool has_marker = false, changed = false;

    if (request->preset.name)
        put_option(out, "--preset",
                   request->preset_name ? request->preset_name : request->preset.name);
    for (size_t i = request->preset_selectors; i < selection->selectors.count; i++)
        put_what_is_left(out, &selection->selectors.items[i], model);
    vec_each (at, &model->probes) {
        const struct probe *probe = *at;
        bool selected = false;

        vec_each (selector, &selection->selectors)
            selected |= selects(selector, probe);
        has_marker |= selects(&all_markers, probe);
        changed |= probe->kind == SCOPE_FUNCTION ? probe->attached : !probe->attached;
        if (!selected && probe->attached && probe->kind == SCOPE_FUNCTION)
            put_option(out, "-f", probe->name);
    }
    if (!selection->selectors.count && has_marker && changed)
        put_what_is_left(out, &all_markers, model);
}

static void put_measures(FILE *out, const struct trace_request *request,
                         const struct top_choices *choices)
{
    const struct session_options *options = &request->session;

    if (options->counters)
        put_option(out, "-e", options->counters);
    if (request->stacks || request->no_stacks)
        fputs(request->stacks ? " --stacks" : " --no-stacks", out);
    else if (tab_needs_stacks(choices->tab) || choices->tab == TAB_SLOWEST)
        fputs(choices->has_stacks ? " --stacks" : "", out);
    if (request->selection.only_asked_values)
        fputs(" --no-params", out);
    if (request->sample_hz)
        fprintf(out, " --sample %" PRIu64, request->sample_hz);
    if (options->max_overhead > 0)
        fprintf(out, " --max-overhead %g%%", 100 * options->max_overhead);
    if (options->markers != MARKERS_AUTO)
        put_option(out, "--markers", options->markers == MARKERS_TRAP ? "trap" : "batch");
    if (choices->patching)
        fputs(" --patch", out);
    if (options->fast_returns)
        put_option(out, "--returns", "fast");
    if (options->buffer_bytes)
        fprintf(out, " --buffer %" PRIu64, options->buffer_bytes);
    if (options->readers)
        fprintf(out, " --readers %" PRIu64, options->readers);
    if (request->duration_ns)
        fprintf(out, " -d %.9gs", (double)request->duration_ns / NS_PER_S);
}

char *top_stat_command(const struct trace_request *request, const struct top *top)
{
    const struct session_options *options = &request->session;
    const struct top_choices choices = top_choices(top);
    const struct field *sort = choices.sort;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        abort();
    fputs("scopetop stat", out);
    for (size_t i = 0; i < options->pid_count; i++)
        fprintf(out, "%s%d", i ? "," : " -p ", options->pids[i]);
    if (request->unit || request->container)
        put_option(out, request->unit ? "--unit" : "--container",
                   request->unit ? request->unit : request->container);
    else if (options->cgroup)
        put_option(out, "--cgroup", options->cgroup);
    if (request->user)
        put_option(out, "--user", request->user);
    if (options->no_children)
        fputs(" --no-children", out);
    put_selection(out, request, top_model(top));
    put_measures(out, request, &choices);
    if (choices.tab == TAB_PATHS || choices.tab == TAB_BY_THREAD)
        fputs(choices.tab == TAB_PATHS ? " --tree" : " --per-thread", out);
    if (sort->kind != FIELD_SHARE && sort->column.id != COLUMN_TOTAL)
        put_option(out, "--sort",
                   sort->kind == FIELD_NAME || sort->column.name ? sort->name : "calls");
    for (char *const *word = options->command; word && *word; word++) {
        AUTO_FREE char *quoted = request_quote(*word);

        fprintf(out, "%s %s", word == options->command ? " --" : "", quoted);
    }
    fclose(out);
    return text;
}
