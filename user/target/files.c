/* The table of the files that the target maps, or is expected to. */
#include "target/target_private.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define UNUSED_DEVICE_BIT (UINT64_C(1) << 48)
/* Time for a writer to finish. */
#define RESCAN_NS (500 * NS_PER_MS)

const struct map *target_files(const struct target_set *target)
{
    return &target->files;
}

struct target_file *target_file_of(const struct target_set *target, const struct mapping *mapping)
{
    return map_get(&target->files, mapping->device, mapping->inode);
}

struct target_file *target_locate(const struct target_set *target, pid_t pid, uint64_t address,
                                  uint64_t *vaddr)
{
    const struct target_process *process = map_get(&target->processes, (uint64_t)pid, 0);
    const struct mapping *mapping = process ? maps_find_address(&process->maps, address) : NULL;
    struct target_file *file = mapping ? target_file_of(target, mapping) : NULL;

    return file && file->binary &&
                   binary_vaddr_of(file->binary, address - mapping->start + mapping->file_offset,
                                   vaddr)
               ? file
               : NULL;
}

static void load_names(struct target_set *target, struct target_file *file)
{
    if (file->named || !file->binary)
        return;
    binary_load_functions(file->binary);
    pthread_mutex_lock(&target->lock);
    file->named = true;
    pthread_mutex_unlock(&target->lock);
}

void target_load_names(struct target_set *target)
{
    map_each (entry, &target->files)
        load_names(target, entry->value);
    target->names_loaded = true;
}

/* Takes over `binary`, which may be NULL. */
static struct target_file *add_file(struct target_set *target, const struct mapping *mapping,
                                    struct binary *binary)
{
    struct target_file *file = mem_alloc(1, sizeof *file);

    *file = (struct target_file){mapping->device, mapping->inode, .binary = binary};
    while (map_get(&target->files, file->device, file->inode))
        file->device += UNUSED_DEVICE_BIT;
    pthread_mutex_lock(&target->lock);
    map_put(&target->files, file->device, file->inode, file);
    pthread_mutex_unlock(&target->lock);
    if (binary) {
        file->identity = identity_of(target, binary_fd(binary));
        file->writes = write_watch_start(binary_fd(binary));
        target_report(target, (struct target_change){CHANGE_FILE_APPEARED, .file = file});
    }
    return file;
}

static void note_unreadable(struct target_set *target, int code, const struct error *cause)
{
    /* A JIT compiler's code is no ELF file, and no news. */
    if (code == -ENOEXEC)
        return;
    if (!target->unreadable_code) {
        target->unreadable_code = code;
        target->unreadable = *cause;
    }
    event_queue_warn(target->options.queue, DIAG_FILE_UNREADABLE, "%s", cause->text);
}

static bool is_just_written(const struct target_set *target, int fd)
{
    struct stat status;

    if (fstat(fd, &status) || !status.st_nlink)
        return false;
    uint64_t written_ns = (uint64_t)status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec;
    return written_ns >= target->armed_real_ns &&
           written_ns + NS_PER_S >= clock_read_ns(CLOCK_REALTIME);
}

static struct target_file *open_mapping(struct target_set *target, const struct maps *maps,
                                        const struct mapping *mapping)
{
    struct error cause;
    AUTO_CLOSE int fd = maps_open_file(maps, mapping, &cause);
    struct target_file *file =
        fd < 0 ? target_file_of(target, mapping) : identity_find(target, fd, mapping);
    struct binary *binary = NULL;

    /* The process has moved on; another may map the file for longer. */
    if (file || fd == -ENOENT || fd == -ESRCH)
        return file;
    int result = fd < 0 ? fd
                        : binary_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), mapping->path, maps->root,
                                      &binary, &cause);
    if (result)
        note_unreadable(target, result, &cause);
    else if (proc_has_shadow_stack(maps->tid))
        binary_assume_shadow_stack(binary);
    file = add_file(target, mapping, binary);
    file->just_written = target->armed && is_just_written(target, fd);
    identity_remember(target, fd, mapping, file);
    return file;
}

struct target_file *files_resolve(struct target_set *target, const struct maps *maps,
                                  struct mapping *mapping)
{
    struct target_file *file =
        identity_recall(target, mapping) ?: open_mapping(target, maps, mapping);

    if (file) {
        mapping->device = file->device;
        mapping->inode = file->inode;
    }
    return file;
}

