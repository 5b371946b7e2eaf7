/* Keeps each file's links in line with its active sites.
 *
 * A uprobe_multi link cannot be changed, so it is replaced: the new one is planted under the next
 * generation, which BPF ignores until it is complete; then both fire, and BPF drops the repeats,
 * until the old one has closed. No hit is missed or counted twice. */
#include "session/control.h"

#include "linux/bpf/links.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define KERNEL_ENOTSUPP 524
#define MOST_SITES_CHECKED 32
#define PROCESS_NAME_BYTES 15

/* A file's active sites, in the order of planting. */
struct planting {
    struct traced_file *file;
    VEC(struct site *) sites;
    struct link_point *points;
    VEC(int) replaced; /* links to close once the new generation is live */
};

/* On one instruction, a callee's return fires first, then entries, then exits. */
static int firing_rank(const struct site *site)
{
    enum role role = site->plan.role;

    if (site->in_caller && role == ROLE_RETURNED)
        return 0;
    return role == ROLE_ENTER || role == ROLE_ARM || role == ROLE_PAIR_BEGIN ||
                   role == ROLE_ASYNC_BEGIN
               ? 1
               : 2;
}

static bool on_return(const struct site *site)
{
    return site->plan.flags & PLAN_RETURN_PROBE;
}

static int compare_planting(const void *left, const void *right)
{
    const struct site *a = *(struct site *const *)left, *b = *(struct site *const *)right;

    return COMPARE(on_return(b), on_return(a))
               ?: COMPARE(firing_rank(b), firing_rank(a))
                      ?: COMPARE(a->id, b->id);
}

