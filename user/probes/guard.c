/* Takes probes out of harm's way: out of a process that is being debugged, out of a file that is
 * about to be rewritten, and out of a copy that a process has made of its code. */
#include "probes/probes_private.h"

#include "code/compare.h"
#include "linux/remote/remote.h"

#include <signal.h>
#include <string.h>

#define STOP_POLLS 2000
#define POLL_US 500

/* ---- Processes ---- */

static void warn_withheld(struct probe_set *probes, const struct target_process *process)
{
    if (process->debugged)
        event_queue_warn(probes->options.queue, DIAG_DEBUGGER_ATTACHED,
                         "process %d is not traced while a debugger is attached to it, since a "
                         "breakpoint on a probe would crash it: its calls meanwhile are missing",
                         process->pid);
    else
        event_queue_warn(probes->options.queue, DIAG_STRICT_SECCOMP,
                         "process %d is no longer traced: it has entered strict seccomp, under "
                         "which a batched marker would crash it; use --markers trap",
                         process->pid);
}

void guard_processes(struct probe_set *probes)
{
    map_each (entry, target_processes(probes->target)) {
        const struct target_process *process = entry->value;

        if (process->exited_ns)
            continue;
        bool withhold = process->debugged ||
                        (process->strict && probes->options.batch_markers && probes->has_markers);

        /* Its next hit would read the cycle counter. */
        map_each (patches, &sites_process(probes, process->pid)->patches)
            if (process->strict && ((const struct file_patches *)patches->value)->in_place.count)
                sites_process(probes, process->pid)->remapped = true;
        if (withhold)
            attach_share_files_of(probes, process);
        if (withhold == sites_process(probes, process->pid)->withheld)
            continue;
        attach_release_process(probes, process->pid);
        *sites_process(probes, process->pid) =
            (struct probed_process){.remapped = true, .withheld = withhold};
        sites_mark_gap(probes);
        if (withhold) {
            areas_restore_process(probes, process);
            warn_withheld(probes, process);
        }
    }
}

/* ---- Files ---- */

/* Nothing tells us when a library is unloaded, so the process's maps may be out of date. */
static bool has_loaded(const struct target_process *process, const struct target_file *file)
{
    const struct mapping *code = maps_find_file(&process->maps, file->device, file->inode);
    AUTO(maps_free) struct maps parts = {0};

    if (code)
        maps_read_parts(&process->maps, code, &parts);
    return parts.mappings.count;
}

void guard_release_file(struct probe_set *probes, struct probed_file *file)
{
    bool in_use = false;

    attach_release(probes, &file->links);
    map_each (entry, &probes->processes) {
        bool probed = file->bare || sites_has_links(probes, (pid_t)entry->a, file);
        AUTO_FREE struct link_set *set =
            map_remove(&((struct probed_process *)entry->value)->link_sets, file->index, 0);
        struct target_process *process = target_process(probes->target, (pid_t)entry->a);

        if (set)
            attach_release(probes, set);
        /* Without a lease, a write is seen late: a process may have loaded the result by then. */
        in_use |= probed && process && !process->exited_ns && has_loaded(process, file->file);
    }
    if (file->patchable)
        areas_restore(probes, file->file);
    /* One that was opened while it was being written has had no probes. */
    if (in_use && file->planted.count) {
        event_queue_warn(probes->options.queue, DIAG_FILE_REWRITTEN,
                         "%s was opened for writing while the target had it loaded, so its probes "
                         "were taken out: calls may be missing",
                         binary_path(file->binary));
        sites_mark_gap(probes);
    }
    while (link_closer_pending(probes->closer))
        usleep(POLL_US);
}

/* ---- Copies of code ---- */

static void restore_instructions(struct probe_set *probes, const struct probed_file *file,
                                 const struct target_change *moved)
{
    AUTO_CLOSE int fd = remote_open(moved->tid);
    enum arch arch = binary_arch(file->binary);
    struct maps maps = {0};
    struct error ignored;
    uint64_t base = moved->base & BASE_IS_CODE
                        ? moved->base - BASE_IS_CODE - binary_code_offset(file->binary)
                        : moved->base;

    maps_read(moved->pid, &maps, &ignored);
    vec_each (each, &file->sites) {
        const struct site_plan *site = &(*each)->plan;
        uint64_t address = base + site->file_offset;
        const struct mapping *mapping = maps_find_address(&maps, address);
        size_t size = 0;
        const uint8_t *planned = binary_bytes(file->binary, site->vaddr, &size);
        uint8_t memory[16];

        /* Only a part may have moved, and the rest still has the kernel's probes. */
        if (!planned || (mapping && mapping->inode == file->file->inode))
            continue;
        size_t whole = code_site_bytes(arch, planned, size);
        size_t probed = code_probe_bytes(arch, planned, size);
        /* A marker's long nop may have become anything, so the nop before it is compared. */
        size_t before = !whole, count = whole ? whole : 1;

        if (remote_read(fd, address - before, memory, count) &&
            code_compare(arch, planned - before, memory, count, &size) ==
                (whole ? CODE_TRAPPED : CODE_SAME))
            remote_write(fd, address, planned, probed);
    }
    areas_restore_copy(probes, file, &maps, base);
    maps_free(&maps);
}

void guard_repair(struct probe_set *probes, const struct target_change *moved)
{
    /* Until then the system call may not have been carried out. */
    for (int i = 0; i < STOP_POLLS && !proc_is_stopped(moved->tid); i++)
        usleep(POLL_US);
    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        if (file->index != moved->file_index)
            continue;
        restore_instructions(probes, file, moved);
        if (target_process(probes->target, moved->pid))
            verify_warn_moved(probes, file, moved->pid);
    }
    target_end_move(probes->target, moved);
    kill(moved->pid, SIGCONT);
}
