/* The records of stream/stacks.h. Each chunk describes the frames and stacks that it uses, and no
 * others, just before their first use. */
#pragma once

#include "recording/column.h"
#include "recording/cursor.h"
#include "stream/stack_table.h"

/* Writes the descriptions that `event` needs and chunk number `chunk`, which is not 0, lacks. */
void stack_records_describe(struct stack_table *table, uint64_t chunk, struct chunk_column *records,
                            const struct event *event);
/* Writes the fields of an event other than EVENT_FRAME and EVENT_STACK. */
void stack_records_put(struct chunk_column *records, struct chunk_column *numbers,
                       const struct event *event, uint64_t *last_end_ns);

/* What the events that are read point at. All zeroes is empty. */
struct stack_reading {
    uint64_t last_end_ns; /* 0 at the start of a chunk */
    struct thread_sample sample;
    VEC(uint32_t) frames;
    VEC(struct thread_report) threads;
};

/* Reads the fields of an event whose type is set. */
void stack_records_get(struct stack_reading *reading, struct chunk_cursor *records,
                       struct chunk_cursor *numbers, struct event *event);
void stack_reading_free(struct stack_reading *reading);
