/* Explains a selector that found nothing: the reason for skipping, a near name, or the remedy. */
#include "elf/binary_private.h"
#include "elf/demangle.h"
#include "plan/explain/catalog.h"
#include "plan/explain/nearby.h"
#include "plan/match.h"
#include "plan/planner.h"

#include <errno.h>
#include <string.h>

/* The run is about to fail, so it may take more than tracing does. */
#define SOURCE_BUDGET_BYTES (256u << 20)
#define SEE_LIST "`scopetop list` shows what there is"

struct files {
    struct binary *const *items;
    size_t count;
};

/* "'f' cannot be traced: ...", or NULL if nothing was matched at all. The caller frees it. */
static char *skip_reason(struct files files, const struct selector *selector)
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
                              file_name(files.items[i]), plan.skipped.items->reason);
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

static void offer_functions(struct binary *binary, struct nearby *nearby)
{
    vec_each (function, &binary->functions) {
        if (!name_is_mangled(function->symbol) || nearby_may_hold(nearby, function->symbol)) {
            AUTO_FREE char *name = function->flags & FUNCTION_GO
                                       ? mem_strdup(function->symbol)
                                       : name_demangle(function->symbol, false);

            name_drop_templates(name);
            nearby_offer(nearby, name);
        }
    }
    file_drop_pages(binary);
}

/* Libraries are nearly always stripped; it is the program that the user has in mind. */
static char *stripped_advice(struct files files, const char *file)
{
    const struct binary *meant = NULL;

    for (size_t i = 0; i < files.count; i++) {
        const struct binary *binary = files.items[i];

        if (match_file(binary, file) &&
            (!meant || (strstr(file_name(meant), ".so") && !strstr(file_name(binary), ".so"))))
            meant = binary;
    }
    return meant ? catalog_advice(meant) : NULL;
}

static int no_file(struct files files, const char *file, struct error *err)
{
    struct nearby nearby = nearby_start(basename(file));

    for (size_t i = 0; i < files.count; i++) {
        const char *name = file_name(files.items[i]), *version = strstr(name, ".so");
        AUTO_FREE char *stem =
            mem_printf("%.*s", (int)(version ? (size_t)(version - name) : strlen(name)), name);

        nearby_offer(&nearby, stem);
    }
    AUTO_FREE char *near = nearby_finish(&nearby);
    return error_set(err, -ENOENT, "the target has no file '%.300s'; %s", file,
                     near ? near : "`scopetop list -p PID` shows its files");
}

static int no_function(struct files files, const char *file, const char *pattern, struct error *err)
{
    struct nearby nearby = nearby_start(pattern);
    struct inlined_search inlined = {.pattern = pattern};
    bool any_file = false;

    for (size_t i = 0; i < files.count; i++) {
        if (!match_file(files.items[i], file))
            continue;
        any_file = true;
        binary_load_functions(files.items[i]);
        offer_functions(files.items[i], &nearby);
        struct source *source = source_open(files.items[i], UINT32_MAX, SOURCE_BUDGET_BYTES);
        source_each_inlined(source, find_inlined, &inlined);
        source_close(source);
    }
    AUTO_FREE char *near = nearby_finish(&nearby);
    AUTO_FREE char *inlined_name = inlined.found;
    if (file && !any_file)
        return no_file(files, file, err);
    if (inlined_name)
        return error_set(err, -ENOENT,
                         "'%.300s' is inlined into all its callers, so it has no code of its own; "
                         "trace a caller, or rebuild it with __attribute__((noinline))",
                         inlined_name);
    AUTO_FREE char *advice = stripped_advice(files, file);
    AUTO_FREE char *remedy =
        near && advice ? mem_printf("%s %s", near, advice) : mem_strdup(near ? near : advice);
    return error_set(err, -ENOENT, "no function matches '%.300s'%s%.200s; %s", pattern,
                     file ? " in " : "", file ? file : "", remedy ? remedy : SEE_LIST);
}

/* ---- Probes and markers ---- */

/* With `whole_names`, those of single probes rather than of pairs. Returns how many there are. */
static size_t offer_probes(struct files files, bool whole_names, struct nearby *nearby)
{
    size_t count = 0;

    for (size_t i = 0; i < files.count; i++) {
        struct plan none = {0};
        AUTO(planner_close) struct planner planner = planner_open(files.items[i], NULL, &none);
        const struct usdt_notes *notes = planner_notes(&planner);

        vec_each (note, &notes->all) {
            struct usdt_role role = whole_names ? (struct usdt_role){0} : usdt_role_of(notes, note);
            AUTO_FREE char *name = planner_note_name(note, &role);

            nearby_offer(nearby, name);
            count += !planner_is_marker_note(note);
        }
    }
    return count;
}

