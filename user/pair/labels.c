#include "pair/labels.h"

#include "pair/sql.h"

#include <inttypes.h>
#include <string.h>

#define UNKNOWN "(unknown)"
#define MAX_GROUP_SIZE 1024

static const char *or_unknown(const char *text)
{
    return text ? text : UNKNOWN;
}

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static const char *place_text(char **at, const char *text)
{
    const char *copy = text ? *at : NULL;

    if (text)
        *at = stpcpy(*at, text) + 1;
    return copy;
}

/* `info` outlives the label, so the category is not copied. NULL if it is new and may not be. */
static const struct label *intern(struct labels *labels, const struct scope_info *info,
                                  const char *name, const char *group, bool may_add)
{
    uint64_t hash =
        map_hash_piece(map_hash_piece(map_hash_piece(MAP_HASH_START, info->category), name), group);
    uint64_t slot = info->kind;
    struct label *label;

    for (; (label = map_get(&labels->by_text, hash, slot)); slot += SCOPE_KIND_COUNT)
        if (same_text(label->name, name) && same_text(label->group, group) &&
            same_text(label->category, info->category))
            return label;
    if (!may_add)
        return NULL;

    label = mem_alloc(1, sizeof *label + strlen(name) + (group ? strlen(group) : 0) + 2);
    char *text = (char *)(label + 1);
    label->id = (uint32_t)labels->by_text.count;
    label->name = place_text(&text, name);
    label->group = place_text(&text, group);
    label->category = info->category;
    label->info = info;
    map_put(&labels->by_text, hash, slot, label);
    return label;
}

static void read_conditions(struct scope *scope)
{
    const struct scope_info *info = scope->info;
    uint32_t first_result = info->result_count ? info->arg_count - info->result_count : UINT32_MAX;

    scope->waits_for_result = info->group_arg > first_result;
    if (info->filter_count)
        scope->filters = mem_alloc(info->filter_count, sizeof *scope->filters);
    for (uint32_t i = 0; i < info->filter_count; i++) {
        scope->filters[i] = filter_compile(&info->filters[i]);
        scope->waits_for_result |= info->filters[i].arg >= first_result;
    }
}

void labels_describe(struct labels *labels, uint32_t id, const struct scope_info *info)
{
    if (id != labels->by_id.count)
        return;
    struct scope *scope = mem_alloc(1, sizeof *scope);
    scope->info = scope_info_copy(info);
    scope->hidden = info->flags & SCOPE_HIDDEN;
    read_conditions(scope);
    vec_push(&labels->by_id, scope);
    vec_push(&labels->all, scope);

    const struct label *label = intern(labels, scope->info, or_unknown(info->name), NULL, true);
    if (!(info->flags & SCOPE_DYNAMIC) && !info->group_arg && !info->filter_count)
        scope->label = label;
    scope->usual_label = scope->hidden ? NULL : scope->label;
    scope->label_bit = label_bit(label);
    scope->identity = map_get(&labels->identities, label->id, 0);
    if (!scope->identity) {
        scope->identity =
            mem_copy(&(struct identity){.id = label->id, .label = label}, sizeof *scope->identity);
        map_put(&labels->identities, label->id, 0, scope->identity);
    }
}

static const char *group_text(const struct scope_info *info, const struct event *event, char *room)
{
    const char *missing = info->flags & SCOPE_GROUP_NULL ? "null" : UNKNOWN;

    if (info->group_arg > event->probe.arg_count)
        return missing;
    const struct arg *arg = &event->probe.args[info->group_arg - 1];

    switch (arg->type) {
    case ARG_SIGNED:
        snprintf(room, MAX_GROUP_SIZE, "%" PRId64, arg->i);
        return room;
    case ARG_UNSIGNED:
        snprintf(room, MAX_GROUP_SIZE, "%" PRIu64, arg->u);
        return room;
    case ARG_POINTER:
        snprintf(room, MAX_GROUP_SIZE, "0x%" PRIx64, arg->u);
        return room;
    case ARG_DOUBLE:
        snprintf(room, MAX_GROUP_SIZE, "%.15g", arg->d);
        return room;
    case ARG_STRING:
        if (!arg->text || !(info->flags & SCOPE_GROUP_SQL))
            return or_unknown(arg->text);
        sql_normalise(arg->text, room, MAX_GROUP_SIZE);
        return room;
    default:
        return missing;
    }
}

