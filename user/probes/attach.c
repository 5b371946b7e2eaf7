/* Keeps each file's links in line with its active sites.
 *
 * A uprobe_multi link cannot be changed, so it is replaced: the new one is planted under the next
 * generation, which BPF ignores until it is complete; then both fire, and BPF drops the repeats,
 * until the old one has closed. No hit is missed or counted twice. */
#include "probes/probes_private.h"

#include "linux/bpf/links.h"

#include <errno.h>
#include <string.h>

#define KERNEL_ENOTSUPP 524
#define MOST_SITES_CHECKED 32

/* A file's active sites, in the order of planting. */
struct planting {
    struct probed_file *file;
    pid_t pid; /* whom they are for, or LINK_EVERY_PROCESS */
    VEC(struct site *) sites;
    struct link_point *points;
    VEC(int) replaced; /* links to close once the new generation is live */
};

static bool on_return(const struct site *site)
{
    return site->plan.flags & PLAN_RETURN_PROBE;
}

static int compare_planting(const void *left, const void *right)
{
    const struct site *a = *(struct site *const *)left, *b = *(struct site *const *)right;

    return COMPARE(on_return(b), on_return(a))
               ?: COMPARE(sites_firing_rank(b), sites_firing_rank(a))
                      ?: COMPARE(a->id, b->id);
}

static void prepare(struct probe_set *probes, struct planting *planting)
{
    struct map first_to_fire = {0}, semaphores = {0};

    planting->sites.count = 0;
    vec_each (site, &planting->file->sites)
        if ((*site)->active && patches_exclude(probes, *site, planting->pid))
            planting->file->bare = true;
        else if ((*site)->active)
            vec_push(&planting->sites, *site);
    vec_sort(&planting->sites, compare_planting);
    vec_each (site, &planting->sites) {
        map_put(&first_to_fire, (*site)->plan.file_offset, on_return(*site), *site);
        if ((*site)->plan.semaphore_offset)
            map_put(&semaphores, (*site)->plan.file_offset, 0, *site);
    }
    planting->points =
        mem_resize(planting->points, planting->sites.count, sizeof *planting->points);
    for (size_t i = 0; i < planting->sites.count; i++) {
        const struct site *site = planting->sites.items[i];
        uint64_t offset = site->plan.file_offset;
        /* The kernel wants all probes of one instruction to name the same semaphore. */
        const struct site *guarded = map_get(&semaphores, offset, 0);

        planting->points[i] = (struct link_point){
            offset, guarded ? guarded->plan.semaphore_offset : 0, 0, on_return(site)};
        probes->decode_sites[site->id].cost =
            map_get(&first_to_fire, offset, on_return(site)) == site ? site->plan.cost
                                                                     : COST_SHARED;
    }
    map_free(&first_to_fire);
    map_free(&semaphores);
}

static void stamp(struct planting *planting, uint16_t generation)
{
    for (size_t i = 0; i < planting->sites.count; i++) {
        const struct site *site = planting->sites.items[i];

        planting->points[i].cookie =
            COOKIE(site->id, site->spec_index, planting->file->index, generation);
    }
}

static bool is_refusal(int code)
{
    return code == -KERNEL_ENOTSUPP || code == -EOPNOTSUPP || code == -EINVAL || code == -ENOEXEC ||
           code == -EILSEQ;
}

static void refuse(struct probe_set *probes, struct site *site, int code)
{
    scopes_refuse_site(probes, site, DIAG_KERNEL_REFUSED,
                       code == -EINVAL
                           ? "the kernel refused a probe; another tracer may hold its instruction"
                           : "the kernel cannot probe one of its instructions");
}

/* One refused site fails a whole link, so halve until it stands alone. */
static void find_refused(struct probe_set *probes, struct planting *planting, pid_t pid,
                         size_t first, size_t count)
{
    int fd = link_multi(probes->options.programs->multi_fd, binary_fd(planting->file->binary), pid,
                        planting->points + first, count);

    if (fd >= 0) {
        link_closer_add(probes->closer, fd);
    } else if (is_refusal(fd) && count == 1) {
        refuse(probes, planting->sites.items[first], fd);
    } else if (is_refusal(fd)) {
        find_refused(probes, planting, pid, first, count / 2);
        find_refused(probes, planting, pid, first + count / 2, count - count / 2);
    }
}

static void retire(struct probe_set *probes, struct planting *planting, struct link_set *set)
{
    vec_each (link, &set->links)
        vec_push(&planting->replaced, link->fd);
    probes->perf_links -= set->perf ? set->links.count : 0;
    set->links.count = 0;
}

