/* Counters by their perf names, opened on every CPU for BPF to read. */
#pragma once

#include "base/error.h"
#include "profile/event.h"

enum counter_source {
    COUNTER_MISSING,
    COUNTER_PERF, /* the rest are read from task_struct */
    COUNTER_FAULTS,
    COUNTER_MINOR_FAULTS,
    COUNTER_MAJOR_FAULTS,
    COUNTER_SWITCHES,
};

struct counters;

/* `list` is what -e takes. A name that nobody knows is an error; an event that this machine lacks
 * is only missing. */
int counters_open(const char *list, struct counters **out, struct error *err);
void counters_free(struct counters *counters);

uint32_t counters_count(const struct counters *counters);
struct counter_info counters_info(const struct counters *counters, uint32_t index);
enum counter_source counters_source(const struct counters *counters, uint32_t index);
/* -1 on a CPU that is offline or whose PMU lacks the event. */
int counters_fd(const struct counters *counters, uint32_t index, int cpu);
/* One line on what is missing and why, or NULL. */
const char *counters_warning(const struct counters *counters);
