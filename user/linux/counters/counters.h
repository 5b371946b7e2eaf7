/* Counters by their perf names, opened on every CPU for BPF to read.
 *
 * Each event stands alone. A group runs only when all of it fits beside every other user of the
 * PMU, which may be never; single events take turns, and their times tell by how much to scale. */
#pragma once

#include "base/error.h"
#include "stream/event.h"

enum counter_source {
    COUNTER_MISSING,
    COUNTER_PERF, /* the rest are read from task_struct */
    COUNTER_FAULTS,
    COUNTER_MINOR_FAULTS,
    COUNTER_MAJOR_FAULTS,
    COUNTER_SWITCHES,
};

struct counters;

/* `list` is what -e takes. A name that nobody knows is an error (-EINVAL); an event that this
 * machine lacks is only missing. Takes a descriptor for each event and CPU. */
int counters_open(const char *list, struct counters **out, struct error *err);
/* Safe on NULL. */
void counters_free(struct counters *counters);

struct perf_event_attr;

/* The machine, for a test to stand in for. `open` returns a descriptor or a negative errno. */
struct counter_host {
    const char *sysfs;
    int (*open)(void *context, const struct perf_event_attr *attr, int cpu);
    void *context;
};

int counters_open_on(const struct counter_host *host, const char *list, struct counters **out,
                     struct error *err);

uint32_t counters_count(const struct counters *counters);
struct counter_info counters_info(const struct counters *counters, uint32_t index);
enum counter_source counters_source(const struct counters *counters, uint32_t index);
/* -1 on a CPU that is offline or whose PMU lacks the event. A thread's time there must count as
 * enabled and not running, so that the total is marked as an estimate. */
int counters_fd(const struct counters *counters, uint32_t index, int cpu);
/* One line on what is missing and why, or NULL. */
const char *counters_warning(const struct counters *counters);
