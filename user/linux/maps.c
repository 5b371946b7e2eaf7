#include "linux/maps.h"

#include "base/regular_file.h"
#include "linux/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

char *maps_copy_path(const char *path)
{
    static const char deleted[] = " (deleted)";
    char *copy = mem_strdup(path);
    size_t length = strlen(copy);

    if (length > strlen(deleted) && !strcmp(copy + length - strlen(deleted), deleted))
        copy[length - strlen(deleted)] = '\0';
    return copy;
}

/* Returns where the path begins, or 0 if the line makes no sense. */
static int parse_fields(const char *line, struct mapping *mapping, char permissions[5])
{
    unsigned major_number, minor_number;
    int path_at = 0;

    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
               &mapping->start, &mapping->end, permissions, &mapping->file_offset, &major_number,
               &minor_number, &mapping->inode, &path_at) != 7 ||
        mapping->start >= mapping->end)
        return 0;
    mapping->device = makedev(major_number, minor_number);
    mapping->writable = permissions[1] == 'w';
    return path_at;
}

static void parse_line(char *line, struct maps *maps)
{
    struct mapping mapping = {0};
    char permissions[5] = "";
    int path_at = parse_fields(line, &mapping, permissions);

    if (!path_at || permissions[2] != 'x')
        return;
    if (line[path_at] == '[' || !line[path_at]) {
        mapping.path = mem_strdup(line + path_at);
        vec_push(&maps->special, mapping);
    }
    if (!mapping.inode || line[path_at] != '/')
        return;

    mapping.path = maps_copy_path(line + path_at);
    vec_push(&maps->mappings, mapping);
}

void maps_parse(const char *text, size_t size, struct maps *maps)
{
    AUTO_FREE char *copy = mem_alloc(size + 1, 1);
    char *rest = size ? memcpy(copy, text, size) : NULL;

    for (char *line; (line = strsep(&rest, "\n"));)
        parse_line(line, maps);
}

static int read_through(pid_t tid, struct maps *maps)
{
    AUTO_FREE char *text = proc_read(tid, "maps");

    if (!text)
        return -errno;
    maps->tid = tid;
    snprintf(maps->root, sizeof maps->root, "/proc/%d/root", tid);
    maps_parse(text, strlen(text), maps);
    return *text ? 0 : -ESRCH;
}

static int refuse(pid_t pid, int code, struct error *err)
{
    return error_set(err, code,
                     "may not inspect process %d, which is another user's or has more "
                     "privileges; run as root, or add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                     pid);
}

static int too_many_files(const char *what, struct error *err)
{
    return error_set(err, -EMFILE, "cannot open %s: too many files are open; raise ulimit -n",
                     what);
}

int maps_read(pid_t pid, struct maps *maps, struct error *err)
{
    int result = read_through(pid, maps);

    if (result == -ESRCH) {
        struct pids threads = {0};

        proc_list_threads(pid, &threads);
        for (size_t i = 0; i < threads.count && result; i++)
            result = read_through(threads.items[i], maps);
        vec_free(&threads);
    }
    if (result == -EACCES || result == -EPERM)
        return refuse(pid, result, err);
    if (result == -EMFILE)
        return too_many_files("a process's mappings", err);
    if (result && proc_exists(pid))
        return error_set(err, -ESRCH,
                         "process %d runs no program: it has exited or is a kernel thread; "
                         "choose another with ps or pidof",
                         pid);
    if (result)
        return error_set(err, -ESRCH,
                         "no such process: pid %d; find the right one with ps or pidof", pid);
    return 0;
}

void maps_read_parts(const struct maps *maps, const struct mapping *code, struct maps *parts)
{
    AUTO_FREE char *text = proc_read(maps->tid, "maps");
    struct maps all = {0};
    char *rest = text;

    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping = {0};
        char permissions[5] = "";

        if (parse_fields(line, &mapping, permissions) && permissions[3] == 'p')
            vec_push(&all.mappings, mapping);
    }
    const struct mapping *now = maps_find_address(&all, code->start);
    vec_each (mapping, &all.mappings)
        if (now && now->start == code->start && now->file_offset == code->file_offset &&
            (uint32_t)now->inode == (uint32_t)code->inode && mapping->device == now->device &&
            mapping->inode == now->inode)
            vec_push(&parts->mappings, *mapping);
    maps_free(&all);
}

void maps_free(struct maps *maps)
{
    vec_each (mapping, &maps->mappings)
        free(mapping->path);
    vec_free(&maps->mappings);
    vec_each (mapping, &maps->special)
        free(mapping->path);
    vec_free(&maps->special);
}

const struct mapping *maps_find_address(const struct maps *maps, uint64_t address)
{
    vec_each (mapping, &maps->mappings)
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    return NULL;
}

const struct mapping *maps_find_file(const struct maps *maps, uint64_t device, uint64_t inode)
{
    vec_each (mapping, &maps->mappings)
        if (mapping->device == device && mapping->inode == inode)
            return mapping;
    return NULL;
}

uint64_t maps_address_of(const struct maps *maps, uint64_t device, uint64_t inode,
                         uint64_t file_offset)
{
    vec_each (mapping, &maps->mappings)
        if (mapping->device == device && mapping->inode == inode &&
            file_offset - mapping->file_offset < mapping->end - mapping->start)
            return mapping->start + (file_offset - mapping->file_offset);
    return 0;
}

/* Only the inode is compared: overlayfs and btrfs report different devices in different places. */
int maps_open_if_same(const char *path, const struct mapping *mapping)
{
    struct stat status;
    int fd = regular_file_open(path, &status);

    if (fd < 0 || status.st_ino == mapping->inode)
        return fd;
    close(fd);
    return -1;
}

int maps_open_file(const struct maps *maps, const struct mapping *mapping, struct error *err)
{
    AUTO_FREE char *by_path = mem_printf("%s%s", maps->root, mapping->path);
    AUTO_FREE char *program = mem_printf("/proc/%d/exe", maps->tid);
    AUTO_FREE char *exact = mem_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, maps->tid,
                                       mapping->start, mapping->end);
    int fd = open(exact, O_RDONLY | O_CLOEXEC), cause = errno;

    if (fd < 0)
        fd = maps_open_if_same(by_path, mapping);
    if (fd < 0)
        fd = maps_open_if_same(program, mapping);
    if (fd >= 0)
        return fd;
    if (cause == EMFILE)
        return too_many_files(mapping->path, err);
    /* CAP_PERFMON shows another user's maps, but not the files behind them. */
    if (readlink(maps->root, (char[1]){0}, 1) < 0 && errno == EACCES)
        return refuse(maps->tid, -EACCES, err);
    if (cause == EPERM || cause == EACCES)
        return error_set(
            err, -cause,
            "cannot open %s, which was deleted or replaced, or is not readable; run as "
            "root, or add CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH",
            mapping->path);
    return error_set(err, -cause, "cannot open %s of process %d: %s", mapping->path, maps->tid,
                     strerror(cause));
}
