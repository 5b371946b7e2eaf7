/* Follows the file in which a JIT names its code: /tmp/perf-PID.map, as the process sees both. */
#pragma once

#include "stacks/witnesses.h"
#include "symbolize/symbol_list.h"

#include <sys/stat.h>
#include <sys/types.h>

/* All zeroes to start. */
struct perf_map {
    struct symbol_list symbols;
    pid_t own_pid;
    bool found;
    ino_t inode;
    off_t read_bytes;
    uint64_t tail_hash; /* of what was read last, to tell a file that was written anew */
};

/* Reads what has been added. */
void perf_map_update(struct perf_map *map, const pid_t pids[WITNESS_COUNT]);
/* The same from an open file. */
void perf_map_read(struct perf_map *map, int fd);
void perf_map_free(struct perf_map *map);
