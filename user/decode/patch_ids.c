#include "decode/patch_ids.h"

uint32_t patch_ids_add(struct patch_ids *ids, uint64_t id, uint32_t site, uint32_t scope,
                       uint8_t role)
{
    struct patch_slot *slot = patch_ids_slot(ids, id);

    if (ids->count + 1 == MAX_PATCH_SITES)
        return 0;
    ids->sites[++ids->count] = site;
    slot->id = id;
    slot->meaning = (struct patch_meaning){scope, role, ids->count};
    return ids->count;
}

uint32_t patch_ids_hits(const struct patch_ids *ids, uint32_t number)
{
    uint32_t hits = 0;

    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        hits += atomic_load_explicit(&ids->hits[lane][number], memory_order_relaxed);
    return hits;
}
