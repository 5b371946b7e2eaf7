#include "patch/leftovers.h"

#include "elf/patch_facts.h"
#include "linux/remote/remote.h"
#include "linux/remote/thread_place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

/* glibc handles two signals of its own, and switches no stack in them. */
#define LIBC_SIGNALS (UINT64_C(3) << 31)

static int open_mapped(const struct maps *maps, const struct mapping *mapping, int flags)
{
    AUTO_FREE char *exact = mem_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, maps->tid,
                                       mapping->start, mapping->end);

    return open(exact, flags | O_CLOEXEC);
}

bool leftovers_is_area(const struct mapping *mapping)
{
    return !strcmp(mapping->path, AREA_PATH);
}

struct area *leftovers_open(const struct maps *maps, const struct mapping *mapping)
{
    int fd = open_mapped(maps, mapping, O_RDONLY);
    AUTO_CLOSE int found = fd;
    AUTO_FREE char *path = mem_printf("/proc/self/fd/%d", found);

    /* Only a memory file has seals: a name alone must not get another file opened for writing. */
    if (found < 0 || fcntl(found, F_GET_SEALS) < 0 || (fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
        return NULL;
    return area_open(fd);
}

static void free_binary(struct binary **binary)
{
    binary_free(*binary);
}

static struct binary *open_binary(const struct maps *maps, const struct mapping *mapping)
{
    struct binary *binary = NULL;
    struct error ignored;
    int fd = mapping ? maps_open_file(maps, mapping, &ignored) : -1;

    return fd >= 0 && !binary_open(fd, mapping->path, maps->root, &binary, &ignored) ? binary
                                                                                     : NULL;
}

/* A handler that switches stacks leaves its frame where no thread is. */
static bool may_park_handlers(const struct maps *maps)
{
    if (!(thread_signals(maps->tid, "SigCgt") & ~LIBC_SIGNALS))
        return false;
    vec_each (mapping, &maps->mappings) {
        AUTO(free_binary) struct binary *binary = open_binary(maps, mapping);
        AUTO(patch_facts_free) struct patch_facts facts = {0};

        if (binary)
            facts = patch_facts_read(binary);
        if (facts.switches_stacks)
            return true;
    }
    return false;
}

int leftovers_sweep_area(pid_t pid, const struct maps *maps, struct area *area, struct sweep *sweep)
{
    const struct area_header *header = area_header(area);
    AUTO(free_binary)
    struct binary *binary = open_binary(maps, maps_find_file(maps, header->device, header->inode));
    AUTO(editor_close) struct editor editor = {.memory = -1};

    if (!binary || !editor_open(&editor, area, maps, binary_fd(binary)))
        return editor.memory < 0 ? -EACCES : -ESRCH;
    editor_sweep(&editor, pid, may_park_handlers, sweep);
    return 0;
}

int leftovers_sweep(pid_t pid, const struct maps *maps, struct sweep *sweep)
{
    int result = 0;

    vec_each (mapping, &maps->mappings) {
        if (!leftovers_is_area(mapping))
            continue;
        errno = 0;
        struct area *area = leftovers_open(maps, mapping);

        if (!area && (errno == EPERM || errno == EACCES))
            result = -EACCES;
        else if (area)
            result =
                (area_lock(area) ? leftovers_sweep_area(pid, maps, area, sweep) : -EBUSY) ?: result;
        area_free(area);
    }
    return result;
}

static bool is_unused(pid_t pid, uint64_t stub)
{
    struct map bytes = {0};

    for (size_t i = 0; i < REMOTE_STUB_BYTES; i++)
        map_put(&bytes, stub + i, 0, &bytes);
    bool unused = threads_exclude_resume_points(pid, &bytes) && bytes.count == REMOTE_STUB_BYTES;
    map_free(&bytes);
    return unused;
}

void leftovers_erase_stubs(pid_t pid, const struct maps *maps)
{
    AUTO_CLOSE int memory = remote_open(maps->tid);

    vec_each (mapping, &maps->mappings) {
        uint64_t stub = mapping->end - REMOTE_STUB_BYTES;
        uint8_t now[REMOTE_STUB_BYTES], original[REMOTE_STUB_BYTES] = {0};

        /* Under ptrace, a live tracer may be using it. */
        if (!remote_read(memory, stub, now, sizeof now) || !remote_is_stub(now) ||
            threads_are_traced(pid, 0) || !is_unused(pid, stub))
            continue;
        AUTO(free_binary) struct binary *binary = open_binary(maps, mapping);
        if (binary && pread(binary_fd(binary), original, sizeof original,
                            (off_t)(stub - mapping->start + mapping->file_offset)) >= 0)
            remote_write(memory, stub, original, sizeof original);
    }
}
