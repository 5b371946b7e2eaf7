/* Corrects the semaphores that the kernel miscounts. It raises one for each mapping in which it
 * puts the probe's trap, and lowers it for each trap that it takes out; at 0 it leaves the trap in.
 * lld lets segments share pages of the file, and that misleads the kernel while the file is loaded:
 * it counts two traps as one, and raises the semaphore in a copy that the program does not read. */
#include "probes/probes_private.h"

#include "linux/remote.h"

#include <errno.h>

/* One file in one process. */
struct loaded {
    struct probed_file *file;
    const struct target_process *process;
    struct maps parts;
    int memory;
    struct map traps; /* how many there are, by the address of their semaphore */
};

static uintptr_t count_traps(const struct loaded *loaded, const struct site *site)
{
    size_t size;
    const uint8_t *planned = binary_bytes(site->file->binary, site->plan.vaddr, &size);
    uintptr_t count = 0;

    vec_each (part, &loaded->parts.mappings) {
        uint64_t at = site->plan.file_offset - part->file_offset;
        uint8_t first;

        count += planned && !part->writable && at < part->end - part->start &&
                 remote_read(loaded->memory, part->start + at, &first, 1) && first != *planned;
    }
    return count;
}

/* False if its semaphore has not been mapped yet. */
static bool count_site(struct loaded *loaded, const struct site *site, uint64_t site_address)
{
    uint64_t vaddr = 0;

    binary_vaddr_of(site->file->binary, site->plan.semaphore_offset, &vaddr);
    uint64_t address = site_address - site->plan.vaddr + vaddr;
    const struct mapping *part = maps_find_address(&loaded->parts, address);

    if (!part || !part->writable ||
        address - part->start + part->file_offset != site->plan.semaphore_offset)
        return false;
    uintptr_t count = (uintptr_t)map_get(&loaded->traps, address, 0) + count_traps(loaded, site);
    if (count)
        map_put(&loaded->traps, address, 0, (void *)count);
    return true;
}

static bool count_sites(struct loaded *loaded)
{
    const struct target_file *file = loaded->file->file;
    const struct maps *maps = &loaded->process->maps;
    struct map seen = {0};
    bool mapped = true;

    maps_read_parts(maps, maps_find_file(maps, file->device, file->inode), &loaded->parts);
    vec_each (each, &loaded->file->sites) {
        struct site *site = *each;
        uint64_t address = maps_address_of(maps, file->device, file->inode, site->plan.file_offset);

        if (!site->active || !site->plan.semaphore_offset || !address ||
            !loaded->parts.mappings.count || map_get(&seen, address, 0))
            continue;
        map_put(&seen, address, 0, site);
        mapped &= count_site(loaded, site, address);
    }
    map_free(&seen);
    return mapped;
}

/* False if it must be tried again. */
static bool correct(struct probe_set *probes, struct probed_file *file,
                    const struct target_process *process)
{
    AUTO_CLOSE int memory = remote_open(process->maps.tid);
    struct loaded loaded = {file, process, .memory = memory};
    bool mapped = memory < 0 || count_sites(&loaded);

    map_each (entry, &loaded.traps) {
        uint16_t now, wanted = (uint16_t)(uintptr_t)entry->value;

        if (remote_read(memory, entry->a, &now, sizeof now) && now < wanted) {
            remote_write(memory, entry->a, &wanted, sizeof wanted);
            if (!now)
                sites_warn_late(probes, file);
        }
    }
    if (memory == -EACCES || memory == -EPERM)
        sites_warn_late(probes, file);
    map_free(&loaded.traps);
    maps_free(&loaded.parts);
    return mapped;
}

void semaphores_correct(struct probe_set *probes)
{
    map_each (entry, &probes->processes) {
        struct probed_process *probed = entry->value;
        const struct target_process *process = target_process(probes->target, (pid_t)entry->a);

        if (!probed->remapped && !probed->loading)
            continue;
        probed->loading = false;
        map_each (each, &probes->files) {
            struct probed_file *file = each->value;

            if (file->miscounted && process && !process->exited_ns && !probed->withheld &&
                maps_find_file(&process->maps, file->file->device, file->file->inode))
                probed->loading |= !correct(probes, file, process);
        }
    }
}
