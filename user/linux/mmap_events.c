#include "linux/mmap_events.h"

#include "linux/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/sysmacros.h>

#define PAGES_PER_CPU 8

struct mmap2_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, size, file_offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
};

static enum bpf_perf_event_ret on_record(void *context, int cpu, struct perf_event_header *header)
{
    const struct mmap2_record *record = (const void *)header;
    struct mmap_events *watch = context;

    (void)cpu;
    if (header->type == PERF_RECORD_LOST)
        watch->overflowed = true;
    else if (header->type == PERF_RECORD_MMAP2 &&
             (record->inode || !strncmp(record->path, MAPS_PROBES, strlen(MAPS_PROBES))))
        vec_push(&watch->seen,
                 (struct new_mapping){(pid_t)record->pid, record->address,
                                      makedev(record->major, record->minor), record->inode});
    return LIBBPF_PERF_EVENT_CONT;
}

int mmap_events_open(struct mmap_events *watch, struct error *err)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .mmap = 1,
                                   .mmap2 = 1,
                                   .watermark = 1,
                                   .wakeup_watermark = 1};

    /* No program uses the map; libbpf's reader of per-CPU buffers wants one. */
    watch->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "mappings", sizeof(int),
                                   sizeof(int), (uint32_t)libbpf_num_possible_cpus(), NULL);
    if (watch->map_fd >= 0)
        watch->buffer =
            perf_buffer__new_raw(watch->map_fd, PAGES_PER_CPU, &attr, on_record, watch, NULL);
    if (!watch->buffer)
        return error_set(err, -errno,
                         "cannot watch for new programs and libraries: %s; see scopetop doctor",
                         strerror(errno));
    return 0;
}

int mmap_events_fd(const struct mmap_events *watch)
{
    return perf_buffer__epoll_fd(watch->buffer);
}

void mmap_events_read(struct mmap_events *watch)
{
    perf_buffer__consume(watch->buffer);
}

void mmap_events_close(struct mmap_events *watch)
{
    perf_buffer__free(watch->buffer);
    if (watch->map_fd > 0)
        close(watch->map_fd);
    vec_free(&watch->seen);
    *watch = (struct mmap_events){0};
}
