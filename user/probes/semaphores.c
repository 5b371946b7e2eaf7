/* Corrects the semaphores that the kernel miscounts. It raises one for each mapping in which it
 * puts the probe's trap, and lowers it for each trap that it takes out; at 0 it leaves the trap in.
 * lld lets segments share pages of the file, and that misleads the kernel while the file is loaded:
 * it counts two traps as one, and raises the semaphore in a copy that the program does not read. */
#include "probes/probes_private.h"

#include "linux/remote/remote.h"

#include <errno.h>

#define LOADING_POLLS 40
#define POLL_US 500

/* One file in one process. */
struct loaded {
    struct probed_file *file;
    const struct maps *maps;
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
    const struct maps *maps = loaded->maps;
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

enum outcome {
    SEMAPHORES_WERE_ON,
    SEMAPHORES_WERE_OFF, /* or may be */
    SEMAPHORES_UNMAPPED, /* so far */
};

static enum outcome correct(struct probed_file *file, const struct maps *maps)
{
    AUTO_CLOSE int memory = remote_open(maps->tid);
    struct loaded loaded = {file, maps, .memory = memory};
    enum outcome outcome = SEMAPHORES_WERE_ON;

    if (memory < 0)
        return memory == -EACCES || memory == -EPERM ? SEMAPHORES_WERE_OFF : outcome;
    if (!count_sites(&loaded))
        outcome = SEMAPHORES_UNMAPPED;
    map_each (entry, &loaded.traps) {
        uint16_t now, wanted = (uint16_t)(uintptr_t)entry->value;

        if (outcome != SEMAPHORES_UNMAPPED && remote_read(memory, entry->a, &now, sizeof now) &&
            now < wanted) {
            remote_write(memory, entry->a, &wanted, sizeof wanted);
            outcome = now ? outcome : SEMAPHORES_WERE_OFF;
        }
    }
    map_free(&loaded.traps);
    maps_free(&loaded.parts);
    return outcome;
}

void semaphores_correct(struct probe_set *probes)
{
    map_each (entry, &probes->processes) {
        struct probed_process *probed = entry->value;
        const struct target_process *process = target_process(probes->target, (pid_t)entry->a);

        if ((!probed->remapped && !probed->loading) || probed->withheld || !process ||
            process->exited_ns)
            continue;
        probed->loading = false;
        map_each (each, &probes->files) {
            struct probed_file *file = each->value;

            if (!file->miscounted ||
                !maps_find_file(&process->maps, file->file->device, file->file->inode))
                continue;
            enum outcome outcome = correct(file, &process->maps);

            probed->loading |= outcome == SEMAPHORES_UNMAPPED;
            if (outcome == SEMAPHORES_WERE_OFF)
                sites_warn_late(probes, file);
        }
    }
}

static void correct_outsider(void *file, const struct maps *maps)
{
    for (int i = 0; i < LOADING_POLLS && correct(file, maps) == SEMAPHORES_UNMAPPED; i++)
        usleep(POLL_US);
}

void semaphores_correct_outsiders(struct probe_set *probes, struct probed_file *file)
{
    if (file->miscounted && file->links.links.count)
        target_visit_outsiders(probes->target, file->file, correct_outsider, file);
}
