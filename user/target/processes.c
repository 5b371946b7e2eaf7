/* Who is in the target. BPF's map of targets is the truth, and follows forks and exits by itself;
 * this keeps a table of the same processes with their mapped files. */
#include "session/control.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/statfs.h>

#define KEEP_EXITED_NS NS_PER_S
#define LIST_CGROUP_NS (100 * NS_PER_MS)
#define SWEEP_NS NS_PER_S

static struct process *find(const struct control *control, pid_t pid)
{
    return map_get(&control->processes, (uint64_t)pid, 0);
}

static void mark_exited(struct control *control, struct process *process)
{
    if (!process || process->exited_ns)
        return;
    attach_release_process(control, process);
    process->exited_ns = control_now_ns(control);
    control->process_total--;
}

static struct process *track(struct control *control, pid_t pid)
{
    struct process *process = find(control, pid);

    if (process && !process->exited_ns)
        return process;
    if (!process) {
        process = mem_alloc(1, sizeof *process);
        pthread_mutex_lock(&control->lock);
        map_put(&control->processes, (uint64_t)pid, 0, process);
        pthread_mutex_unlock(&control->lock);
    }
    process->pid = pid;
    process->stale = true;
    process->exited_ns = process->cpu_ns = 0;
    control->process_total++;
    return process;
}

/* For a process that BPF did not see being forked. */
static int enrol(struct control *control, pid_t pid, struct error *err)
{
    if (programs_add_target(&control->programs, pid))
        return error_set(err, -E2BIG, "the target has more than %d processes; narrow it",
                         MAX_PROCESSES);
    track(control, pid)->cpu_ns = proc_cpu_ns(pid);
    return 0;
}

static bool is_tracked(const struct control *control, pid_t pid)
{
    const struct process *process = find(control, pid);

    return process && !process->exited_ns;
}

static int enrol_descendants(struct control *control, struct error *err)
{
    int result = 0;

    /* Until a round adds none: a child may fork before it is itself in the map. */
    for (size_t before = 0; !result && before != control->processes.count;) {
        struct pids all = {0};

        before = control->processes.count;
        proc_list(&all);
        vec_each (pid, &all)
            if (!result && *pid != getpid() && !find(control, *pid) &&
                !programs_has_target(&control->programs, *pid) &&
                programs_has_target(&control->programs, (pid_t)proc_status(*pid, "PPid")))
                result = enrol(control, *pid, err);
        vec_free(&all);
    }
    return result;
}

static int enrol_pid(struct control *control, pid_t given, struct error *err)
{
    /* A thread's id stands for its process. */
    pid_t pid = (pid_t)proc_status(given, "Tgid");
    struct maps maps = {0};
    int result = maps_read(pid > 0 ? pid : given, &maps, err);

    maps_free(&maps);
    if (pid == getpid())
        return error_set(err, -EINVAL, "pid %d is scopetop itself; give the target's", given);
    return result ? result : enrol(control, pid, err);
}

/* ---- cgroups ---- */

static bool is_cgroup(const char *path)
{
    struct statfs status;

    return !statfs(path, &status) && status.f_type == CGROUP2_SUPER_MAGIC;
}

/* The path as given, or as /proc/PID/cgroup and systemd show it. */
static char *find_cgroup(const char *given)
{
    if (is_cgroup(given))
        return mem_strdup(given);

    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        if (strcmp(mount->mnt_type, "cgroup2") != 0)
            continue;
        char *path = mem_printf("%s/%s", mount->mnt_dir, given);
        if (is_cgroup(path))
            return path;
        free(path);
    }
    return NULL;
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static int follow_cgroup(struct control *control, struct error *err)
{
    struct pids members = {0};
    int result = 0;

    control->listed_ns = control_now_ns(control);
    proc_list_cgroup(control->cgroup, &members);
    vec_sort(&members, compare_pids);
    map_each (entry, &control->processes) {
        struct process *process = entry->value;

        if (process->exited_ns ||
            (members.count &&
             bsearch(&process->pid, members.items, members.count, sizeof(pid_t), compare_pids)))
            continue;
        programs_remove_target(&control->programs, process->pid);
        mark_exited(control, process);
    }
    vec_each (pid, &members) {
        if (result || *pid == getpid() || is_tracked(control, *pid) || !proc_is_alive(*pid))
            continue;
        if (control->armed && !programs_has_target(&control->programs, *pid))
            event_queue_say(
                &control->queue, EVENT_WARNING,
                "a process that joined the cgroup was picked up late: calls in its first "
                "moments may be missing");
        result = enrol(control, *pid, err);
    }
    vec_free(&members);
    return result;
}