static int plant_multi(struct probe_set *probes, struct planting *planting, struct link_set *set,
                       pid_t pid)
{
    retire(probes, planting, set);
    set->perf = false;
    for (size_t first = 0, count; first < planting->sites.count; first += count) {
        stamp(planting, planting->file->generation);
        for (count = 1; first + count < planting->sites.count; count++)
            if (planting->points[first + count].on_return != planting->points[first].on_return)
                break;
        int fd = link_multi(probes->options.programs->multi_fd, binary_fd(planting->file->binary),
                            pid, planting->points + first, count);
        if (fd < 0) {
            /* These links must stay silent, whenever they finish closing. */
            stamp(planting, (uint16_t)(planting->file->generation + INT16_MAX / 2));
            if (is_refusal(fd))
                find_refused(probes, planting, pid, first, count);
            return fd;
        }
        vec_push(&set->links, (struct link){fd, NULL});
    }
    return 0;
}

/* Perf links are slow to close, and each has one site, so only the differences are made. */
static int plant_perf(struct probe_set *probes, struct planting *planting, struct link_set *set,
                      pid_t tid)
{
    struct map planted = {0};
    size_t kept = 0;
    int result = 0, program_fd = programs_perf_fd(probes->options.programs);

    if (program_fd < 0)
        return program_fd;
    if (!set->perf || set->perf_tid != tid)
        retire(probes, planting, set);
    if (!set->links.count)
        set->generation = planting->file->generation;
    set->perf = true;
    set->perf_tid = tid;
    probes->perf_links -= set->links.count;
    vec_each (link, &set->links) {
        if (link->site->active) {
            map_put(&planted, link->site->id, 0, set);
            set->links.items[kept++] = *link;
        } else {
            vec_push(&planting->replaced, link->fd);
        }
    }
    set->links.count = kept;

    /* Refused now, since planting up to the limit and undoing that would take minutes. */
    if (probes->perf_links + planting->sites.count > (size_t)sysconf(_SC_OPEN_MAX))
        result = -EMFILE;
    stamp(planting, set->generation);
    for (size_t i = 0; i < planting->sites.count && (!result || is_refusal(result)); i++) {
        struct site *site = planting->sites.items[i];

        if (!site->active || map_get(&planted, site->id, 0))
            continue;
        int fd =
            link_perf(program_fd, binary_fd(planting->file->binary), tid, &planting->points[i]);
        if (fd >= 0)
            vec_push(&set->links, (struct link){fd, site});
        else if (is_refusal(result = fd))
            refuse(probes, site, fd);
    }
    probes->perf_links += set->links.count;
    map_free(&planted);
    return result;
}

/* `tid` is a live thread of the process. A multi link plants nothing without a main thread. */
static int plant(struct probe_set *probes, struct planting *planting, struct link_set *set,
                 pid_t pid, pid_t tid)
{
    for (;;) {
        size_t before = planting->sites.count;
        int result = probes->options.programs->multi_fd >= 0 && pid == tid
                         ? plant_multi(probes, planting, set, pid)
                         : plant_perf(probes, planting, set, tid);

        if (!is_refusal(result))
            return result == -ESRCH ? 0 : result;
        prepare(probes, planting);
        if (planting->sites.count == before)
            return result;
    }
}

static bool took(const struct planting *planting, const struct target_process *process)
{
    const struct probed_file *file = planting->file;
    size_t step = planting->sites.count / MOST_SITES_CHECKED + 1, size;

    for (size_t i = 0; i < planting->sites.count; i += step) {
        const struct site_plan *site = &planting->sites.items[i]->plan;
        uint64_t address = maps_address_of(&process->maps, file->file->device, file->file->inode,
                                           site->file_offset);
        const uint8_t *original = binary_bytes(file->binary, site->vaddr, &size);
        uint8_t now[4];

        if (address && original && size >= sizeof now &&
            proc_peek(process->maps.tid, address, now, sizeof now) &&
            !memcmp(now, original, sizeof now))
            return false;
    }
    return true;
}

/* A link can succeed and plant nothing, so look at the process's code. */
static void check(struct probe_set *probes, const struct planting *planting,
                  struct target_process *process)
{
    struct probed_file *file = planting->file;

    if (file->warned_missing || took(planting, process) ||
        !target_read_maps(probes->target, process) || took(planting, process))
        return;
    verify_warn_missing(probes, file, process->pid);
}

static int plant_in_process(struct probe_set *probes, struct planting *planting,
                            struct target_process *process)
{
    struct probed_file *file = planting->file;
    struct probed_process *probed = sites_process(probes, process->pid);
    struct link_set *set = map_get(&probed->link_sets, file->index, 0);

    /* Its main thread may have gone since they were read. */
    if (!probed->remapped && !target_read_maps(probes->target, process))
        return 0;
    if (!process->maps.tid)
        return 0;
    if (!set) {
        set = mem_alloc(1, sizeof *set);
        map_put(&probed->link_sets, file->index, 0, set);
    }
    int result = plant(probes, planting, set, process->pid, process->maps.tid);
    if (set->perf)
        programs_set_anchor(probes->options.programs, process->pid, set->perf_tid);
    if (!result)
        check(probes, planting, process);
    return result;
}

