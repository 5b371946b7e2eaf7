/* The table of the files that the target maps, or is expected to. */
#include "target/target_private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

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

static void add_file(struct target_set *target, struct target_file added)
{
    struct target_file *file = mem_copy(&added, sizeof added);

    pthread_mutex_lock(&target->lock);
    map_put(&target->files, file->device, file->inode, file);
    pthread_mutex_unlock(&target->lock);
    if (file->binary)
        target_report(target, (struct target_change){CHANGE_FILE_APPEARED, .file = file});
}

static void add_mapping(struct target_set *target, const struct target_process *process,
                        const struct mapping *mapping)
{
    struct binary *binary = NULL;
    struct error cause;
    int fd = maps_open_file(&process->maps, mapping, &cause);
    int result = fd < 0 ? fd : binary_open(fd, mapping->path, process->maps.root, &binary, &cause);

    /* The process has moved on; another may map the file for longer. */
    if (result == -ENOENT || result == -ESRCH)
        return;
    if (binary && proc_has_shadow_stack(process->maps.tid))
        binary_assume_shadow_stack(binary);
    add_file(target, (struct target_file){mapping->device, mapping->inode, .binary = binary});
    if ((result == -EACCES || result == -EPERM) && !target->denied_code) {
        target->denied_code = result;
        target->denied = cause;
    }
    /* A JIT compiler's code is no ELF file, and no news. */
    if (result && result != -ENOEXEC)
        event_queue_warn(target->options.queue, DIAG_FILE_UNREADABLE, "%s", cause.text);
}

void files_add_mapped(struct target_set *target, const struct target_process *process)
{
    vec_each (mapping, &process->maps.mappings)
        if (!target_file_of(target, mapping))
            add_mapping(target, process, mapping);
}

int target_check_denied(const struct target_set *target, struct error *err)
{
    return target->denied_code ? error_set(err, target->denied_code, "%s", target->denied.text) : 0;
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
    uint64_t device = 0, inode = 0;

    if (fd < 0 || !real)
        return error_set(err, -errno,
                         "cannot open %s: %s; give a file's path, or the start of the name of one "
                         "that the target has loaded",
                         path, strerror(errno));
    int result = binary_open(fd, real, "", &binary, err);
    if (result)
        return result;
    if (!identify(binary_fd(binary), &device, &inode))
        result = error_set(err, -EACCES,
                           "%s cannot be mapped for execution, so it cannot be traced", path);
    if (result || map_get(&target->files, device, inode)) {
        binary_free(binary);
        return result;
    }
    add_file(target, (struct target_file){device, inode, binary, .expected = true});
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

static void free_file(struct target_file *file)
{
    binary_free(file->binary);
    free(file);
}

void target_forget_file(struct target_set *target, struct target_file *file)
{
    pthread_mutex_lock(&target->lock);
    map_remove(&target->files, file->device, file->inode);
    pthread_mutex_unlock(&target->lock);
    free_file(file);
}

void files_free(struct target_set *target)
{
    map_each (entry, &target->files)
        free_file(entry->value);
    map_free(&target->files);
}
