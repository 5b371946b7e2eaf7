/* Only hashes are kept, since the stream has the rest. */
#include "stacks/ids.h"

#define MOST_KEPT 120000

/* Returns whether it is new. */
static bool find_id(struct map *map, uint64_t hash, uint64_t detail, uint32_t *id)
{
    *id = (uint32_t)(uintptr_t)map_get(map, hash, detail);
    if (*id || map->count + 1 == STACK_MAX_ID)
        return false;
    *id = (uint32_t)map->count + 1;
    map_put(map, hash, detail, (void *)(uintptr_t)*id);
    return true;
}

uint32_t ids_frame(struct ids *ids, const struct frame_info *frame)
{
    uint64_t hash =
        map_hash_piece(map_hash_piece(map_hash_piece(MAP_HASH_START, frame->function), frame->file),
                       frame->module);
    uint64_t detail = (uint64_t)frame->line << 32 | (uint64_t)frame->kind << 2 |
                      (uint64_t)frame->inlined << 1 | frame->probe_cost;
    uint32_t id;

    if (find_id(&ids->frames, hash, detail, &id))
        timed_queue_post(ids->queue, &(struct event){.type = EVENT_FRAME, .frame = {id, *frame}});
    return id;
}

uint32_t ids_stack(struct ids *ids, const struct stack_info *stack)
{
    uint64_t hash = map_hash(MAP_HASH_START, stack->frames, stack->depth * sizeof *stack->frames);
    uint32_t id;

    if (find_id(&ids->stacks, hash, (uint64_t)stack->depth << 1 | stack->complete, &id))
        timed_queue_post(ids->queue, &(struct event){.type = EVENT_STACK, .stack = {id, *stack}});
    return id;
}

void ids_trim(struct ids *ids)
{
    if (ids->frames.count < MOST_KEPT && ids->stacks.count < MOST_KEPT)
        return;
    ids_free(ids);
    ids->generation++;
}

void ids_free(struct ids *ids)
{
    map_free(&ids->frames);
    map_free(&ids->stacks);
}
