/* The kernel's records of executable mappings, from every CPU. */
#pragma once

#include "base/error.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>

struct mmap2_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, size, file_offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
};

struct perf_records {
    struct perf_buffer *buffer;
    int map_fd;
};

/* `attr` holds what is wanted besides. */
int perf_records_open(struct perf_records *records, struct perf_event_attr attr,
                      size_t pages_per_cpu, perf_buffer_event_fn visit, void *context,
                      struct error *err);
/* Safe on all zeroes. */
void perf_records_close(struct perf_records *records);
