/* The inside of counters.h: from a name to what perf_event_open() takes.
 *
 * No perf header is included here, because libpfm's copy clashes with the kernel's. */
#pragma once

#include "base/near.h"
#include "base/vec.h"
#include "linux/counters/counters.h"

#include <stdbool.h>

#define COUNTER_MAX_CPUS 8192 /* the kernel's own limit */
#define COUNTER_MAX_NAME 255

struct cpu_list {
    uint64_t bits[COUNTER_MAX_CPUS / 64];
    int end; /* 1 + the highest */
};

/* A PMU that counts what a core does. A hybrid machine has several. */
struct core_pmu {
    char *name;
    uint32_t type;
    struct cpu_list cpus;
};

struct pmus {
    const char *sysfs;
    struct cpu_list online;
    VEC(struct core_pmu) cores;
};

struct counter_event {
    enum counter_source source;
    const char *missing; /* why, for COUNTER_MISSING */
    uint32_t type;
    uint64_t config[3];
    bool user, kernel;
    bool any_core; /* a raw code for each core's own PMU, whatever its type */
};

/* "0-3,8". Stops at the first thing that does not fit. */
struct cpu_list cpu_list_parse(const char *text);
bool cpu_list_has(const struct cpu_list *list, int cpu);

int pmus_read(const char *sysfs, struct pmus *out, struct error *err);
void pmus_free(struct pmus *pmus);
/* NULL if none covers it. */
const struct core_pmu *pmus_of_cpu(const struct pmus *pmus, int cpu);
/* Whether sysfs lists an event of that name for the PMU. */
bool pmus_has_event(const struct pmus *pmus, const struct core_pmu *pmu, const char *name);
/* `terms` is "event=0xc0,umask=1,edge" or an event that sysfs lists. */
int pmus_encode(const struct pmus *pmus, const struct core_pmu *pmu, const char *terms,
                struct counter_event *event, struct error *err);

/* Vendor names, by libpfm. -ENOENT, without an error text, for a name that no CPU has; `near` has
 * then been offered this CPU's names. */
int counter_vendor_encode(const char *name, struct counter_event *event, struct near *near,
                          struct error *err);

/* One name with its modifiers. */
int counter_parse(const struct pmus *pmus, const char *name, struct counter_event *event,
                  struct error *err);
