#include "linux/bpf/other_links.h"

#include "base/mem.h"

#include <bpf/bpf.h>
#include <limits.h>
#include <sys/stat.h>

#define LINK_TYPE_UPROBE_MULTI 12

/* The uprobe_multi form of struct bpf_link_info. */
struct multi_info {
    uint32_t type, id, program_id, unused;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t path_size, count, flags, pid;
};

static bool describe(int fd, void *info, uint32_t size)
{
    return fd >= 0 && !bpf_obj_get_info_by_fd(fd, info, &size);
}

static bool read_link(uint32_t id, uint32_t own_program, struct other_link *link)
{
    AUTO_CLOSE int fd = bpf_link_get_fd_by_id(id);
    struct multi_info info = {0};
    char path[PATH_MAX] = "";
    struct stat status;

    if (!describe(fd, &info, sizeof info) || info.type != LINK_TYPE_UPROBE_MULTI ||
        info.program_id == own_program || !info.count)
        return false;
    uint64_t *offsets = mem_alloc(info.count, sizeof *offsets);

    info = (struct multi_info){.path = (uintptr_t)path,
                               .path_size = sizeof path,
                               .offsets = (uintptr_t)offsets,
                               .count = info.count};
    if (!describe(fd, &info, sizeof info) || stat(path, &status)) {
        free(offsets);
        return false;
    }
    *link = (struct other_link){status.st_ino, (pid_t)info.pid, offsets, info.count};
    return true;
}

bool other_link_next(uint32_t *id, int own_program_fd, struct other_link *link)
{
    struct bpf_prog_info own = {0};

    describe(own_program_fd, &own, sizeof own);
    while (!bpf_link_get_next_id(*id, id))
        if (read_link(*id, own.id, link))
            return true;
    return false;
}
