/* Tells at once when any process maps a file for execution, as exec and dlopen do. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct new_mapping {
    pid_t pid;
    uint64_t address, device, inode;
};

struct watch {
    struct perf_buffer *buffer;
    int map_fd;
    /* Filled by watch_read(); the caller empties them. */
    VEC(struct new_mapping) seen;
    bool overflowed;
};

/* `watch` must not move afterwards. */
int watch_open(struct watch *watch, struct error *err);
int watch_fd(const struct watch *watch);
void watch_read(struct watch *watch);
/* Safe on all zeroes. */
void watch_close(struct watch *watch);