void files_add_moved_program(struct target_set *target, const struct maps *maps)
{
    AUTO_FREE char *link = mem_printf("/proc/%d/exe", maps->tid);
    char path[PATH_MAX] = "";
    struct stat status;

    if (stat(link, &status) || readlink(link, path, sizeof path - 1) < 0)
        return;
    vec_each (mapping, &maps->mappings)
        if (identity_same_number(mapping->inode, status.st_ino) || !strcmp(mapping->path, path))
            return;
    files_resolve(target, maps,
                  &(struct mapping){.device = status.st_dev, .inode = status.st_ino, .path = path});
    event_queue_warn(target->options.queue, DIAG_CODE_MOVED,
                     "process %d has moved the text of %s to other memory, as for huge pages, "
                     "where probes cannot go: its calls there are missing",
                     maps->tid, path);
}

int target_check_unreadable(const struct target_set *target, struct error *err)
{
    return target->unreadable_code
               ? error_set(err, target->unreadable_code, "%s", target->unreadable.text)
               : 0;
}

/* A file's device and inode as a process's maps would show them, which stat() may not. */
static bool identify(int fd, uint64_t *device, uint64_t *inode)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    struct maps own = {0};
    struct error ignored;

    if (page == MAP_FAILED)
        return false;
    maps_read(getpid(), &own, &ignored);
    munmap(page, 1);

    const struct mapping *mapping = maps_find_address(&own, (uintptr_t)page);
    if (mapping) {
        *device = mapping->device;
        *inode = mapping->inode;
    }
    maps_free(&own);
    return mapping;
}

int target_expect_file(struct target_set *target, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct binary *binary;
    struct mapping mapping = {0};

    if (fd < 0 || !real)
        return error_set(err, -errno,
                         "cannot open %s: %s; give a file's path, or the start of the name of one "
                         "that the target has loaded",
                         path, strerror(errno));
    int result = binary_open(fd, real, "", &binary, err);
    if (result)
        return result;
    if (!identify(binary_fd(binary), &mapping.device, &mapping.inode))
        result = error_set(err, -EACCES,
                           "%s cannot be mapped for execution, so it cannot be traced", path);
    if (result || identity_find(target, binary_fd(binary), &mapping)) {
        binary_free(binary);
        return result;
    }
    struct target_file *file = add_file(target, &mapping, binary);
    file->expected = true;
    identity_remember(target, binary_fd(binary), &mapping, file);
    return 0;
}

bool target_has_path(const struct target_set *target, const char *path)
{
    map_each (entry, &target->files) {
        const struct target_file *file = entry->value;

        if (file->binary && !strcmp(binary_path(file->binary), path))
            return true;
    }
    return false;
}

static bool is_mapped(const struct target_set *target, const struct target_file *file)
{
    map_each (entry, &target->processes) {
        const struct target_process *process = entry->value;

        if (maps_find_file(&process->maps, file->device, file->inode))
            return true;
    }
    return false;
}

void files_sweep(struct target_set *target)
{
    map_each (entry, &target->files)
        if (!is_mapped(target, entry->value))
            target_report(target,
                          (struct target_change){CHANGE_FILE_UNMAPPED, .file = entry->value});
}

bool target_lease_file(struct target_file *file)
{
    return write_watch_lease(&file->writes) != -EAGAIN;
}

static void unlist(struct target_set *target, const struct target_file *file)
{
    identity_forget(target, file);
    pthread_mutex_lock(&target->lock);
    if (map_get(&target->files, file->device, file->inode) == file)
        map_remove(&target->files, file->device, file->inode);
    pthread_mutex_unlock(&target->lock);
}

void files_find_rewritten(struct target_set *target)
{
    VEC(struct target_file *) rewritten = {0};

    map_each (entry, &target->files) {
        struct target_file *file = entry->value;

        if (file->binary && write_watch_tripped(&file->writes))
            vec_push(&rewritten, file);
    }
    vec_each (file, &rewritten) {
        unlist(target, *file);
        target_report(target, (struct target_change){CHANGE_FILE_REWRITTEN, .file = *file});
        target->rescan_ns = target->now_ns + RESCAN_NS;
    }
    vec_free(&rewritten);
}

static void free_file(struct target_file *file)
{
    write_watch_end(&file->writes);
    binary_free(file->binary);
    free(file);
}

void target_forget_file(struct target_set *target, struct target_file *file)
{
    unlist(target, file);
    free_file(file);
}

void files_free(struct target_set *target)
{
    map_each (entry, &target->files)
        free_file(entry->value);
    map_free(&target->files);
    map_free(&target->identities);
    map_free(&target->aliases);
    map_free(&target->claimed_numbers);
}
