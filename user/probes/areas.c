/* The areas that the target maps: making them, opening their gates, and undoing their patches. */
#include "probes/probes_private.h"

#include "base/clock.h"
#include "linux/bpf/links.h"
#include "patch/install.h"
#include "patch/leftovers.h"

#include <errno.h>
#include <sys/stat.h>

#define TIDY_NS NS_PER_S
#define MOST_SWEEPS 8

static struct known_area *remember(struct probe_set *probes, struct area *area)
{
    struct known_area *known = mem_copy(&(struct known_area){.area = area}, sizeof *known);
    struct stat status = {0};

    fstat(area_fd(area), &status);
    map_put(&probes->patching.areas, status.st_ino, 0, known);
    return known;
}

static struct known_area *known_at(const struct probe_set *probes, const struct mapping *mapping)
{
    return leftovers_is_area(mapping) ? map_get(&probes->patching.areas, mapping->inode, 0) : NULL;
}

static void sweep_area(pid_t pid, const struct maps *maps, struct area *area, struct sweep *sweep)
{
    if (!area_lock(area)) {
        sweep->stuck++;
        return;
    }
    leftovers_sweep_area(pid, maps, area, sweep);
    area_unlock(area);
}

void areas_learn(struct probe_set *probes, const struct target_process *process)
{
    vec_each (mapping, &process->maps.mappings) {
        struct area *area = leftovers_is_area(mapping) && !known_at(probes, mapping)
                                ? leftovers_open(&process->maps, mapping)
                                : NULL;
        if (area)
            remember(probes, area);
    }
}

void areas_survey(struct probe_set *probes, const struct target_process *process)
{
    struct sweep sweep = {0};
    bool any = false;

    areas_learn(probes, process);
    vec_each (mapping, &process->maps.mappings) {
        struct known_area *known = known_at(probes, mapping);

        /* Once it is in use, a process that comes with it is a child with patches of ours. */
        if (known && !known->gate.links.count) {
            sweep_area(process->pid, &process->maps, known->area, &sweep);
            any = true;
        }
    }
    if (any)
        leftovers_erase_stubs(process->pid, &process->maps);
    if (sweep.restored && !probes->patching.warned_leftovers) {
        probes->patching.warned_leftovers = true;
        event_queue_warn(probes->options.queue, DIAG_PATCHES_LEFT_OVER,
                         "process %d had idle patches from a scopetop that was killed; they have "
                         "been removed",
                         process->pid);
    }
}

static bool is_for(const struct known_area *known, const struct target_file *file)
{
    const struct area_header *header = area_header(known->area);

    return !file || (header->device == file->device && header->inode == file->inode);
}

struct known_area *areas_find(const struct probe_set *probes, const struct target_process *process,
                              const struct target_file *file)
{
    vec_each (mapping, &process->maps.mappings) {
        struct known_area *known = known_at(probes, mapping);

        if (known && is_for(known, file))
            return known;
    }
    return NULL;
}

int areas_install(struct probe_set *probes, struct target_process *process,
                  const struct target_file *file, const char **reason)
{
    const struct known_area *other = areas_find(probes, process, NULL);
    struct install_request request = {
        .pid = process->pid,
        .file = {file->device, file->inode, fitness_facts(probes, file)},
        .area_count = install_count_areas(&process->maps),
        .pool = other ? area_header(other->area)->pool : 0};
    VEC(struct install_file) hosts = {0};
    struct area *area = NULL;

    vec_push(&hosts, request.file);
    vec_each (mapping, &process->maps.mappings) {
        const struct target_file *host = target_file_of(probes->target, mapping);

        if (host && host->binary)
            vec_push(&hosts,
                     (struct install_file){host->device, host->inode, fitness_facts(probes, host)});
    }
    request.hosts = hosts.items;
    request.host_count = hosts.count;

    int result = install_area(&request, &area, reason);
    vec_free(&hosts);
    if (result)
        return result == -EPERM && threads_are_traced(process->pid, 0) ? -EAGAIN : result;
    remember(probes, area);
    target_read_maps(probes->target, process);
    return 0;
}

/* For every process: only the target and its children map an area. */
bool areas_open_gate(struct probe_set *probes, struct known_area *known)
{
    struct programs *programs = probes->options.programs;
    const struct area_header *header = area_header(known->area);
    struct patching *patching = &probes->patching;

    if (known->gate.links.count)
        return true;
    if (!patching->trap_cookie) {
        patching->trap_cookie = sites_add_loose(probes, PROBE_MARKER);
        patching->flush_cookie = sites_add_loose(probes, PROBE_FLUSH);
    }
    /* The gate opens last. */
    const struct link_point points[] = {{header->event, 0, patching->trap_cookie, false},
                                        {header->flush, AREA_GATE, patching->flush_cookie, false}};
    for (size_t i = 0; i < 2 && points[i].cookie; i++) {
        int fd = programs->multi_fd >= 0
                     ? link_multi(programs->multi_fd, area_fd(known->area), LINK_EVERY_PROCESS,
                                  &points[i], 1)
                     : link_perf(programs_perf_fd(programs), area_fd(known->area),
                                 LINK_EVERY_PROCESS, &points[i]);
        if (fd >= 0)
            vec_push(&known->gate.links, (struct link){fd, NULL});
    }
    if (known->gate.links.count == 2) {
        patching->in_use = true;
        return true;
    }
    vec_each (link, &known->gate.links)
        link_closer_add(probes->closer, link->fd);
    known->gate.links.count = 0;
    return false;
}

