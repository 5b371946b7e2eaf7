/* Which scopes are probed, by name. */
#include "tui/model/model_state.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

#define ANY_END "(end)" /* every stream has this scope, for SCOPETOP_END */

const struct probe *model_find_probe(const struct model *model, const char *name)
{
    return map_get(&model_state(model)->probe_of_name, map_hash_text(name), 0);
}

void model_dismiss(struct model *model, const char *name)
{
    struct probe *probe = map_get(&model_state(model)->probe_of_name, map_hash_text(name), 0);

    if (probe)
        probe->dismissed = true;
}

void probes_attach(struct model *model, const struct event *event)
{
    struct model_state *state = model_state(model);
    const struct scope_info *info = event->info;
    AUTO_FREE char *name = text_clean(info->name ? info->name : "");
    struct probe *probe = map_get(&state->probe_of_name, map_hash_text(name), 0);

    if (info->flags & SCOPE_HIDDEN || strcmp(name, ANY_END) == 0 ||
        event->scope < state->probe_of_scope.count)
        return;
    if (!probe) {
        probe = mem_alloc(1, sizeof *probe);
        *probe = (struct probe){.name = mem_strdup(name), .kind = info->kind};
        probe->since_ns = model->tick_ns;
        vec_push(&model->probes, probe);
        map_put(&state->probe_of_name, map_hash_text(name), 0, probe);
    }
    probe->attached++;
    probe->dismissed = false;
    while (state->probe_of_scope.count < event->scope)
        vec_push(&state->probe_of_scope, (struct probed_scope){0});
    vec_push(&state->probe_of_scope, (struct probed_scope){probe, false});
    if (info->kind == SCOPE_MARKER && !state->a_marker)
        state->a_marker = probe;
    state->changed = true;
}

static struct probed_scope *find_scope(const struct model *model, uint32_t scope)
{
    const struct model_state *state = model_state(model);

    return scope < state->probe_of_scope.count && state->probe_of_scope.items[scope].probe
               ? &state->probe_of_scope.items[scope]
               : NULL;
}

static uint64_t pause_so_far(const struct probe *probe, uint64_t now_ns)
{
    return probe->paused ? now_ns - MIN(probe->paused_since_ns, now_ns) : 0;
}

void probes_note_edge(struct model *model, uint32_t scope, bool paused, uint64_t time_ns)
{
    struct probed_scope *found = find_scope(model, scope);

    if (!found || found->paused == paused)
        return;

    struct probe *probe = found->probe;
    probe->paused_before_ns += pause_so_far(probe, time_ns);
    probe->paused_since_ns = MAX(time_ns, probe->since_ns);
    probe->paused += paused ? 1 : -1;
    found->paused = paused;
}

void probes_detach(struct model *model, uint32_t scope)
{
    struct probed_scope *found = find_scope(model, scope);

    if (!found)
        return;
    probes_note_edge(model, scope, false, model->tick_ns);
    found->probe->attached--;
    found->probe = NULL;
    model_state(model)->changed = true;
}

void probes_advance(struct model *model, bool new_epoch)
{
    model->sliced = false;
    vec_each (at, &model->probes) {
        struct probe *probe = *at;

        count_up(probe->paused_ns, probe->paused_before_ns + pause_so_far(probe, model->now_ns),
                 new_epoch);
        model->sliced |= probe->paused_ns[WINDOW_RECENT] > 0;
    }
}

void probes_reset(struct model *model, uint64_t now_ns)
{
    vec_each (probe, &model->probes) {
        memset((*probe)->paused_ns, 0, sizeof(*probe)->paused_ns);
        (*probe)->paused_before_ns = 0;
        (*probe)->paused_since_ns = now_ns;
    }
}

double model_coverage(const struct model *model, const struct entry *entry, enum window window)
{
    const struct entry *scope = entry->scope;
    const struct probe *probe = scope->probe || scope->row->kind != SCOPE_MARKER
                                    ? scope->probe
                                    : model_state(model)->a_marker;
    uint64_t watched_ns = model_watched_ns(model, entry, window);

    if (!probe || !probe->paused_ns[window] || !watched_ns)
        return 1;
    return 1 - (double)MIN(probe->paused_ns[window], watched_ns) / (double)watched_ns;
}

uint64_t model_watched_ns(const struct model *model, const struct entry *entry, enum window window)
{
    const struct probe *probe = entry->scope->probe;

    if (!probe || probe->since_ns >= model->now_ns)
        return model->window_ns[window];
    return MIN(model->window_ns[window], model->now_ns - probe->since_ns);
}