static int update_file(struct probe_set *probes, struct probed_file *file, struct error *err)
{
    struct planting planting = {.file = file};
    bool replace = file->changed, prepared = false;
    int result = 0;

    file->generation += replace;
    if (replace && file->file->exclusive) {
        prepare(probes, &planting);
        result = plant(probes, &planting, &file->links, LINK_EVERY_PROCESS, LINK_EVERY_PROCESS);
    } else if (replace) {
        semaphores_correct_outsiders(probes, file);
        retire(probes, &planting, &file->links);
    }

    map_each (entry, target_processes(probes->target)) {
        struct target_process *process = entry->value;

        if (result || process->exited_ns)
            continue;
        const struct probed_process *probed = sites_process(probes, process->pid);
        if (probed->withheld || (!replace && (!probed->remapped || file->file->exclusive)))
            continue;
        if (file->file->exclusive) {
            if (sites_is_mapped(process, file))
                check(probes, &planting, process);
        } else if (map_get(&probed->link_sets, file->index, 0)
                       ? replace
                       : file->file->expected || sites_is_mapped(process, file)) {
            planting.pid = process->pid;
            if (!prepared || file->instructions.count)
                prepare(probes, &planting);
            prepared = true;
            if (!replace && planting.sites.count && sites_is_mapped(process, file))
                sites_warn_late(probes, file);
            result = plant_in_process(probes, &planting, process);
        }
    }
    file->changed = false;
    probes->options.programs->switches->generation[file->index] = file->generation;
    vec_each (fd, &planting.replaced)
        link_closer_add(probes->closer, *fd);
    vec_free(&planting.replaced);
    vec_free(&planting.sites);
    free(planting.points);

    if (result == -EMFILE)
        return error_set(err, result,
                         "out of descriptors for the probes of %s, as this kernel takes one for "
                         "each; raise ulimit -n, or select less",
                         binary_path(file->binary));
    if (result)
        return error_set(err, result, "cannot attach probes to %s: %s; %s",
                         binary_path(file->binary), strerror(-result),
                         result == -EACCES || result == -EPERM ? "run as root, or add CAP_SYS_ADMIN"
                                                               : "see scopetop doctor");
    return 0;
}

void attach_share_files_of(struct probe_set *probes, const struct target_process *process)
{
    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        if (file->file->exclusive && sites_is_mapped(process, file)) {
            file->file->exclusive = false;
            file->changed = true;
        }
    }
}

/* Decides, for the files that have just got their first sites, whom their links are for. */
static void place_files(struct probe_set *probes)
{
    VEC(struct target_file *) fresh = {0};

    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        if (file->placed)
            continue;
        file->placed = true;
        programs_guard_file(probes->options.programs, file->file->identity, file->index);
        if (target_lease_file(file->file) && !probes->options.no_children)
            vec_push(&fresh, file->file);
    }
    target_claim_files(probes->target, fresh.items, fresh.count);
    map_each (entry, &probes->processes)
        if (fresh.count && ((const struct probed_process *)entry->value)->withheld)
            attach_share_files_of(probes, target_process(probes->target, (pid_t)entry->a));
    vec_free(&fresh);
}

int probes_plant(struct probe_set *probes, struct error *err)
{
    int result = 0;

    place_files(probes);
    map_each (entry, &probes->files) {
        verify_before_planting(probes, entry->value);
        patches_before_links(probes, entry->value);
    }
    map_each (entry, &probes->files) {
        if (result || !(result = update_file(probes, entry->value, err)) || !probes->armed)
            continue;
        event_queue_warn(probes->options.queue, DIAG_ATTACH_FAILED, "%s; calls are missing",
                         err->text);
        result = 0;
    }
    semaphores_correct(probes);
    map_each (entry, &probes->files)
        patches_after_links(probes, entry->value);
    map_each (entry, &probes->processes)
        ((struct probed_process *)entry->value)->remapped = false;
    sites_announce_gaps(probes);
    scopes_announce_slices(probes);
    return result;
}

void attach_release(struct probe_set *probes, struct link_set *set)
{
    vec_each (link, &set->links)
        link_closer_add(probes->closer, link->fd);
    probes->perf_links -= set->perf ? set->links.count : 0;
    vec_free(&set->links);
}

bool attach_release_process(struct probe_set *probes, pid_t pid)
{
    struct probed_process *process = map_remove(&probes->processes, (uint64_t)pid, 0);
    bool had_links = process && process->link_sets.count;

    if (!process)
        return false;
    map_each (entry, &process->link_sets)
        attach_release(probes, entry->value);
    map_free_values(&process->link_sets);
    for (struct map_entry *entry; (entry = map_next(&process->patches, NULL));)
        patches_forget(process, (uint32_t)entry->a);
    map_free(&process->patches);
    free(process);
    return had_links;
}