static bool is_traced(const struct probe_set *probes, pid_t pid)
{
    return programs_has_target(probes->options.programs, pid);
}

/* A child may have left the target, or never have been in it, so all processes are looked at. */
static struct sweep sweep_processes(struct probe_set *probes, bool only_outsiders,
                                    const struct target_file *only_file)
{
    struct sweep sweep = {0};
    struct pids all = {0};

    proc_list(&all);
    vec_each (pid, &all) {
        AUTO(maps_free) struct maps maps = {0};
        struct error ignored;

        if ((only_outsiders && is_traced(probes, *pid)) || maps_read(*pid, &maps, &ignored))
            continue;
        vec_each (mapping, &maps.mappings) {
            struct known_area *known = known_at(probes, mapping);

            if (known && known->gate.links.count && is_for(known, only_file))
                sweep_area(*pid, &maps, known->area, &sweep);
        }
    }
    vec_free(&all);
    return sweep;
}

void areas_restore_process(struct probe_set *probes, const struct target_process *process)
{
    vec_each (mapping, &process->maps.mappings)
        if (known_at(probes, mapping))
            sweep_area(process->pid, &process->maps, known_at(probes, mapping)->area,
                       &(struct sweep){0});
}

void areas_restore_copy(struct probe_set *probes, const struct probed_file *file,
                        const struct maps *maps, uint64_t base)
{
    struct mapping whole = {base, base + (uint64_t)binary_status(file->binary)->st_size,
                            .device = file->file->device, .inode = file->file->inode};
    const struct maps as_before = {.mappings = {&whole, 1, 1}, .tid = maps->tid};

    vec_each (mapping, &maps->mappings) {
        struct known_area *known = known_at(probes, mapping);
        AUTO(editor_close) struct editor editor = {.memory = -1};
        size_t count = 0;

        if (!known || !is_for(known, file->file) || !area_lock(known->area))
            continue;
        const struct area_entry *entries = area_entries(known->area, &count);
        if (!editor_open(&editor, known->area, &as_before, binary_fd(file->binary)))
            count = 0;
        for (size_t i = 0; i < count; i++) {
            const struct mapping *now = maps_find_address(maps, entries[i].address);
            uint32_t entry;

            if ((!now || now->inode != whole.inode) &&
                editor_inspect(&editor, entries[i].address, 1, &entry) == INSTRUCTION_PATCHED)
                editor_withdraw(&editor, entry);
        }
        area_unlock(known->area);
    }
}

void areas_relieve_outsiders(struct probe_set *probes)
{
    if (probes->patching.in_use)
        sweep_processes(probes, true, NULL);
}

static void drop(struct probe_set *probes, uint64_t inode)
{
    AUTO_FREE struct known_area *known = map_remove(&probes->patching.areas, inode, 0);

    vec_each (link, &known->gate.links)
        link_closer_add(probes->closer, link->fd);
    vec_free(&known->gate.links);
    area_free(known->area);
}

void areas_tidy(struct probe_set *probes)
{
    struct patching *patching = &probes->patching;
    uint64_t now_ns = probes_now_ns(probes);
    VEC(uint64_t) unused = {0};

    if (!patching->areas.count || now_ns < patching->tidied_ns + TIDY_NS)
        return;
    patching->tidied_ns = now_ns;
    map_each (entry, target_processes(probes->target)) {
        const struct target_process *process = entry->value;

        vec_each (mapping, &process->maps.mappings)
            if (!process->exited_ns && known_at(probes, mapping))
                known_at(probes, mapping)->idle_rounds = 0;
    }
    map_each (entry, &patching->areas)
        if (++((struct known_area *)entry->value)->idle_rounds > 2)
            vec_push(&unused, entry->a);
    if (unused.count)
        areas_relieve_outsiders(probes);
    vec_each (inode, &unused)
        drop(probes, *inode);
    vec_free(&unused);
}

void areas_restore(struct probe_set *probes, const struct target_file *file)
{
    struct sweep sweep = {.restored = probes->patching.in_use && probes->patching.areas.count};

    /* Until a round finds nothing: a process may fork before its turn comes. */
    for (int round = 0; round < MOST_SWEEPS && (sweep.restored || sweep.stuck); round++) {
        /* Our own breakpoints may be in the way. */
        if (sweep.stuck)
            link_closer_wait(probes->closer);
        sweep = sweep_processes(probes, false, file);
    }
    if (sweep.stuck)
        event_queue_warn(probes->options.queue, DIAG_PATCHES_REMAIN,
                         "%zu patches could not be removed, as a breakpoint is in the way; they "
                         "are idle. Run 'scopetop unpatch' once the debugger has gone",
                         sweep.stuck);
}

void areas_release(struct probe_set *probes)
{
    areas_restore(probes, NULL);
    for (struct map_entry *entry; (entry = map_next(&probes->patching.areas, NULL));)
        drop(probes, entry->a);
}
