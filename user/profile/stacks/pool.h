/* Turns a stream's ids into stacks of clean text, of which equal ones are one pointer. All zeroes
 * is empty. */
#pragma once

#include "base/map.h"
#include "profile/stacks/stacks.h"
#include "stream/stack_table.h"

struct stack_pool {
    struct stack_table table;
    struct map copies;
    size_t bytes;
    bool full; /* STACKS_MAX_BYTES was reached, and "(other)" has stood for something */
};

/* NULL stays NULL. */
const char *pool_text(struct stack_pool *pool, const char *raw);
/* An unknown id gives a stack of no frames. */
const struct call_stack *pool_stack(struct stack_pool *pool, uint32_t id);
/* The stack of the one frame "(other)". */
const struct call_stack *pool_other(struct stack_pool *pool);

/* Ends all that it has given out, and keeps the descriptions. */
void pool_clear(struct stack_pool *pool);
void pool_free(struct stack_pool *pool);
