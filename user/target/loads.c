/* What the target has loaded since the last poll. A program or a library may be gone again before
 * its process's mappings are read, so it is looked for by its path. */
#include "target/target_private.h"

#include <stdio.h>

#define MOST_UNREAD_WARNINGS 8

static struct target_file *find_mapped(const struct target_set *target,
                                       const struct target_process *process,
                                       const struct new_mapping *seen)
{
    vec_each (mapping, &process->maps.mappings)
        if (identity_same_number(mapping->inode, seen->inode))
            return target_file_of(target, mapping);
    return NULL;
}

static struct target_file *find_from(struct target_set *target, pid_t pid,
                                     const struct new_mapping *seen)
{
    struct mapping mapping = {.device = seen->device, .inode = seen->inode, .path = seen->path};
    struct maps view = {.tid = pid};

    snprintf(view.root, sizeof view.root, "/proc/%d/root", pid);
    return files_resolve(target, &view, &mapping);
}

/* Once the process has gone, so has its root directory; its relatives probably share that. */
static struct target_file *find_by_path(struct target_set *target, const struct new_mapping *seen)
{
    struct target_file *file = find_from(target, seen->pid, seen);
    int tries = 4;

    map_each (entry, &target->processes)
        if (!file && processes_is_live(target, (pid_t)entry->a) && tries-- > 0)
            file = find_from(target, (pid_t)entry->a, seen);
    return file ? file : find_from(target, getpid(), seen);
}

void target_warn_unread(struct target_set *target, const char *path)
{
    if (target->armed && target->unread_count++ < MOST_UNREAD_WARNINGS)
        event_queue_warn(target->options.queue, DIAG_PICKED_UP_LATE,
                         "%s came and went before it could be read: any calls in it are missing",
                         path);
}

void loads_report(struct target_set *target, const struct new_mapping *seen)
{
    const struct target_process *process = target_process(target, seen->pid);

    if (!process || !seen->inode || !target->armed)
        return;
    size_t known_count = target->files.count;
    struct target_file *file = find_mapped(target, process, seen) ?: find_by_path(target, seen);

    if (file)
        target_report(target, (struct target_change){CHANGE_FILE_LOADED, seen->pid, .file = file});
    /* What was found after the process had let go of it may not be what the process loaded. */
    if (!file || (file->just_written && (!file->binary || target->files.count > known_count)))
        target_warn_unread(target, seen->path);
}