static void recheck_cgroup(struct control *control)
{
    struct error err;

    if (control->cgroup && follow_cgroup(control, &err))
        event_queue_say(&control->queue, EVENT_WARNING, "%s", err.text);
}

int processes_start(struct control *control, pid_t command_pid, struct error *err)
{
    const struct session_options *options = control->options;
    int result = 0;

    if (options->cgroup) {
        control->cgroup = find_cgroup(options->cgroup);
        if (!control->cgroup)
            return error_set(err, -ENOENT,
                             "'%s' is not a cgroup v2 directory; the line 0:: of /proc/PID/cgroup "
                             "gives a process's",
                             options->cgroup);
        return follow_cgroup(control, err);
    }
    if (command_pid)
        result = enrol(control, command_pid, err);
    for (size_t i = 0; !result && i < options->pid_count; i++)
        result = enrol_pid(control, options->pids[i], err);
    return result || options->no_children ? result : enrol_descendants(control, err);
}

/* ---- Keeping up ---- */

bool process_read_maps(struct control *control, struct process *process)
{
    struct maps maps = {0};
    struct error err;
    int result = maps_read(process->pid, &maps, &err);

    if (result && result != -ESRCH && process->stale)
        event_queue_say(&control->queue, EVENT_WARNING, "%s", err.text);
    if (!result) {
        struct maps old = process->maps;

        pthread_mutex_lock(&control->lock);
        process->maps = maps;
        pthread_mutex_unlock(&control->lock);
        maps = old;
    }
    maps_free(&maps);
    return !result;
}

int processes_scan(struct control *control, struct error *err)
{
    int result = 0;

    map_each (entry, &control->processes) {
        struct process *process = entry->value;

        if (!process->stale || process->exited_ns || !process_read_maps(control, process))
            continue;
        vec_each (mapping, &process->maps.mappings)
            if (!file_find(control, mapping) && (!result || control->armed))
                result = file_add_mapped(control, process, mapping, err) ?: result;
    }
    return result;
}

/* Its links died with a thread. The notice comes before that thread has let go of its memory. */
static void reanchor(struct control *control, struct process *process)
{
    if (!process || process->exited_ns || !process->link_sets.count)
        return;
    usleep(2000);
    attach_release_process(control, process);
    process->stale = true;
    event_queue_say(
        &control->queue, EVENT_WARNING,
        "a process's probes had to be attached again after its main thread went: calls in "
        "between are missing");
}

static void on_outsider(struct control *control, const struct notice *notice)
{
    recheck_cgroup(control);
    map_each (entry, &control->files) {
        struct traced_file *file = entry->value;

        if (file->index == notice->file && !find(control, (pid_t)notice->pid))
            attach_narrow(file);
    }
    if (find(control, (pid_t)notice->pid))
        control->programs.switches->outsider_seen[notice->file] = false;
}

static void on_notice(void *context, const void *record, size_t size)
{
    const struct notice *notice = record;
    struct control *control = context;
    pid_t pid = (pid_t)notice->pid;

    (void)size;
    if (notice->type == NOTICE_FORK && control->options->no_children)
        control->refresh_links = true;
    else if (notice->type == NOTICE_FORK)
        track(control, pid);
    else if (notice->type == NOTICE_EXIT)
        mark_exited(control, find(control, pid));
    else if (notice->type == NOTICE_UNANCHORED)
        reanchor(control, find(control, pid));
    else if (notice->type == NOTICE_OUTSIDER)
        on_outsider(control, notice);
}

