/* Keeps an event beyond the call that delivered it. */
#pragma once

#include "stream/event.h"

/* Copies `event` and all that it points at to `room`, which is aligned for an event, and returns
 * the bytes used, a multiple of that alignment. With NULL it only measures. `counter_count` is the
 * run's. Not for EVENT_SCOPE, which has scope_info_copy(). */
size_t event_copy_to(void *room, const struct event *event, uint32_t counter_count);

/* The same in one block, for free(). */
struct event *event_copy(const struct event *event, uint32_t counter_count);
