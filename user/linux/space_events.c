#include "linux/space_events.h"

#include "linux/perf_records.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <time.h>

#define PAGES_PER_CPU 32

struct space_events {
    struct perf_records records;
    VEC(struct space_event) waiting;
    size_t taken;
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent;
};

static enum bpf_perf_event_ret on_record(void *context, int cpu, struct perf_event_header *header)
{
    struct space_events *events = context;
    const struct mmap2_record *mapped = (const void *)header;
    const struct task_record *task = (const void *)header;
    struct space_event event = {.pid = (pid_t)task->pid};

    (void)cpu;
    memcpy(&event.time_ns, (char *)header + header->size - sizeof event.time_ns,
           sizeof event.time_ns);
    if (header->type == PERF_RECORD_MMAP2) {
        event.type = SPACE_MAPPED;
        event.mapping = (struct mapping){.start = mapped->address,
                                         .end = mapped->address + mapped->size,
                                         .file_offset = mapped->file_offset,
                                         .device = makedev(mapped->major, mapped->minor),
                                         .inode = mapped->inode,
                                         .path = maps_copy_path(mapped->path)};
    } else if (header->type == PERF_RECORD_FORK && task->pid != task->parent) {
        event.type = SPACE_FORKED;
        event.parent = (pid_t)task->parent;
    } else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        event.type = SPACE_CLEARED;
    } else if (header->type == PERF_RECORD_LOST) {
        event.type = SPACE_LOST;
    } else {
        return LIBBPF_PERF_EVENT_CONT;
    }
    vec_push(&events->waiting, event);
    return LIBBPF_PERF_EVENT_CONT;
}

int space_events_open(struct space_events **out, struct error *err)
{
    struct perf_event_attr attr = {.comm = 1,
                                   .comm_exec = 1,
                                   .task = 1,
                                   .sample_id_all = 1,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .use_clockid = 1,
                                   .clockid = CLOCK_MONOTONIC};

    *out = mem_alloc(1, sizeof **out);
    return perf_records_open(&(*out)->records, attr, PAGES_PER_CPU, on_record, *out, err);
}

void space_events_close(struct space_events *events)
{
    if (!events)
        return;
    perf_records_close(&events->records);
    vec_each (event, &events->waiting)
        free(event->mapping.path);
    vec_free(&events->waiting);
    free(events);
}

int space_events_fd(const struct space_events *events)
{
    return perf_buffer__epoll_fd(events->records.buffer);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct space_event *)a)->time_ns,
                   ((const struct space_event *)b)->time_ns);
}

void space_events_read(struct space_events *events)
{
    struct space_event *all = events->waiting.items;

    for (size_t i = 0; i < events->taken; i++)
        free(all[i].mapping.path);
    events->waiting.count -= events->taken;
    if (events->taken)
        memmove(all, all + events->taken, events->waiting.count * sizeof *all);
    events->taken = 0;
    perf_buffer__consume(events->records.buffer);
    vec_sort(&events->waiting, compare_times);
}

const struct space_event *space_events_next(struct space_events *events, uint64_t until_ns)
{
    if (events->taken == events->waiting.count ||
        events->waiting.items[events->taken].time_ns > until_ns)
        return NULL;
    return &events->waiting.items[events->taken++];
}
