/* Which site a trampoline's record (bpf/patches.h) stands for, and how often each has been hit.
 *
 * An id is a hash of what the site records, so that several tracers can share one trampoline. One
 * thread adds ids, while the decoder's lanes look them up and count. */
#pragma once

#include "bpf/patches.h"
#include "stream/lane.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define PATCH_SLOT_BITS 19
#define MAX_PATCH_SITES (1 << (PATCH_SLOT_BITS - 1))

struct patch_meaning {
    uint32_t scope;
    uint32_t role : 8;
    uint32_t number : 24; /* from 1, in the order of adding; 0 for an id that is not known */
};

/* All zeroes is empty. Large, but only the pages that are used become memory. */
struct patch_ids {
    struct patch_slot {
        _Atomic uint64_t id;
        _Atomic struct patch_meaning meaning;
    } slots[1 << PATCH_SLOT_BITS];
    uint32_t count;
    uint32_t sites[MAX_PATCH_SITES]; /* by number */
    _Atomic uint32_t hits[LANE_COUNT][MAX_PATCH_SITES];
};

/* Its slot, or the free one that it would take. */
static inline struct patch_slot *patch_ids_slot(struct patch_ids *ids, uint64_t id)
{
    for (size_t at = id >> (64 - PATCH_SLOT_BITS);; at = (at + 1) % (1 << PATCH_SLOT_BITS)) {
        uint64_t found = atomic_load_explicit(&ids->slots[at].id, memory_order_acquire);

        if (__builtin_expect(found == id, 1) || !found)
            return &ids->slots[at];
    }
}

/* `tag` is a record's word 1. */
static inline struct patch_meaning patch_ids_find(struct patch_ids *ids, uint64_t tag)
{
    return atomic_load_explicit(
        &patch_ids_slot(ids, tag >> PATCH_ID_SHIFT << PATCH_ID_SHIFT)->meaning,
        memory_order_acquire);
}

static inline void patch_ids_count(struct patch_ids *ids, uint32_t lane, uint32_t number)
{
    _Atomic uint32_t *hits = &ids->hits[lane][number];

    atomic_store_explicit(hits, atomic_load_explicit(hits, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* From now on `id` stands for this site. Returns its number, or 0 if there are too many. */
uint32_t patch_ids_add(struct patch_ids *ids, uint64_t id, uint32_t site, uint32_t scope,
                       uint8_t role);
/* It wraps around. */
uint32_t patch_ids_hits(const struct patch_ids *ids, uint32_t number);