static int no_probe(struct files files, const char *provider, const char *name, bool whole_names,
                    struct error *err)
{
    AUTO_FREE char *text = mem_printf("%s:%s", provider, name);
    struct nearby nearby = nearby_start(text);
    size_t count = offer_probes(files, whole_names, &nearby);
    AUTO_FREE char *near = nearby_finish(&nearby);
    const char *advice = count ? SEE_LIST : "the target has none, so trace its functions with -f";

    return error_set(err, -ENOENT, "no USDT probe matches '%.300s'; %s", text,
                     near ? near : advice);
}

static void offer_markers(struct files files, struct nearby *nearby)
{
    for (size_t i = 0; i < files.count; i++) {
        struct plan none = {0};
        AUTO(planner_close) struct planner planner = planner_open(files.items[i], NULL, &none);
        struct markers markers = planner_read_markers(&planner);

        vec_each (site, &markers.sites) {
            AUTO_FREE char *name =
                mem_printf("%s:%s", site->category, site->name ? site->name : "*");

            nearby_offer(nearby, name);
        }
        vec_free(&markers.sites);
    }
}

/* With `key`, it is that which no selected marker has. */
static int no_marker(struct files files, const struct selector *selector, const char *key,
                     struct error *err)
{
    struct nearby nearby = nearby_start(key ? key : selector->text);
    AUTO_FREE char *dynamic = NULL;
    size_t count = 0;

    for (size_t i = 0; i < files.count; i++) {
        struct plan none = {0};
        AUTO(planner_close) struct planner planner = planner_open(files.items[i], NULL, &none);
        struct markers markers = planner_read_markers(&planner);

        count += markers.sites.count;
        vec_each (site, &markers.sites) {
            for (size_t k = 0; key && k < ARRAY_LEN(site->keys) && site->keys[k]; k++)
                nearby_offer(&nearby, site->keys[k]);
            if (!site->name && !dynamic && selector->provider &&
                name_matches(selector->provider, site->category))
                dynamic = mem_printf("names chosen at run time are selected with -m '%s:*'",
                                     site->category);
        }
        vec_free(&markers.sites);
    }
    if (!key)
        offer_markers(files, &nearby);
    AUTO_FREE char *near = nearby_finish(&nearby);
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

static int no_point(struct files files, const struct selector *selector, struct span_point *point,
                    struct error *err)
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

static int check(struct files files, const struct selector *selector, uint32_t found,
                 struct error *err)
{
    for (size_t i = 0; i < selector->points.count; i++)
        if (!(found >> i & 1))
            return no_point(files, selector, &selector->points.items[i], err);
    if (found & FOUND_ANY) {
        for (size_t i = 0; selector->kind == SELECT_MARKERS && i < selector->args.count; i++)
            if (!(found & (uint32_t)FOUND_FIRST_ARG << i))
                return no_marker(files, selector, selector->args.items[i].key, err);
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
        status = check((struct files){binaries, binary_count}, &selection->selectors.items[i],
                       i < matches->found.count ? matches->found.items[i] : 0, err);
    return status;
}

int catalog_explain(const char *pattern, struct binary *const *binaries, size_t binary_count,
                    struct error *err)
{
    struct files files = {binaries, binary_count};
    struct nearby nearby = nearby_start(pattern);

    offer_markers(files, &nearby);
    offer_probes(files, false, &nearby);
    for (size_t i = 0; i < files.count; i++) {
        binary_load_functions(files.items[i]);
        offer_functions(files.items[i], &nearby);
    }
    AUTO_FREE char *near = nearby_finish(&nearby);
    AUTO_FREE char *advice = stripped_advice(files, NULL);
    if (!near && !advice)
        return error_set(err, -ENOENT,
                         "nothing matches '%.300s'; a pattern matches whole names, "
                         "so put * before or after a part of one",
                         pattern);
    return error_set(err, -ENOENT, "nothing matches '%.300s'; %s%s%s", pattern, near ? near : "",
                     near && advice ? " " : "", advice ? advice : "");
}
