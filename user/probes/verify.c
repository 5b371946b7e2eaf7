/* Compares the code in the target with the code that was planned: before a probe goes in, and a
 * part of it every second afterwards. */
#include "probes/probes_private.h"

#include "base/clock.h"
#include "base/macros.h"
#include "code/compare.h"
#include "linux/bpf/other_links.h"

#include <string.h>

#define AUDIT_NS NS_PER_S
#define MOST_SITES_AUDITED 256
/* A jump that redirects a function lies within this much of its start. */
#define PROLOGUE_BYTES 32

enum finding {
    FOUND_NOTHING,
    FOUND_NO_PROBE,
    FOUND_OTHER_TRACER,
    FOUND_MOVED,
    FOUND_CHANGED,
};

struct inspection {
    struct probe_set *probes;
    struct probed_file *file;
    struct target_process *process;
    int memory_fd;
    struct editor editor; /* if the file has an area there */
    bool reads_patches;   /* what its trampolines record reaches us */
};

void verify_warn_moved(struct probe_set *probes, struct probed_file *file, pid_t pid)
{
    if (!file->warned_moved)
        event_queue_warn(probes->options.queue, DIAG_CODE_MOVED,
                         "process %d has moved the text of %s to other memory, as for huge pages, "
                         "where probes cannot go: its calls there are missing",
                         pid, binary_path(file->binary));
    file->warned_moved = true;
}

static void warn_other_tracer(struct probe_set *probes, struct probed_file *file)
{
    if (!file->warned_other_tracer)
        event_queue_warn(probes->options.queue, DIAG_ANOTHER_TRACER,
                         "another tracer has probes in the same code of %s; their cost is in these "
                         "times, and is not shown",
                         binary_path(file->binary));
    file->warned_other_tracer = true;
}

void verify_warn_missing(struct probe_set *probes, struct probed_file *file, pid_t pid)
{
    if (!file->warned_missing)
        event_queue_warn(
            probes->options.queue, DIAG_PROBES_DID_NOT_TAKE,
            "the probes of %s are not in process %d, so its calls are missing. That "
            "happens if it discards pages of its code, and until it is restarted once an overlay "
            "file system has copied the file up",
            binary_path(file->binary), pid);
    file->warned_missing = true;
}

static bool should_trap(const struct inspection *inspection, const struct site *site)
{
    const struct probed_file *file = inspection->file;
    const struct probed_process *probed =
        map_get(&inspection->probes->processes, (uint64_t)inspection->process->pid, 0);

    /* A new program may have to wait for its patches. */
    return site->verified && !file->changed && probed && !probed->withheld &&
           !(probed->remapped && file->bare) &&
           sites_has_links(inspection->probes, inspection->process->pid, file);
}

/* Of the `size` bytes that lie `before` the site, or of its instruction if that is 0. */
static enum finding compare(const struct inspection *inspection, const struct site *site,
                            uint64_t address, uint64_t before)
{
    const struct probed_file *file = inspection->file;
    enum arch arch = binary_arch(file->binary);
    uint8_t memory[PROLOGUE_BYTES];
    size_t size = 0, trap_at = 0;
    const uint8_t *planned = binary_bytes(file->binary, site->plan.vaddr - before, &size);

    if (!planned)
        return FOUND_NOTHING;
    size = before ? min_u64(min_u64(before, size), sizeof memory)
                  : code_site_bytes(arch, planned, size);
    /* A probed long nop may have become anything but what it was. */
    size_t wanted = size ?: 1;
    if (pread(inspection->memory_fd, memory, wanted, (off_t)(address - before)) != (ssize_t)wanted)
        return FOUND_NOTHING;
    if (!before && !memcmp(memory, planned, wanted) && should_trap(inspection, site))
        return FOUND_NO_PROBE;

    /* Somebody else's patch in place of our trap is a change like any other. */
    if (inspection->editor.area &&
        (before || inspection->reads_patches || !should_trap(inspection, site)))
        editor_hide_patches(&inspection->editor, address - before, memory, size);
    enum code_likeness likeness = code_compare(arch, planned, memory, size, &trap_at);
    if (likeness == CODE_TRAPPED &&
        !map_get(&file->planted, site->plan.file_offset - before + trap_at, 0))
        return FOUND_OTHER_TRACER;
    return likeness == CODE_CHANGED ? FOUND_CHANGED : FOUND_NOTHING;
}

static bool maps_file(const struct inspection *inspection)
{
    const struct target_file *file = inspection->file->file;

    return maps_find_file(&inspection->process->maps, file->device, file->inode);
}

static enum finding look_at(const struct inspection *inspection, struct site *site)
{
    const struct target_file *file = inspection->file->file;
    uint64_t address = maps_address_of(&inspection->process->maps, file->device, file->inode,
                                       site->plan.file_offset);
    bool slid = site->scope && site == site->scope->entry &&
                site->plan.vaddr > site->scope->vaddr && site->scope->vaddr;

