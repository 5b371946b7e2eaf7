/* Tells at once when any process maps a file for execution, as exec and dlopen do. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "linux/perf_records.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct new_mapping {
    pid_t pid;
    uint64_t address, device, inode;
    char *path; /* as its process sees it */
};

struct mmap_events {
    struct perf_records records;
    /* Filled by mmap_events_read(), until mmap_events_forget(). */
    VEC(struct new_mapping) seen;
    bool overflowed;
};

/* `watch` must not move afterwards. One that is all zeroes has no descriptor, and tells nothing. */
int mmap_events_open(struct mmap_events *watch, struct error *err);
int mmap_events_fd(const struct mmap_events *watch);
void mmap_events_read(struct mmap_events *watch);
void mmap_events_forget(struct mmap_events *watch);
void mmap_events_close(struct mmap_events *watch);
