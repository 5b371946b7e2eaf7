#include "profile/stacks/pool.h"

#include "base/text.h"
#include "pair/pair.h"
#include "profile/stacks/describe.h"

#include <string.h>

/* What the map and the allocator take for each copy. */
#define COPY_OVERHEAD 64

/* The one copy of those bytes, whose padding must be zero. NULL if it is new and there is no room.
 */
static const void *intern(struct stack_pool *pool, const void *bytes, size_t size, bool needed)
{
    uint64_t hash = map_hash(MAP_HASH_START, bytes, size), slot = (uint64_t)size << 32;
    void *known;

    while ((known = map_get(&pool->copies, hash, slot)) && memcmp(known, bytes, size) != 0)
        slot++;
    if (known)
        return known;
    if (!needed && pool->bytes + size > STACKS_MAX_BYTES) {
        pool->full = true;
        return NULL;
    }
    known = mem_copy(bytes, size);
    map_put(&pool->copies, hash, slot, known);
    pool->bytes += size + COPY_OVERHEAD;
    return known;
}

const char *pool_text(struct stack_pool *pool, const char *raw)
{
    if (!raw)
        return NULL;
    AUTO_FREE char *clean = text_clean(raw);

    return intern(pool, clean, strlen(clean) + 1, false)
               ?: intern(pool, PAIR_OTHER, sizeof PAIR_OTHER, true);
}

static const struct frame_info *named_frame(struct stack_pool *pool, const char *name)
{
    struct frame_info frame;

    memset(&frame, 0, sizeof frame);
    frame.function = intern(pool, name, strlen(name) + 1, true);
    return intern(pool, &frame, sizeof frame, true);
}

static const struct frame_info *frame_of(struct stack_pool *pool, uint32_t id)
{
    struct described *described = stack_table_frame(&pool->table, id);

    if (!described)
        return named_frame(pool, STACK_UNKNOWN);
    if (!described->note) {
        const struct frame_info *raw = &described->event->frame.info;
        struct frame_info frame;

        memset(&frame, 0, sizeof frame);
        frame.function = pool_text(pool, *raw->function ? raw->function : STACK_UNKNOWN);
        frame.file = pool_text(pool, raw->file);
        frame.module = pool_text(pool, raw->module);
        frame.line = raw->line;
        frame.kind = raw->kind;
        frame.inlined = raw->inlined;
        frame.probe_cost = raw->probe_cost;
        described->note =
            (uintptr_t)(intern(pool, &frame, sizeof frame, false) ?: named_frame(pool, PAIR_OTHER));
    }
    return (const struct frame_info *)described->note;
}

static size_t stack_size(uint32_t depth)
{
    return sizeof(struct call_stack) + depth * sizeof(const struct frame_info *);
}

const struct call_stack *pool_other(struct stack_pool *pool)
{
    AUTO_FREE struct call_stack *stack = mem_alloc(1, stack_size(1));

    stack->depth = 1;
    stack->frames[0] = named_frame(pool, PAIR_OTHER);
    return intern(pool, stack, stack_size(1), true);
}

const struct call_stack *pool_stack(struct stack_pool *pool, uint32_t id)
{
    static const struct call_stack none;
    struct described *described = stack_table_stack(&pool->table, id);

    if (!described || !described->event->stack.info.depth)
        return &none;
    if (!described->note) {
        const struct stack_info *raw = &described->event->stack.info;
        AUTO_FREE struct call_stack *stack = mem_alloc(1, stack_size(raw->depth));

        stack->depth = raw->depth;
        stack->complete = raw->complete;
        for (uint32_t i = 0; i < raw->depth; i++)
            stack->frames[i] = frame_of(pool, raw->frames[i]);
        described->note =
            (uintptr_t)(intern(pool, stack, stack_size(raw->depth), false) ?: pool_other(pool));
    }
    return (const struct call_stack *)described->note;
}

void pool_clear(struct stack_pool *pool)
{
    map_free_values(&pool->copies);
    stack_table_clear_notes(&pool->table);
    *pool = (struct stack_pool){.table = pool->table};
}

void pool_free(struct stack_pool *pool)
{
    map_free_values(&pool->copies);
    stack_table_free(&pool->table);
}
