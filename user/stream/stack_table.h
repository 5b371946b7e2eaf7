/* Keeps a stream's descriptions of frames and stacks, by id. All zeroes is empty. */
#pragma once

#include "base/vec.h"
#include "stream/event.h"

/* Past it a description is not kept, and its id is unknown. */
#define STACK_TABLE_MAX_BYTES (256U << 20)

struct described {
    struct event *event; /* an EVENT_FRAME or EVENT_STACK, or NULL */
    uintptr_t note;      /* the caller's own; 0 after each description */
};

struct described_list {
    struct described *items;
    size_t count, capacity;
};

struct stack_table {
    struct described_list frames, stacks;
    size_t bytes;
};

/* Takes an EVENT_FRAME or an EVENT_STACK. */
void stack_table_put(struct stack_table *table, const struct event *event);

/* NULL if the id is unknown. Valid until the next description. */
struct described *stack_table_frame(const struct stack_table *table, uint32_t id);
struct described *stack_table_stack(const struct stack_table *table, uint32_t id);

void stack_table_clear_notes(struct stack_table *table);
/* Leaves it empty. */
void stack_table_free(struct stack_table *table);
