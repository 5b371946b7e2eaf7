/* What the live view asks for while the session runs: add, remove, drill down. */
#include "policy/cost_estimate.h"

#include "base/clock.h"
#include "plan/match.h"

#include <string.h>

/* How long indirect calls are watched to learn where they go. */
#define WATCH_NS (350 * NS_PER_MS)
/* What a drill may add for a function that is called from elsewhere too, such as malloc. */
#define SHARED_BUDGET 0.25

void view_request_free(struct view_request *request)
{
    free(request->text);
    vec_each (name, &request->sampled)
        free(*name);
    vec_free(&request->sampled);
}

static int add_pattern(struct control *control, const char *pattern, size_t *added,
                       struct error *err)
{
    struct plan_options options = files_plan_options(control);
    struct selection selection = {0};
    struct plan_matches matches = {0};
    int result = selection_add(&selection, SELECT_FUNCTIONS, pattern, err);

    map_each (entry, &control->files) {
        struct traced_file *file = entry->value;
        struct plan plan = {0};

        if (!result && file->binary &&
            !(result = plan_file(file->binary, &selection, &options, &plan, &matches, err)))
            *added += file_adopt_plan(control, file, &plan);
        plan_free(&plan);
    }
    if (!result)
        result = files_check_matches(control, &selection, &matches, err);
    vec_free(&matches.found);
    selection_free(&selection);
    return result;
}

static void serve_add(struct control *control, const char *pattern)
{
    struct error err;
    size_t added = 0;
    int result = add_pattern(control, pattern, &added, &err);

    attach_update(control);
    if (result)
        event_queue_say(&control->queue, EVENT_NOTICE, "%s", err.text);
    else if (added > 1)
        event_queue_say(&control->queue, EVENT_NOTICE, "probing %zu functions that match %s", added,
                        pattern);
    else
        event_queue_say(&control->queue, EVENT_NOTICE, "%sprobing %s", added ? "" : "already ",
                        pattern);
}

static bool is_named(const struct traced_scope *scope, const char *name)
{
    return !scope->detached && scope->info->name && !strcmp(scope->info->name, name);
}

static void serve_remove(struct control *control, const char *name)
{
    bool found = false;

    vec_each (scope, &control->scopes) {
        if (is_named(*scope, name)) {
            scope_detach(control, *scope);
            found = true;
        }
    }
    attach_update(control);
    event_queue_say(&control->queue, EVENT_NOTICE,
                    found ? "removed %s" : "no probe to remove for %s", name);
}

static size_t add_function(struct control *control, struct traced_file *file, uint64_t vaddr)
{
    struct plan_options options = files_plan_options(control);
    struct plan plan = {0};

    plan_function_at(file->binary, vaddr, &options, &plan);
    return file_adopt_plan(control, file, &plan);
}

struct watched_calls {
    VEC(struct site *) sites;
    VEC(char *) names; /* to be tried first */
};

static size_t add_callees(struct control *control, struct traced_file *file, uint64_t vaddr,
                          struct watched_calls *watched)
{
    struct plan_callees callees = {0};
    size_t added = 0;

    plan_find_callees(file->binary, vaddr, &callees);
    vec_each (callee, &callees.direct)
        added += add_function(control, file, *callee);
    vec_each (symbol, &callees.imported)
        vec_push(&watched->names, mem_strdup(*symbol));
    vec_each (call, &callees.indirect) {
        struct site *site = file_add_site(control, file, NULL, call);

        if (site) {
            control->decode_sites[site->id].seen_addresses =
                mem_alloc(1, sizeof(struct seen_addresses));
            vec_push(&watched->sites, site);
        }
    }
    plan_callees_free(&callees);
    return added;
}