const struct label *labels_resolve(struct labels *labels, const struct scope *scope,
                                   const struct event *event, bool *overflowed)
{
    const struct scope_info *info = scope->info;
    struct identity *identity = scope->identity;
    bool dynamic = info->flags & SCOPE_DYNAMIC;
    char room[MAX_GROUP_SIZE];
    const char *name = or_unknown(dynamic ? event->probe.name : identity->label->name);
    size_t known = labels->by_text.count;
    bool may_add =
        identity->label_count < PAIR_MAX_LABELS_PER_SCOPE && labels->made_count < PAIR_MAX_LABELS;
    const struct label *label =
        intern(labels, info, name, info->group_arg ? group_text(info, event, room) : NULL, may_add);

    if (label) {
        identity->label_count += labels->by_text.count > known;
        labels->made_count += labels->by_text.count > known;
        return label;
    }
    if (!identity->other) {
        identity->other =
            intern(labels, info, dynamic ? PAIR_OTHER : name, dynamic ? NULL : PAIR_OTHER, true);
        *overflowed = true;
    }
    return identity->other;
}

/* ---- The memo. ---- */

struct memo_key {
    uint64_t source, value; /* no source if the label is not to be remembered */
    const char *text;       /* of which the value is a hash */
};

static uint64_t hash_words(const char *text)
{
    size_t left = strlen(text);
    uint64_t hash = left, word;

    for (; left >= sizeof word; left -= sizeof word, text += sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    for (word = 0; left; left--)
        word = word << 8 | (uint8_t)*text++;
    return hash * UINT64_C(0xd6e8feb86659fd93) ^ word;
}

static inline struct memo_key key_of(const struct scope *scope, const struct event *event)
{
    const struct scope_info *info = scope->info;
    bool dynamic = info->flags & SCOPE_DYNAMIC;
    struct arg arg = {ARG_STRING, .text = event->probe.name};

    if (dynamic == (info->group_arg != 0) || info->group_arg > event->probe.arg_count ||
        info->flags & SCOPE_GROUP_SQL)
        return (struct memo_key){0};
    if (!dynamic)
        arg = event->probe.args[info->group_arg - 1];
    if (arg.type != ARG_STRING)
        return (struct memo_key){(uintptr_t)scope + arg.type, arg.u, NULL};
    if (!arg.text)
        return (struct memo_key){0};
    return (struct memo_key){(uintptr_t)scope + ARG_STRING, hash_words(arg.text), arg.text};
}

/* In three passes, so that with thousands of labels the cache misses overlap. */
void labels_recall(const struct labels *labels, const struct map *memo, const struct event *hits,
                   size_t count, const struct label **found)
{
    struct memo_key keys[EVENT_MAX_HITS];
    const struct label **places[EVENT_MAX_HITS];
    size_t wanted = 0;

    for (size_t i = 0; i < count; i++) {
        const struct scope *scope = hits[i].probe.name || hits[i].probe.arg_count
                                        ? labels_scope(labels, hits[i].scope)
                                        : NULL;

        found[i] = NULL;
        if (scope && !scope->label && (keys[wanted] = key_of(scope, &hits[i])).source) {
            map_prefetch(memo, keys[wanted].value, keys[wanted].source);
            places[wanted++] = &found[i];
        }
    }
    for (size_t i = 0; i < wanted; i++) {
        const struct label *label = *places[i] = map_get(memo, keys[i].value, keys[i].source);

        if (label) {
            __builtin_prefetch(label);
            __builtin_prefetch(label + 1);
        }
    }
    for (size_t i = 0; i < wanted; i++) {
        const struct label *label = *places[i];

        if (label && keys[i].text && strcmp(label->group ?: label->name, keys[i].text) != 0)
            *places[i] = NULL;
    }
}

void labels_remember(struct map *memo, const struct scope *scope, const struct event *event,
                     const struct label *label)
{
    struct memo_key key = key_of(scope, event);

    if (key.source && label != scope->identity->other && memo->count < PAIR_MAX_LABELS)
        map_put(memo, key.value, key.source, (void *)label);
}

void labels_free(struct labels *labels)
{
    vec_each (scope, &labels->all) {
        free((*scope)->info);
        free((*scope)->filters);
        vec_free(&(*scope)->edges_ns);
        free(*scope);
    }
    vec_free(&labels->all);
    vec_free(&labels->by_id);
    map_free_values(&labels->by_text);
    map_free_values(&labels->identities);
}
