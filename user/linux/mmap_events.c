#include "linux/mmap_events.h"

#include "linux/maps.h"

#include <string.h>
#include <sys/sysmacros.h>

#define PAGES_PER_CPU 64

static enum bpf_perf_event_ret on_record(void *context, int cpu, struct perf_event_header *header)
{
    const struct mmap2_record *record = (const void *)header;
    struct mmap_events *watch = context;

    (void)cpu;
    if (header->type == PERF_RECORD_LOST)
        watch->overflowed = true;
    else if (header->type == PERF_RECORD_MMAP2 &&
             (record->inode || !strncmp(record->path, MAPS_PROBES, strlen(MAPS_PROBES))))
        vec_push(&watch->seen, (struct new_mapping){(pid_t)record->pid, record->address,
                                                    makedev(record->major, record->minor),
                                                    record->inode, mem_strdup(record->path)});
    return LIBBPF_PERF_EVENT_CONT;
}

int mmap_events_open(struct mmap_events *watch, struct error *err)
{
    struct perf_event_attr attr = {.watermark = 1, .wakeup_watermark = 1};

    return perf_records_open(&watch->records, attr, PAGES_PER_CPU, on_record, watch, err);
}

int mmap_events_fd(const struct mmap_events *watch)
{
    return watch->records.buffer ? perf_buffer__epoll_fd(watch->records.buffer) : -1;
}

void mmap_events_read(struct mmap_events *watch)
{
    if (watch->records.buffer)
        perf_buffer__consume(watch->records.buffer);
}

void mmap_events_forget(struct mmap_events *watch)
{
    vec_each (seen, &watch->seen)
        free(seen->path);
    watch->seen.count = 0;
}

void mmap_events_close(struct mmap_events *watch)
{
    perf_records_close(&watch->records);
    mmap_events_forget(watch);
    vec_free(&watch->seen);
    *watch = (struct mmap_events){0};
}
