#include "stream/stack_table.h"

#include "stream/event_copy.h"

void stack_table_put(struct stack_table *table, const struct event *event)
{
    bool is_frame = event->type == EVENT_FRAME;
    struct described_list *list = is_frame ? &table->frames : &table->stacks;
    size_t id = is_frame ? event->frame.id : event->stack.id;
    size_t size = event_copy_to(NULL, event, 0);

    if (!id || id >= STACK_MAX_ID)
        return;
    vec_reserve(list, id + 1);
    if (list->count <= id)
        list->count = id + 1;

    struct described *slot = &list->items[id];
    table->bytes -= slot->event ? event_copy_to(NULL, slot->event, 0) : 0;
    free(slot->event);
    *slot = (struct described){0};
    if (table->bytes + size > STACK_TABLE_MAX_BYTES ||
        (!is_frame && event->stack.info.depth > STACK_MAX_DEPTH))
        return;
    table->bytes += size;
    slot->event = event_copy(event, 0);
}

static struct described *find(const struct described_list *list, uint32_t id)
{
    return id < list->count && list->items[id].event ? &list->items[id] : NULL;
}

struct described *stack_table_frame(const struct stack_table *table, uint32_t id)
{
    return find(&table->frames, id);
}

struct described *stack_table_stack(const struct stack_table *table, uint32_t id)
{
    return find(&table->stacks, id);
}

void stack_table_clear_notes(struct stack_table *table)
{
    vec_each (slot, &table->frames)
        slot->note = 0;
    vec_each (slot, &table->stacks)
        slot->note = 0;
}

void stack_table_free(struct stack_table *table)
{
    vec_each (slot, &table->frames)
        free(slot->event);
    vec_each (slot, &table->stacks)
        free(slot->event);
    vec_free(&table->frames);
    vec_free(&table->stacks);
    table->bytes = 0;
}
