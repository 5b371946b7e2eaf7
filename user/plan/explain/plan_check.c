/* Explains a selector that found nothing: the reason for skipping, a near name, or the remedy. */
#include "elf/demangle.h"
#include "plan/explain/suggest.h"
#include "plan/match.h"
#include "plan/planner.h"

#include <errno.h>
#include <string.h>

/* The run is about to fail, so it may take more than tracing does. */
#define SOURCE_BUDGET_BYTES (256u << 20)
#define SEE_LIST "`scopetop list` shows what there is"

/* "'f' cannot be traced: ...", or NULL if nothing was matched at all. The caller frees it. */
static char *skip_reason(struct searched_files files, const struct selector *selector)
{
    struct selector copy = *selector;
    struct selection alone = {.selectors = {&copy, 1, 1}};
    char *text = NULL;

    for (size_t i = 0; !text && i < files.count; i++) {
        AUTO(plan_free) struct plan plan = {0};
        struct plan_matches matches = {0};
        struct error unused;

        plan_file(files.items[i], &alone, NULL, &plan, &matches, &unused);
        if (plan.skipped.count)
            text = mem_printf("'%.300s' in %s cannot be traced: %s", plan.skipped.items->name,
                              binary_name(files.items[i]), plan.skipped.items->reason);
        vec_free(&matches.found);
    }
    return text;
}

/* ---- Functions ---- */

struct inlined_search {
    const char *pattern;
    char *found;
};

static void find_inlined(void *context, const char *symbol, const struct source_place *place)
{
    struct inlined_search *search = context;
    AUTO_FREE char *name = search->found ? NULL : name_demangle(symbol, false);

    (void)place;
    if (name && name_matches(search->pattern, name))
        search->found = mem_strdup(name);
}

static int no_file(struct searched_files files, const char *file, struct error *err)
{
    AUTO_FREE char *wanted = suggest_wanted(basename(file));
    struct near nearby = {.wanted = wanted};

    for (size_t i = 0; i < files.count; i++) {
        const char *name = binary_name(files.items[i]), *version = strstr(name, ".so");
        AUTO_FREE char *stem =
            mem_printf("%.*s", (int)(version ? (size_t)(version - name) : strlen(name)), name);

        near_offer_qualified(&nearby, stem);
    }
    AUTO_FREE char *near = near_question(&nearby);
    return error_set(err, -ENOENT, "the target has no file '%.300s'; %s", file,
                     near ? near : "`scopetop list -p PID` shows its files");
}

static int no_function(struct searched_files files, const char *file, const char *pattern,
                       struct error *err)
{
    AUTO_FREE char *wanted = suggest_wanted(pattern);
    struct near nearby = {.wanted = wanted};
    struct inlined_search inlined = {.pattern = pattern};
    bool any_file = false;

    for (size_t i = 0; i < files.count; i++) {
        if (!match_file(files.items[i], file))
            continue;
        any_file = true;
        suggest_functions(files.items[i], &nearby);
        struct source *source = source_open(files.items[i], UINT32_MAX, SOURCE_BUDGET_BYTES);
        source_each_inlined(source, find_inlined, &inlined);
        source_close(source);
    }
    AUTO_FREE char *near = near_question(&nearby);
    AUTO_FREE char *inlined_name = inlined.found;
    if (file && !any_file)
        return no_file(files, file, err);
    if (inlined_name)
        return error_set(err, -ENOENT,
                         "'%.300s' is inlined into all its callers, so it has no code of its own; "
                         "trace a caller, or rebuild it with __attribute__((noinline))",
                         inlined_name);
    AUTO_FREE char *advice = suggest_symbols(files, file);
    AUTO_FREE char *remedy =
        near && advice ? mem_printf("%s %s", near, advice) : mem_strdup(near ? near : advice);
    return error_set(err, -ENOENT, "no function matches '%.300s'%s%.200s; %s", pattern,
                     file ? " in " : "", file ? file : "", remedy ? remedy : SEE_LIST);
}

/* ---- Probes and markers ---- */