    if (!address)
        return maps_file(inspection) ? FOUND_MOVED : FOUND_NOTHING;
    enum finding own = compare(inspection, site, address, 0);
    enum finding prologue =
        slid ? compare(inspection, site, address, site->plan.vaddr - site->scope->vaddr)
             : FOUND_NOTHING;
    /* A patch would take the other tracer's hits away. */
    if (own == FOUND_OTHER_TRACER) {
        site->plan.patch.form = PATCH_NONE;
        site->has_other_tracer = true;
    }
    return own > prologue ? own : prologue;
}

static void inspect(const struct inspection *inspection, struct site *site)
{
    struct probe_set *probes = inspection->probes;
    struct probed_file *file = inspection->file;
    enum finding finding = look_at(inspection, site);

    if (finding == FOUND_NOTHING || (finding == FOUND_MOVED && file->warned_moved) ||
        (finding == FOUND_OTHER_TRACER && file->warned_other_tracer) ||
        (finding == FOUND_NO_PROBE && file->warned_missing))
        return;
    /* Nothing tells us when a library is unloaded, and other memory takes its place. */
    if (!target_read_maps(probes->target, inspection->process) ||
        look_at(inspection, site) != finding)
        return;
    if (finding == FOUND_OTHER_TRACER) {
        warn_other_tracer(probes, file);
    } else if (finding == FOUND_NO_PROBE) {
        verify_warn_missing(probes, file, inspection->process->pid);
    } else if (finding == FOUND_MOVED) {
        verify_warn_moved(probes, file, inspection->process->pid);
    } else {
        AUTO_FREE char *reason =
            mem_printf("its code in process %d differs from the file's; something has patched it",
                       inspection->process->pid);

        scopes_refuse_site(probes, site, DIAG_CODE_DIFFERS, reason);
    }
}

/* `count` sites from `first` on, or only those that are not `verified`. */
static void inspect_process(struct probe_set *probes, struct probed_file *file,
                            struct target_process *process, size_t first, size_t count, bool all)
{
    struct inspection inspection = {probes, file, process, .memory_fd = -1};

    if (process->exited_ns || process->debugged || !maps_file(&inspection))
        return;
    AUTO_CLOSE int fd = inspection.memory_fd = proc_open_memory(process->maps.tid);
    const struct known_area *known = areas_find(probes, process, file->file);
    if (known) {
        inspection.reads_patches = known->gate.links.count;
        if (inspection.reads_patches && area_others_hold_any(known->area))
            warn_other_tracer(probes, file);
        area_refresh(known->area);
        inspection.editor =
            (struct editor){known->area, &process->maps, fd, binary_fd(file->binary), NULL};
    }
    for (size_t i = 0; fd >= 0 && i < count; i++) {
        struct site *site = file->sites.items[(first + i) % file->sites.count];

        if (site->active && (all || !site->verified))
            inspect(&inspection, site);
    }
}

void verify_before_planting(struct probe_set *probes, struct probed_file *file)
{
    bool fresh_sites = false;

    for (size_t i = 0; file->changed && i < file->sites.count; i++)
        fresh_sites |= file->sites.items[i]->active && !file->sites.items[i]->verified;

    map_each (entry, target_processes(probes->target)) {
        const struct probed_process *probed = map_get(&probes->processes, entry->a, 0);
        bool fresh_process =
            probed && probed->remapped && !sites_has_links(probes, (pid_t)entry->a, file);

        if (fresh_sites || fresh_process)
            inspect_process(probes, file, entry->value, 0, file->sites.count, fresh_process);
    }
    for (size_t i = 0; file->changed && i < file->sites.count; i++) {
        struct site *site = file->sites.items[i];

        site->verified = site->active;
        if (site->active)
            map_put(&file->planted, site->plan.file_offset, 0, file);
    }
}

/* A patch would take the other tracer's hits away. */
static void note_joined(struct probe_set *probes, struct probed_file *file, uint32_t link_id)
{
    struct other_link link;

    if (!other_link_read(link_id, &link))
        return;
    for (size_t i = 0; i < link.count && (!link.pid || target_process(probes->target, link.pid));
         i++) {
        if (map_get(&file->planted, link.offsets[i], 0)) {
            map_put(&file->joined, link.offsets[i], 0, file);
            warn_other_tracer(probes, file);
        }
    }
    free(link.offsets);
}

void verify_other_links(struct probe_set *probes)
{
    struct listed_links links = {0};

    other_links_list(probes->options.programs, &probes->last_link_id, &links);
    vec_each (link, &links)
        map_each (entry, &probes->files)
            if (link->inode == ((struct probed_file *)entry->value)->file->inode)
                note_joined(probes, entry->value, link->id);
    vec_free(&links);
}

void verify_audit(struct probe_set *probes)
{
    const struct map *processes = target_processes(probes->target);
    uint64_t now_ns = probes_now_ns(probes);

    if (now_ns < probes->audited_ns + AUDIT_NS || !processes->count)
        return;
    struct map_entry *turn = map_next(processes, NULL);
    size_t round = probes->audits / processes->count;

    for (size_t i = probes->audits % processes->count; i; i--)
        turn = map_next(processes, turn);
    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        inspect_process(probes, file, turn->value, round * MOST_SITES_AUDITED,
                        min_u64(file->sites.count, MOST_SITES_AUDITED), true);
    }
    verify_other_links(probes);
    probes->audits++;
    probes->audited_ns = now_ns;
}
