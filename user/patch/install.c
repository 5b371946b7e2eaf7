#include "patch/install.h"

#include "base/macros.h"
#include "bpf/markers.h"
#include "linux/proc.h"
#include "linux/remote/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096
#define LEAST_AREA_BYTES (256 << 10)
#define REACH_BYTES (UINT64_C(1) << 31)
/* A null pointer with an offset should go on faulting. */
#define LOWEST_ADDRESS (1 << 20)

struct install_range install_choose_place(const char *maps, struct install_range image,
                                          uint64_t size)
{
    struct install_range best = {0};
    uint64_t free_from = LOWEST_ADDRESS, best_span = REACH_BYTES;

    for (const char *line = maps, *end; (end = strchr(line, '\n')); line = end + 1) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), stop = strtoull(rest + 1, NULL, 16);
        uint64_t room = min_u64(start - min_u64(start, free_from), size);
        uint64_t span =
            max_u64(start, image.address + image.size) - min_u64(start - room, image.address);

        if (room >= min_u64(size, LEAST_AREA_BYTES) && span < REACH_BYTES &&
            !memmem(line, (size_t)(end - line), " [stack]", 8) &&
            (room > best.size || (room == best.size && span < best_span))) {
            best = (struct install_range){start - room, room};
            best_span = span;
        }
        free_from = max_u64(free_from, stop);
    }
    return best;
}

struct installation {
    const struct install_request *request;
    struct area_header header;
    struct area *area;
    const char *reason;
};

static int fail(struct installation *job, long code, const char *reason)
{
    job->reason = code == -ENOSYS ? "is under a seccomp filter that may not allow it" : reason;
    return (int)code;
}

static uint64_t find_stub_place(const struct install_request *request, const struct maps *maps)
{
    for (size_t i = 0; i < request->host_count; i++) {
        const struct install_file *host = &request->hosts[i];
        uint64_t offset = host->facts->spare_offset + host->facts->spare_bytes - REMOTE_STUB_BYTES;
        uint64_t address = maps_address_of(maps, host->device, host->inode, offset);

        if (host->facts->spare_bytes >= REMOTE_STUB_BYTES && address)
            return address;
    }
    return 0;
}

static struct install_range find_place(const struct install_file *file, const char *text,
                                       const struct maps *maps)
{
    const struct patch_facts *facts = file->facts;
    uint64_t code_end =
        maps_address_of(maps, file->device, file->inode, facts->spare_offset - 1) + 1;
    struct install_range image = {code_end - (facts->spare_vaddr - facts->start_vaddr),
                                  facts->end_vaddr - facts->start_vaddr};
    uint64_t size = min_u64(max_u64(2 * facts->code_bytes, LEAST_AREA_BYTES), AREA_MAX_BYTES);

    return code_end == 1 ? (struct install_range){0}
                         : install_choose_place(text, image, size - size % PAGE_BYTES);
}

static long map_file(struct remote_thread *thread, const struct area_header *header)
{
    long result = remote_map(thread, header->address, header->size, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_FIXED_NOREPLACE);

    if (result < 0)
        return result == -EEXIST ? -EAGAIN : result;
    result = remote_map(thread, header->address, PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_FIXED);
    if (result < 0)
        remote_unmap(thread, header->address, header->size);
    return result;
}

static long map_pool(struct remote_thread *thread)
{
    return remote_map(thread, 0, sizeof(struct scopetop_pool_), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
}

/* The file has its size before it is mapped, or a read of it would end in SIGBUS. It is filled
 * before the thread is let go, so that the next tracer finds it whole. */
static long make_area(struct remote_thread *thread, struct installation *job)
{
    struct area_header *header = &job->header;
    AUTO_CLOSE int fd = (int)remote_memory_file(thread, AREA_NAME);
    long result = fd < 0 ? fd : ftruncate(fd, AREA_LOG) ? -EFBIG : map_file(thread, header);

    if (result < 0)
        return result;
    result = (long)job->request->pool ?: map_pool(thread);
    header->pool = (uint64_t)result;
    if (result >= 0 && !(job->area = area_create(fcntl(fd, F_DUPFD_CLOEXEC, 0), *header)))
        result = -EFBIG;
    if (result < 0)
        remote_unmap(thread, header->address, header->size);
    return result;
}

size_t install_count_areas(const struct maps *maps)
{
    size_t count = 0;

    vec_each (mapping, &maps->mappings)
        count += !strcmp(mapping->path, AREA_PATH);
    return count;
}

/* The maps are read while the thread is stopped, so that they are those of its program. */
static int install(struct remote_thread *thread, void *context)
{
    struct installation *job = context;
    const struct install_request *request = job->request;
    AUTO_FREE char *text = proc_read(remote_tid(thread), "maps");
    AUTO(maps_free) struct maps maps = {0};

    if (!text)
        return -EAGAIN;
    maps_parse(text, strlen(text), &maps);
    if (!maps_find_file(&maps, request->file.device, request->file.inode) ||
        install_count_areas(&maps) != request->area_count)
        return -EAGAIN;

    struct install_range place = find_place(&request->file, text, &maps);
    uint64_t stub = find_stub_place(request, &maps);
    if (!place.size || !stub)
        return fail(job, -ENOSPC, "has no room for trampolines near its code");
    job->header = (struct area_header){.address = place.address,
                                       .size = place.size,
                                       .device = request->file.device,
                                       .inode = request->file.inode};

    long result = remote_begin(thread, stub);
    if (!result)
        result = remote_reads_cycles(thread);
    if (!result)
        return fail(job, -EPERM, "has forbidden itself the cycle counter");
    if (result > 0)
        result = make_area(thread, job);
    if (result == -EFBIG)
        return fail(job, result,
                    "has a memory file that could not be filled; check scopetop's ulimit -f");
    return result < 0 ? fail(job, result, "was refused the memory for trampolines") : 0;
}

int install_area(const struct install_request *request, struct area **out, const char **reason)
{
    struct installation job = {.request = request, .reason = "may not be reached by ptrace"};
    int result = remote_borrow(request->pid, install, &job);

    *reason = job.reason;
    *out = job.area;
    return result;
}
