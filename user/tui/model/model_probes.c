/* Which scopes are probed, by name. */
#include "tui/model/model_parts.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

#define ANY_END "(end)" /* every stream has this scope, for SCOPETOP_END */

static uint64_t hash_text(const char *text)
{
    return map_hash(MAP_HASH_START, text, strlen(text));
}

const struct probe *model_find_probe(const struct model *model, const char *name)
{
    return map_get(&model->probe_of_name, hash_text(name), 0);
}

void model_dismiss(struct model *model, const char *name)
{
    struct probe *probe = map_get(&model->probe_of_name, hash_text(name), 0);

    if (probe)
        probe->dismissed = true;
}

void probes_attach(struct model *model, const struct event *event)
{
    const struct scope_info *info = event->info;
    AUTO_FREE char *name = text_clean(info->name ? info->name : "");
    struct probe *probe = map_get(&model->probe_of_name, hash_text(name), 0);

    if (info->flags & SCOPE_HIDDEN || strcmp(name, ANY_END) == 0 ||
        event->scope < model->probe_of_scope.count)
        return;
    if (!probe) {
        probe = mem_alloc(1, sizeof *probe);
        *probe = (struct probe){.name = mem_strdup(name), .kind = info->kind};
        probe->since_ns = model->tick_ns;
        vec_push(&model->probes, probe);
        map_put(&model->probe_of_name, hash_text(name), 0, probe);
    }
    probe->attached++;
    probe->dismissed = false;
    while (model->probe_of_scope.count < event->scope)
        vec_push(&model->probe_of_scope, NULL);
    vec_push(&model->probe_of_scope, probe);
    model->changed = true;
}

void probes_detach(struct model *model, uint32_t scope)
{
    if (scope >= model->probe_of_scope.count || !model->probe_of_scope.items[scope])
        return;
    model->probe_of_scope.items[scope]->attached--;
    model->probe_of_scope.items[scope] = NULL;
    model->changed = true;
}

uint64_t model_watched_ns(const struct model *model, const struct entry *entry, enum window window)
{
    const struct probe *probe = entry->scope->probe;

    if (!probe || probe->since_ns >= model->now_ns)
        return model->window_ns[window];
    return MIN(model->window_ns[window], model->now_ns - probe->since_ns);
}
