/* The pairer's names: which scopes are one and the same, and which label a hit is filed under. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "pair/pair.h"
#include "stream/filter.h"

/* All scopes with one kind, category and name. Ends match begins by this. */
struct identity {
    uint32_t id;
    uint32_t label_count; /* made from run-time names and groups */
    uint32_t revivable_count;
    bool nests; /* a surplus end has shown that it nests at one stack depth */
    const struct label *label, *other;
};

struct scope {
    struct identity *identity;
    struct scope_info *info;
    const struct label *label; /* NULL if it depends on the hit */
    /* The same, but also NULL if there is any more to know of a begin than that. */
    const struct label *usual_label;
    uint64_t label_bit; /* of that */
    bool hidden, moved, detached;
    bool waits_for_result;  /* its label, or whether a call counts, depends on that */
    struct filter *filters; /* those of `info`, or NULL */

    /* If it is probed in slices. */
    bool paused;            /* by its latest edge */
    uint64_t paused_ns;     /* of its latest pause, or 0 */
    VEC(uint64_t) edges_ns; /* those that no tick has passed */
};

struct labels {
    struct map by_text;
    struct map identities;     /* by label id */
    VEC(struct scope *) by_id; /* of this stream */
    VEC(struct scope *) all;
    uint32_t made_count;
};

/* For a set of labels that may seem to hold others too. */
static inline uint64_t label_bit(const struct label *label)
{
    return UINT64_C(1) << label->id % 64;
}

/* Ignores an id that is not the next one. */
void labels_describe(struct labels *labels, uint32_t id, const struct scope_info *info);

static inline struct scope *labels_scope(const struct labels *labels, uint32_t id)
{
    return id < labels->by_id.count ? labels->by_id.items[id] : NULL;
}

/* For a scope without a fixed label. Sets `overflowed` when it first has to use PAIR_OTHER. */
const struct label *labels_resolve(struct labels *labels, const struct scope *scope,
                                   const struct event *event, bool *overflowed);

/* A memo holds what labels_resolve() has found. One reader keeps it for itself, and so needs no
 * lock. Gives each of up to EVENT_MAX_HITS its label, or NULL if the memo does not have it. */
void labels_recall(const struct labels *labels, const struct map *memo, const struct event *hits,
                   size_t count, const struct label **found);
void labels_remember(struct map *memo, const struct scope *scope, const struct event *event,
                     const struct label *label);

void labels_free(struct labels *labels);
