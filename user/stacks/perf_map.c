#include "stacks/perf_map.h"

#include "base/map.h"
#include "base/regular_file.h"
#include "linux/proc.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#define CHUNK_BYTES (64 << 10)
#define MAX_FILE_BYTES (64 << 20)
#define TAIL_BYTES 256

static uint64_t hash_tail(int fd, off_t end)
{
    char tail[TAIL_BYTES] = {0};
    off_t size = end < TAIL_BYTES ? end : TAIL_BYTES;

    return pread(fd, tail, (size_t)size, end - size) == size
               ? map_hash(MAP_HASH_START, tail, sizeof tail)
               : 0;
}

void perf_map_read(struct perf_map *map, int fd)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    struct stat status;

    if (fstat(fd, &status))
        return;
    if (status.st_ino != map->inode || hash_tail(fd, map->read_bytes) != map->tail_hash) {
        symbol_list_free(&map->symbols);
        map->read_bytes = 0;
    }
    map->found = true;
    map->inode = status.st_ino;
    while (!map->symbols.full && map->read_bytes < status.st_size) {
        ssize_t got = pread(fd, chunk, CHUNK_BYTES, map->read_bytes);
        size_t used =
            got > 0 ? symbol_list_add(&map->symbols, SYMBOLS_PERF_MAP, chunk, (size_t)got) : 0;

        if (!used && got < CHUNK_BYTES)
            break; /* the line is still being written */
        map->read_bytes += used ? (off_t)used : got;
        map->symbols.full |= map->read_bytes > MAX_FILE_BYTES;
    }
    map->tail_hash = hash_tail(fd, map->read_bytes);
}

/* The last number of NSpid. */
static pid_t own_pid_of(pid_t pid)
{
    AUTO_FREE char *status = proc_read(pid, "status");
    const char *at = proc_status_field(status, "NSpid");

    for (char *end; at && *at == '\t'; at = end)
        pid = (pid_t)strtol(at, &end, 10);
    return pid;
}

/* Anyone may have put it there. So it may not lead out of the process's root or be a device or a
 * pipe, and must belong to the process's user or to root. */
static int open_map(pid_t pid, pid_t own_pid)
{
    AUTO_FREE char *root = mem_printf("/proc/%d/root", pid);
    AUTO_FREE char *path = mem_printf("/tmp/perf-%d.map", own_pid);
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int found = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    struct stat status;

    if (found < 0 || fstat(found, &status) ||
        (status.st_uid && status.st_uid != proc_status(pid, "Uid")))
        return -1;
    return regular_file_reopen(found, &status);
}

void perf_map_update(struct perf_map *map, const pid_t pids[WITNESS_COUNT])
{
    pid_t pid = pids[WITNESS_PROCESS];

    if (!map->own_pid)
        map->own_pid = own_pid_of(pid);
    for (size_t i = 0; i < WITNESS_COUNT; i++) {
        /* Another namespace's file of that name is another process's. */
        if (i == WITNESS_PARENT && (map->own_pid != pid || proc_is_alive(pid)))
            return;
        AUTO_CLOSE int fd = open_map(pids[i], map->own_pid);
        if (fd >= 0) {
            perf_map_read(map, fd);
            return;
        }
    }
}

void perf_map_free(struct perf_map *map)
{
    symbol_list_free(&map->symbols);
    *map = (struct perf_map){0};
}
