/* The executable memory of each process, as it was when a stack was taken. Changes are applied in
 * order of time between the stacks, so these still resolve after dlclose, exec or exit. */
#pragma once

#include "linux/space_events.h"
#include "stacks/module.h"
#include "stacks/perf_map.h"

enum region_kind {
    REGION_FILE,
    REGION_JIT,
    REGION_PROBES, /* where the kernel runs probed instructions */
};

struct region {
    uint64_t start, end, file_offset;
    enum region_kind kind;
    struct module *module; /* of a REGION_FILE */
};

struct space {
    pid_t pids[WITNESS_COUNT];
    VEC(struct region) regions; /* by address */
    struct perf_map perf_map;
    uint64_t perf_map_read_ns;
    uint32_t used_sweep;
};

/* All zeroes is empty. */
struct spaces {
    struct map by_pid, modules;
    struct module *vdso;
    uint32_t sweeps;
};

void spaces_free(struct spaces *spaces);

/* A process that is not known yet is read from /proc. */
struct space *spaces_get(struct spaces *spaces, pid_t pid);
/* Processes that nobody has asked for are passed over, unless they descend from one. */
void spaces_apply(struct spaces *spaces, const struct space_event *event);
/* Forgets the processes not asked for since the sweep before last, and now and then their files. */
void spaces_sweep(struct spaces *spaces);

const struct region *space_find(const struct space *space, uint64_t address);
