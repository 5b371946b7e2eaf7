/* Planting probes. Each call returns a link's descriptor or a negative errno; closing the link
 * removes its probes and lowers its semaphores.
 *
 * Of several probes on one instruction, the one planted last fires first. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* BPF_TRACE_UPROBE_MULTI, which Debian 12's headers do not have yet. */
#define LINK_ATTACH_UPROBE_MULTI 48

#define LINK_EVERY_PROCESS 0

struct link_point {
    uint64_t file_offset, semaphore_offset, cookie;
    bool on_return; /* the kernel's return probe */
};

/* All the points must agree in `on_return`. `pid` is a main thread that is alive. */
int link_multi(int program_fd, int file_fd, pid_t pid, const struct link_point *points,
               size_t count);

/* Covers the process of `tid` for as long as that thread lives. */
int link_perf(int program_fd, int file_fd, pid_t tid, const struct link_point *point);

int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu);
