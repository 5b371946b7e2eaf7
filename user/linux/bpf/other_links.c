#include "linux/bpf/other_links.h"

#include "base/mem.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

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

void other_links_list(const struct programs *programs, uint32_t *last_id,
                      struct listed_links *links)
{
    AUTO_CLOSE int fd =
        programs->link_lister ? bpf_iter_create(bpf_link__fd(programs->link_lister)) : -1;
    struct bpf_prog_info own = {0};
    struct listed_link link;

    describe(programs->multi_fd, &own, sizeof own);
    while (fd >= 0 && read(fd, &link, sizeof link) == sizeof link) {
        if (link.id <= *last_id)
            continue;
        *last_id = link.id;
        if (link.program_id != own.id)
            vec_push(links, link);
    }
}

bool other_link_read(uint32_t id, struct other_link *link)
{
    AUTO_CLOSE int fd = bpf_link_get_fd_by_id(id);
    struct multi_info info = {0};

    if (!describe(fd, &info, sizeof info) || !info.count)
        return false;
    uint64_t *offsets = mem_alloc(info.count, sizeof *offsets);

    info = (struct multi_info){.offsets = (uintptr_t)offsets, .count = info.count};
    if (!describe(fd, &info, sizeof info)) {
        free(offsets);
        return false;
    }
    *link = (struct other_link){(pid_t)info.pid, offsets, info.count};
    return true;
}
