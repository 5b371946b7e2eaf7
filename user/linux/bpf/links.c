#include "linux/bpf/links.h"

#include "base/mem.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

/* The uprobe_multi form of union bpf_attr's link_create. */
struct multi_attr {
    uint32_t program_fd, target_fd, attach_type, link_flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t count, flags, pid, unused;
};

#define MULTI_RETURN 1

/* By descriptor, because the file's name may be gone or mean another file by now. */
static char *path_of(int file_fd)
{
    return mem_printf("/proc/self/fd/%d", file_fd);
}

int link_multi(int program_fd, int file_fd, pid_t pid, const struct link_point *points,
               size_t count)
{
    AUTO_FREE char *path = path_of(file_fd);
    AUTO_FREE uint64_t *offsets = mem_alloc(3 * count, sizeof *offsets);
    uint64_t *semaphores = offsets + count, *cookies = semaphores + count;

    for (size_t i = 0; i < count; i++) {
        offsets[i] = points[i].file_offset;
        semaphores[i] = points[i].semaphore_offset;
        cookies[i] = points[i].cookie;
    }
    struct multi_attr attr = {.program_fd = (uint32_t)program_fd,
                              .attach_type = LINK_ATTACH_UPROBE_MULTI,
                              .path = (uintptr_t)path,
                              .offsets = (uintptr_t)offsets,
                              .semaphore_offsets = (uintptr_t)semaphores,
                              .cookies = (uintptr_t)cookies,
                              .count = (uint32_t)count,
                              .flags = points[0].on_return ? MULTI_RETURN : 0,
                              .pid = (uint32_t)pid};
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof attr);

    return fd < 0 ? -errno : fd;
}

int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu)
{
    int fd = (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int link_perf(int program_fd, int file_fd, pid_t tid, const struct link_point *point)
{
    AUTO_FCLOSE FILE *type_file = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
    char type[16];

    if (!type_file || !fgets(type, sizeof type, type_file))
        return -errno;

    AUTO_FREE char *path = path_of(file_fd);
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = (uint32_t)strtoul(type, NULL, 10),
                                   .config = point->semaphore_offset << 32 | point->on_return,
                                   .uprobe_path = (uintptr_t)path,
                                   .probe_offset = point->file_offset};
    /* The link keeps the event. One CPU's event runs its program on all of them. */
    AUTO_CLOSE int event_fd =
        tid == LINK_EVERY_PROCESS ? perf_open(&attr, -1, 0) : perf_open(&attr, tid, -1);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = point->cookie);

    return event_fd < 0 ? event_fd
                        : bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
}