static int no_probe(struct searched_files files, const char *provider, const char *name,
                    bool whole_names, struct error *err)
{
    AUTO_FREE char *text = mem_printf("%s:%s", provider, name);
    AUTO_FREE char *wanted = suggest_wanted(text);
    struct near nearby = {.wanted = wanted};
    size_t count = suggest_probes(files, whole_names, &nearby);
    AUTO_FREE char *near = near_question(&nearby);
    const char *advice = count ? SEE_LIST : "the target has none, so trace its functions with -f";

    return error_set(err, -ENOENT, "no USDT probe matches '%.300s'; %s", text,
                     near ? near : advice);
}

/* With `key`, it is that which no selected marker has. */
static int no_marker(struct searched_files files, const struct selector *selector, const char *key,
                     struct error *err)
{
    AUTO_FREE char *wanted = suggest_wanted(key ? key : selector->text);
    struct near nearby = {.wanted = wanted};
    AUTO_FREE char *dynamic = NULL;
    size_t count = 0;

    for (size_t i = 0; i < files.count; i++) {
        struct markers markers = binary_read_markers(files.items[i]);

        count += markers.sites.count;
        vec_each (site, &markers.sites) {
            for (size_t k = 0; key && k < ARRAY_LEN(site->keys) && site->keys[k]; k++)
                near_offer_qualified(&nearby, site->keys[k]);
            if (!site->name && !dynamic && selector->provider &&
                name_matches(selector->provider, site->category))
                dynamic = mem_printf("names chosen at run time are selected with -m '%s:*'",
                                     site->category);
        }
        vec_free(&markers.sites);
    }
    if (!key)
        suggest_markers(files, &nearby);
    AUTO_FREE char *near = near_question(&nearby);
    if (key)
        return error_set(err, -ENOENT, "no marker of -m '%.300s' has the key '%.200s'; %s",
                         selector->text, key, near ? near : "`scopetop list` shows their keys");
    const char *advice = count ? SEE_LIST : "the target has none, so trace its functions with -f";
    return error_set(err, -ENOENT, "no marker matches '%.300s'; %s", selector->text,
                     dynamic ? dynamic
                     : near  ? near
                             : advice);
}

/* ---- Selectors ---- */

static int no_point(struct searched_files files, const struct selector *selector,
                    struct span_point *point, struct error *err)
{
    struct selector alone = *selector;
    bool is_file = !point->prefix || point->at_return;

    alone.points.items = point;
    alone.points.count = 1;
    AUTO_FREE char *reason = skip_reason(files, &alone);
    for (size_t i = 0; i < files.count; i++)
        is_file |= match_file(files.items[i], point->prefix) && !strstr(point->name, "__");
    if (!reason && is_file)
        no_function(files, point->prefix, point->name, err);
    else if (!reason)
        no_probe(files, point->prefix, point->name, true, err);
    return error_set(err, -ENOENT, "--span '%.100s': %s", selector->pattern,
                     reason ? reason : err->text);
}

static int check(struct searched_files files, const struct selector *selector, uint32_t found,
                 struct error *err)
{
    for (size_t i = 0; i < selector->points.count; i++)
        if (!(found >> i & 1))
            return no_point(files, selector, &selector->points.items[i], err);
    if (found & FOUND_ANY) {
        for (size_t i = 0; selector->kind == SELECT_MARKERS && i < selector->args.count; i++)
            if (!(found & (uint32_t)FOUND_FIRST_ARG << i))
                return no_marker(files, selector, selector->args.items[i].value.name, err);
        return 0;
    }

    AUTO_FREE char *reason = skip_reason(files, selector);
    if (reason)
        return error_set(err, -ENOENT, "%s '%.300s' leaves nothing to probe: %s",
                         selector_option(selector->kind), selector->text, reason);
    if (selector->kind == SELECT_FUNCTIONS)
        return no_function(files, selector->file, selector->pattern, err);
    if (selector->kind == SELECT_MARKERS)
        return no_marker(files, selector, NULL, err);
    return no_probe(files, selector->provider, selector->pattern, selector->kind == SELECT_ENABLE,
                    err);
}

int plan_check_matches(const struct selection *selection, const struct plan_matches *matches,
                       struct binary *const *binaries, size_t binary_count, struct error *err)
{
    int status = 0;

    for (size_t i = 0; !status && i < selection->selectors.count; i++)
        status =
            check((struct searched_files){binaries, binary_count}, &selection->selectors.items[i],
                  i < matches->found.count ? matches->found.items[i] : 0, err);
    return status;
}