static void on_mapping(struct control *control, const struct new_mapping *seen)
{
    struct traced_file *file = map_get(&control->files, seen->device, seen->inode);

    if (seen->pid == getpid())
        return;
    if (!is_tracked(control, seen->pid) &&
        ((file && file->everywhere) ||
         control_now_ns(control) - control->listed_ns > 5 * NS_PER_MS))
        recheck_cgroup(control);

    struct process *process = find(control, seen->pid);
    if (process)
        process->stale = true;
    else if (file)
        attach_narrow(file);
}

void processes_listen(struct control *control)
{
    /* In this order, a child's fork is known by the time that its mappings are judged. */
    mmap_events_read(&control->watch);
    ring_read(&control->notices, ring_end(&control->notices), SIZE_MAX, on_notice, control);
    vec_each (seen, &control->watch.seen)
        on_mapping(control, seen);
    control->watch.seen.count = 0;

    if (control->watch.overflowed)
        map_each (entry, &control->processes)
            ((struct process *)entry->value)->stale = true;
    control->watch.overflowed = false;

    if (control->notices_lost != control->programs.switches->notices_lost) {
        struct pids pids = {0};

        control->notices_lost = control->programs.switches->notices_lost;
        programs_list_targets(&control->programs, &pids);
        vec_each (pid, &pids)
            track(control, *pid);
        vec_free(&pids);
    }
}

static void free_process(struct control *control, struct process *process)
{
    attach_release_process(control, process);
    maps_free(&process->maps);
    free(process);
}

static void sweep(struct control *control, uint64_t now_ns)
{
    struct pids gone = {0};

    map_each (entry, &control->processes) {
        struct process *process = entry->value;

        if (process->exited_ns && process->exited_ns + KEEP_EXITED_NS < now_ns) {
            vec_push(&gone, process->pid);
        } else if (!process->exited_ns && !proc_is_alive(process->pid)) {
            /* It ended before it was in the map, or its notice was lost. */
            programs_remove_target(&control->programs, process->pid);
            mark_exited(control, process);
        }
    }
    vec_each (pid, &gone) {
        pthread_mutex_lock(&control->lock);
        struct process *process = map_remove(&control->processes, (uint64_t)*pid, 0);
        pthread_mutex_unlock(&control->lock);
        free_process(control, process);
    }
    vec_free(&gone);
    files_sweep(control);

    /* A child that we do not follow has inherited our breakpoints. When a link closes, the kernel
     * takes them out of every process that no link asks for. */
    if (control->refresh_links)
        map_each (entry, &control->files)
            ((struct traced_file *)entry->value)->changed = true;
    control->refresh_links = false;
}

void processes_tick(struct control *control, uint64_t now_ns)
{
    if (now_ns > control->listed_ns + LIST_CGROUP_NS)
        recheck_cgroup(control);
    if (now_ns > control->swept_ns + SWEEP_NS) {
        control->swept_ns = now_ns;
        sweep(control, now_ns);
    }
    if (!control->process_total && !control->cgroup && !control->target_ended) {
        control->ended_ns = control_now_ns(control);
        control->target_ended = true;
    }
}

uint64_t processes_cpu_ns(struct control *control)
{
    uint64_t sum_ns = 0;

    map_each (entry, &control->processes) {
        struct process *process = entry->value;
        uint64_t cpu_ns = process->exited_ns ? 0 : proc_cpu_ns(process->pid);

        if (cpu_ns > process->cpu_ns) {
            sum_ns += cpu_ns - process->cpu_ns;
            process->cpu_ns = cpu_ns;
        }
    }
    return sum_ns;
}

struct traced_file *process_locate(const struct control *control, pid_t pid, uint64_t address,
                                   uint64_t *vaddr)
{
    const struct process *process = find(control, pid);
    const struct mapping *mapping = process ? maps_find_address(&process->maps, address) : NULL;
    struct traced_file *file = mapping ? file_find(control, mapping) : NULL;

    return file && file->binary &&
                   binary_vaddr_of(file->binary, address - mapping->start + mapping->file_offset,
                                   vaddr)
               ? file
               : NULL;
}

void processes_free(struct control *control)
{
    map_each (entry, &control->processes)
        free_process(control, entry->value);
    map_free(&control->processes);
}