static size_t add_watched_targets(struct control *control, struct watched_calls *watched)
{
    size_t added = 0;

    control_wait(control, WATCH_NS);
    vec_each (site, &watched->sites) {
        const struct seen_addresses *seen = control->decode_sites[(*site)->id].seen_addresses;

        site_set_active(*site, false);
        for (uint32_t i = 0; i < seen->count; i++) {
            uint64_t vaddr;
            struct traced_file *file =
                process_locate(control, (pid_t)seen->items[i].pid, seen->items[i].address, &vaddr);
            const struct binary_function *function =
                file && file->named ? binary_function_at(file->binary, vaddr) : NULL;

            if (function && function->vaddr == vaddr)
                added += add_function(control, file, vaddr);
        }
    }
    return added;
}

static void try_name(struct control *control, struct trials *trials, const char *name)
{
    map_each (entry, &control->files) {
        struct traced_file *file = entry->value;

        if (!file->binary)
            continue;
        struct function_matches matches = match_functions(file->binary, name);
        /* A name such as [libc.so.6], for code without a symbol, is no pattern. */
        vec_each (function, &matches.functions)
            if (matches.exact)
                trials_add(control, trials, file, (*function)->vaddr, 0);
        vec_free(&matches.functions);
    }
}

static size_t add_unless_hot(struct control *control, const struct watched_calls *watched,
                             size_t *too_hot)
{
    AUTO(trials_free) struct trials trials = {0};
    size_t added = 0;

    vec_each (name, &watched->names)
        try_name(control, &trials, *name);
    if (trials.count)
        trials_run(control, &trials, SHARED_BUDGET);
    vec_each (trial, &trials) {
        *too_hot += trial->share > SHARED_BUDGET;
        if (trial->share > SHARED_BUDGET)
            trial_refuse(control, trial);
        else
            added += file_adopt_plan(control, trial->file, &trial->plan);
    }
    return added;
}

static void serve_drill(struct control *control, const struct view_request *request)
{
    struct watched_calls watched = {0};
    size_t added = 0, too_hot = 0;
    bool kept = control->keep_files;

    files_load_names(control);
    control->keep_files = true;
    /* By index, and not past the present end: the list grows meanwhile. */
    for (size_t i = 0, count = control->scopes.count; i < count; i++) {
        struct traced_scope *scope = control->scopes.items[i];

        if (!is_named(scope, request->text) || !scope->file || !scope->vaddr)
            continue;
        scope->picked = false; /* it is the user's choice now, and outside the picker's budget */
        added += add_callees(control, scope->file, scope->vaddr, &watched);
    }
    vec_each (name, &request->sampled)
        vec_push(&watched.names, mem_strdup(*name));
    attach_update(control);
    if (watched.sites.count)
        added += add_watched_targets(control, &watched);
    added += add_unless_hot(control, &watched, &too_hot);
    vec_each (name, &watched.names)
        free(*name);
    vec_free(&watched.names);
    vec_free(&watched.sites);
    control->keep_files = kept;
    attach_update(control);

    AUTO_FREE char *rest =
        too_hot ? mem_printf("; %zu too hot, listed in view 1", too_hot) : mem_strdup("");
    if (added)
        event_queue_say(&control->queue, EVENT_NOTICE, "probing %zu more function%s under %s%s",
                        added, added == 1 ? "" : "s", request->text, rest);
    else
        event_queue_say(&control->queue, EVENT_NOTICE, "nothing more to probe under %s%s",
                        request->text, rest);
}

void requests_serve(struct control *control)
{
    while (!control->stopping) {
        pthread_mutex_lock(&control->lock);
        bool waiting = control->requests.count;
        struct view_request request =
            waiting ? control->requests.items[0] : (struct view_request){0};
        if (waiting)
            memmove(control->requests.items, control->requests.items + 1,
                    --control->requests.count * sizeof request);
        pthread_mutex_unlock(&control->lock);
        if (!waiting)
            return;

        if (request.kind == REQUEST_ADD)
            serve_add(control, request.text);
        else if (request.kind == REQUEST_REMOVE)
            serve_remove(control, request.text);
        else if (request.kind == REQUEST_DRILL)
            serve_drill(control, &request);
        else
            files_load_names(control);
        view_request_free(&request);
    }
}