static void prepare(struct control *control, struct planting *planting)
{
    struct map first_to_fire = {0}, semaphores = {0};

    planting->sites.count = 0;
    vec_each (site, &planting->file->sites)
        if ((*site)->active)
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
        control->decode_sites[site->id].cost =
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

static void refuse(struct control *control, struct site *site, int code)
{
    const char *reason = code == -EINVAL
                             ? "the kernel refused a probe; another tracer may hold its instruction"
                             : "the kernel cannot probe one of its instructions";

    site_set_active(site, false);
    if (site->scope && site->scope->detached)
        return;
    event_queue_skip(&control->queue,
                     site->scope ? site->scope->info->name : binary_path(site->file->binary),
                     reason);
    if (site->scope)
        scope_detach(control, site->scope);
}

/* One refused site fails a whole link, so halve until it stands alone. */
static void find_refused(struct control *control, struct planting *planting, pid_t pid,
                         size_t first, size_t count)
{
    int fd = link_multi(control->programs.multi_fd, binary_fd(planting->file->binary), pid,
                        planting->points + first, count);

    if (fd >= 0) {
        link_closer_add(control->closer, fd);
    } else if (is_refusal(fd) && count == 1) {
        refuse(control, planting->sites.items[first], fd);
    } else if (is_refusal(fd)) {
        find_refused(control, planting, pid, first, count / 2);
        find_refused(control, planting, pid, first + count / 2, count - count / 2);
    }
}

static void retire(struct control *control, struct planting *planting, struct link_set *set)
{
    vec_each (link, &set->links)
        vec_push(&planting->replaced, link->fd);
    control->perf_links -= set->perf ? set->links.count : 0;
    set->links.count = 0;
}

static int plant_multi(struct control *control, struct planting *planting, struct link_set *set,
                       pid_t pid)
{
    retire(control, planting, set);
    set->perf = false;
    for (size_t first = 0, count; first < planting->sites.count; first += count) {
        stamp(planting, planting->file->generation);
        for (count = 1; first + count < planting->sites.count; count++)
            if (planting->points[first + count].on_return != planting->points[first].on_return)
                break;
        int fd = link_multi(control->programs.multi_fd, binary_fd(planting->file->binary), pid,
                            planting->points + first, count);
        if (fd < 0) {
            /* These trials must stay silent, whenever they finish closing. */
            stamp(planting, (uint16_t)(planting->file->generation + INT16_MAX / 2));
            if (is_refusal(fd))
                find_refused(control, planting, pid, first, count);
            return fd;
        }
        vec_push(&set->links, (struct link){fd, NULL});
    }
    return 0;
}

/* Perf links are slow to close, and each has one site, so only the differences are made. */
static int plant_perf(struct control *control, struct planting *planting, struct link_set *set,
                      pid_t tid)
{
    struct map planted = {0};
    size_t kept = 0;
    int result = 0;

    if (!set->perf || set->perf_tid != tid)
        retire(control, planting, set);
    if (!set->links.count)
        set->generation = planting->file->generation;
    set->perf = true;
    set->perf_tid = tid;
    control->perf_links -= set->links.count;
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
    if (control->perf_links + planting->sites.count > (size_t)sysconf(_SC_OPEN_MAX))
        result = -EMFILE;
    stamp(planting, set->generation);
    for (size_t i = 0; i < planting->sites.count && (!result || is_refusal(result)); i++) {
        struct site *site = planting->sites.items[i];

        if (!site->active || map_get(&planted, site->id, 0))
            continue;
        int fd = link_perf(control->programs.perf_fd, binary_fd(planting->file->binary), tid,
                           &planting->points[i]);
        if (fd >= 0)
            vec_push(&set->links, (struct link){fd, site});
        else if (is_refusal(result = fd))
            refuse(control, site, fd);
    }
    control->perf_links += set->links.count;
    map_free(&planted);
    return result;
}

/* `tid` is a live thread of the process. A multi link plants nothing without a main thread. */
static int plant(struct control *control, struct planting *planting, struct link_set *set,
                 pid_t pid, pid_t tid)
{
    for (;;) {
        size_t before = planting->sites.count;
        int result = control->programs.multi_fd >= 0 && pid == tid
                         ? plant_multi(control, planting, set, pid)
                         : plant_perf(control, planting, set, tid);

        if (!is_refusal(result))
            return result == -ESRCH ? 0 : result;
        prepare(control, planting);
        if (planting->sites.count == before)
            return result;
    }
}

static bool took(const struct planting *planting, const struct process *process)
{
    const struct traced_file *file = planting->file;
    size_t step = planting->sites.count / MOST_SITES_CHECKED + 1, size;

    for (size_t i = 0; i < planting->sites.count; i += step) {
        const struct plan_site *site = &planting->sites.items[i]->plan;
        uint64_t address =
            maps_address_of(&process->maps, file->device, file->inode, site->file_offset);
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
static void check(struct control *control, const struct planting *planting, struct process *process)
{
    struct traced_file *file = planting->file;

    if (file->warned_missing || took(planting, process) || !process_read_maps(control, process) ||
        took(planting, process))
        return;
    file->warned_missing = true;
    event_queue_say(
        &control->queue, EVENT_WARNING,
        "the probes of %s did not take in process %d, so its calls are missing. That happens "
        "once an overlay file system has copied the file up; restart the process",
        binary_path(file->binary), process->pid);
}

static bool maps_file(const struct process *process, const struct traced_file *file)
{
    return !process->exited_ns && maps_find_file(&process->maps, file->device, file->inode);
}

static void warn_late(struct control *control, struct traced_file *file)
{
    if (!control->armed || file->warned_late)
        return;
    file->warned_late = true;
    event_queue_say(&control->queue, EVENT_WARNING,
                    "%s was picked up late, in a new child or as it was loaded: calls in the first "
                    "moments may be missing",
                    binary_path(file->binary));
}

static bool needs_links(const struct process *process, const struct traced_file *file)
{
    return !process->exited_ns && !map_get(&process->link_sets, file->index, 0) &&
           (file->expected || maps_file(process, file));
}

static int plant_in_process(struct control *control, struct planting *planting,
                            struct process *process)
{
    struct traced_file *file = planting->file;
    struct link_set *set = map_get(&process->link_sets, file->index, 0);

    /* Its main thread may have gone since they were read. */
    if (!process->stale && !process_read_maps(control, process))
        return 0;
    if (!process->maps.tid)
        return 0;
    if (!set) {
        set = mem_alloc(1, sizeof *set);
        map_put(&process->link_sets, file->index, 0, set);
    }
    int result = plant(control, planting, set, process->pid, process->maps.tid);
    if (set->perf)
        programs_set_anchor(&control->programs, process->pid, set->perf_tid);
    if (!result)
        check(control, planting, process);
    return result;
}

static int update_file(struct control *control, struct traced_file *file, struct error *err)
{
    struct planting planting = {.file = file};
    bool replace = file->changed, prepared = replace;
    int result = 0;

    if (replace) {
        file->generation++;
        prepare(control, &planting);
    }
    if (replace && file->everywhere)
        result = plant(control, &planting, &file->links, LINK_EVERY_PROCESS, LINK_EVERY_PROCESS);
    else if (replace)
        retire(control, &planting, &file->links);

    map_each (entry, &control->processes) {
        struct process *process = entry->value;

        if (result || (!replace && (!process->stale || file->everywhere)))
            continue;
        if (file->everywhere) {
            if (maps_file(process, file))
                check(control, &planting, process);
        } else if (needs_links(process, file) ||
                   (replace && map_get(&process->link_sets, file->index, 0))) {
            if (!prepared)
                prepare(control, &planting);
            prepared = true;
            if (!replace && planting.sites.count && maps_file(process, file))
                warn_late(control, file);
            result = plant_in_process(control, &planting, process);
        }
    }
    file->changed = false;
    control->programs.switches->generation[file->index] = file->generation;
    vec_each (fd, &planting.replaced)
        link_closer_add(control->closer, *fd);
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

/* A process's name is the start of its program's. */
static uint64_t hash_name(const char *name)
{
    return map_hash(MAP_HASH_START, name, strnlen(name, PROCESS_NAME_BYTES));
}

/* The files that processes outside the target map. Nearly every machine has a process whose maps
 * even root may not read. Its name then stands for its program; if that guess is wrong, its first
 * hit narrows the file. */
static void list_outside_files(struct control *control, struct map *files)
{
    struct pids all = {0};

    proc_list(&all);
    vec_each (pid, &all) {
        struct maps maps = {0};
        struct error ignored;

        if (programs_has_target(&control->programs, *pid))
            continue;
        int result = maps_read(*pid, &maps, &ignored);
        if (result && result != -ESRCH) {
            AUTO_FREE char *name = proc_name(*pid);

            map_put(files, hash_name(name), 0, files);
        }
        vec_each (mapping, &maps.mappings)
            map_put(files, mapping->device, mapping->inode, files);
        maps_free(&maps);
    }
    vec_free(&all);
}

static bool is_mapped_outside(const struct map *outside, const struct traced_file *file)
{
    return map_get(outside, file->device, file->inode) ||
           map_get(outside, hash_name(basename(binary_path(file->binary))), 0);
}

/* One of the machine's own libraries or everyday programs, which an outsider may start at any time.
 * A container's file of the same name is not. */
static bool is_common(const struct traced_file *file)
{
    static const char *const patterns[] = {"/usr/bin/*", "/bin/*", "/usr/lib*/*.so*",
                                           "/lib*/*.so*"};
    const char *path = binary_path(file->binary);
    struct stat ours;

    if (stat(path, &ours) || ours.st_ino != file->inode)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
        if (!fnmatch(patterns[i], path, 0))
            return true;
    return false;
}

int attach_all(struct control *control, struct error *err)
{
    struct map outside = {0};
    bool listed = false;
    size_t site_total = 0;
    int result = 0;

    map_each (entry, &control->files) {
        struct traced_file *file = entry->value;

        if (!file->index || (result && !control->armed))
            continue;
        /* A probe for all processes sees a child's first call, but would slow an outsider. */
        if (!file->placed && !control->options->no_children && !is_common(file)) {
            if (!listed)
                list_outside_files(control, &outside);
            listed = true;
            file->everywhere = !is_mapped_outside(&outside, file);
        }
        if (!file->placed && file->loaded_late)
            warn_late(control, file);
        file->placed = true;
        bool recount = file->changed;
        result = update_file(control, file, err) ?: result;
        if (recount) {
            file->active_sites = 0;
            vec_each (site, &file->sites)
                file->active_sites += (*site)->active;
        }
        site_total += file->active_sites;
    }
    control->site_total = site_total;
    map_each (entry, &control->processes)
        ((struct process *)entry->value)->stale = false;
    map_free(&outside);
    return result;
}

void attach_update(struct control *control)
{
    struct error err;

    if (attach_all(control, &err))
        event_queue_say(&control->queue, EVENT_WARNING, "%s; calls are missing", err.text);
}

void attach_narrow(struct traced_file *file)
{
    file->changed |= file->everywhere;
    file->everywhere = false;
}

void attach_release(struct control *control, struct link_set *set)
{
    vec_each (link, &set->links)
        link_closer_add(control->closer, link->fd);
    control->perf_links -= set->perf ? set->links.count : 0;
    vec_free(&set->links);
}

void attach_release_process(struct control *control, struct process *process)
{
    map_each (entry, &process->link_sets)
        attach_release(control, entry->value);
    map_free_values(&process->link_sets);
}
