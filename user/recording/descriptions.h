/* The fields that describe a run, the costs, a scope and a thread. An event and its recap have the
 * same ones. What is read points into the chunk. */
#pragma once

#include "base/vec.h"
#include "recording/column.h"
#include "recording/cursor.h"

void put_run(struct chunk_column *out, const struct run_info *run, const char *command_line);
void put_costs(struct chunk_column *out, const struct event *event);
void put_scope(struct chunk_column *out, uint32_t id, const struct scope_info *info);
void put_thread(struct chunk_column *out, const struct event *event);

/* All zeroes is empty; free it with vec_free(&reading.tails). */
struct scope_reading {
    struct scope_info info;
    struct scope_filter filters[SCOPE_MAX_FILTERS];
    VEC(uint64_t) tails;
};

void get_run(struct chunk_cursor *in, struct run_info *run);
/* Returns its id. */
uint32_t get_scope(struct chunk_cursor *in, struct scope_reading *reading);
/* These two also set the event's type. */
void get_costs(struct chunk_cursor *in, struct event *event);
void get_thread(struct chunk_cursor *in, struct event *event);
