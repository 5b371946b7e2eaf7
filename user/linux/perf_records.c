#include "linux/perf_records.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

int perf_records_open(struct perf_records *records, struct perf_event_attr attr,
                      size_t pages_per_cpu, perf_buffer_event_fn visit, void *context,
                      struct error *err)
{
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.mmap = attr.mmap2 = 1;
    /* No program uses the map; libbpf's reader of per-CPU buffers wants one. */
    records->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "mappings", sizeof(int),
                                     sizeof(int), (uint32_t)libbpf_num_possible_cpus(), NULL);
    if (records->map_fd >= 0)
        records->buffer =
            perf_buffer__new_raw(records->map_fd, pages_per_cpu, &attr, visit, context, NULL);
    if (!records->buffer)
        return error_set(err, -errno,
                         "cannot watch for new programs and libraries: %s; see scopetop doctor",
                         strerror(errno));
    return 0;
}

void perf_records_close(struct perf_records *records)
{
    perf_buffer__free(records->buffer);
    if (records->map_fd > 0)
        close(records->map_fd);
    *records = (struct perf_records){0};
}
