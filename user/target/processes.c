/* The table of processes. BPF's map of targets is the truth, and follows forks and exits by itself;
 * this has the same processes, with their mappings. */
#include "target/target_private.h"

#include "base/clock.h"

#include <errno.h>

#define KEEP_EXITED_NS NS_PER_S

const struct map *target_processes(const struct target_set *target)
{
    return &target->processes;
}

size_t target_process_count(const struct target_set *target)
{
    return target->process_count;
}

struct target_process *target_process(const struct target_set *target, pid_t pid)
{
    return map_get(&target->processes, (uint64_t)pid, 0);
}

bool processes_is_live(const struct target_set *target, pid_t pid)
{
    const struct target_process *process = target_process(target, pid);

    return process && !process->exited_ns;
}

void processes_mark_exited(struct target_set *target, struct target_process *process)
{
    if (!process || process->exited_ns)
        return;
    target_report(target, (struct target_change){CHANGE_PROCESS_GONE, .pid = process->pid});
    process->exited_ns = target->now_ns;
    target->process_count--;
}

struct target_process *processes_track(struct target_set *target, pid_t pid)
{
    struct target_process *process = target_process(target, pid);

    if (process && !process->exited_ns)
        return process;
    if (!process) {
        process = mem_alloc(1, sizeof *process);
        pthread_mutex_lock(&target->lock);
        map_put(&target->processes, (uint64_t)pid, 0, process);
        pthread_mutex_unlock(&target->lock);
    }
    process->pid = pid;
    process->stale = true;
    process->debugged = process->strict = false;
    process->exited_ns = process->cpu_ns = 0;
    target->process_count++;
    return process;
}

int processes_enrol(struct target_set *target, pid_t pid, struct error *err)
{
    if (programs_add_target(target->options.programs, pid))
        return error_set(err, -E2BIG, "the target has more than %d processes; narrow it",
                         MAX_PROCESSES);
    struct target_process *process = processes_track(target, pid);

    process->cpu_ns = proc_cpu_ns(pid);
    hazards_check(process);
    return 0;
}

static int enrol_descendants(struct target_set *target, struct error *err)
{
    int result = 0;

    /* Until a round adds none: a child may fork before it is itself in the map. */
    for (size_t before = 0; !result && before != target->processes.count;) {
        struct pids all = {0};

        before = target->processes.count;
        proc_list(&all);
        vec_each (pid, &all)
            if (!result && *pid != getpid() && !target_process(target, *pid) &&
                !programs_has_target(target->options.programs, *pid) &&
                programs_has_target(target->options.programs, (pid_t)proc_status(*pid, "PPid")))
                result = processes_enrol(target, *pid, err);
        vec_free(&all);
    }
    return result;
}

static int enrol_pid(struct target_set *target, pid_t given, struct error *err)
{
    /* A thread's id stands for its process. */
    pid_t pid = (pid_t)proc_status(given, "Tgid");
    struct maps maps = {0};
    int result = maps_read(pid > 0 ? pid : given, &maps, err);

    maps_free(&maps);
    if (pid == getpid())
        return error_set(err, -EINVAL, "pid %d is scopetop itself; give the target's", given);
    return result ? result : processes_enrol(target, pid, err);
}

int processes_enrol_given(struct target_set *target, struct error *err)
{
    int result = 0;

    for (size_t i = 0; !result && i < target->options.pid_count; i++)
        result = enrol_pid(target, target->options.pids[i], err);
    return result || target->options.no_children ? result : enrol_descendants(target, err);
}

bool target_read_maps(struct target_set *target, struct target_process *process)
{
    struct maps maps = {0};
    struct error err;
    int result = maps_read(process->pid, &maps, &err);

    if (result && result != -ESRCH && process->stale)
        event_queue_warn(target->options.queue, DIAG_PROCESS_UNREADABLE, "%s", err.text);
    if (!result) {
        struct maps old = process->maps;

        vec_each (mapping, &maps.mappings)
            files_resolve(target, &maps, mapping);
        if (!old.tid && !target->armed)
            files_add_moved_program(target, &maps);
        pthread_mutex_lock(&target->lock);
        process->maps = maps;
        pthread_mutex_unlock(&target->lock);
        maps = old;
    }
    maps_free(&maps);
    return !result;
}

uint64_t target_cpu_ns(struct target_set *target)
{
    map_each (entry, &target->processes) {
        struct target_process *process = entry->value;
        uint64_t cpu_ns = process->exited_ns ? 0 : proc_cpu_ns(process->pid);

        if (cpu_ns > process->cpu_ns) {
            target->cpu_ns += cpu_ns - process->cpu_ns;
            process->cpu_ns = cpu_ns;
        }
    }
    return target->cpu_ns;
}

static void free_process(struct target_process *process)
{
    maps_free(&process->maps);
    free(process);
}

void processes_sweep(struct target_set *target)
{
    struct pids gone = {0};

    map_each (entry, &target->processes) {
        struct target_process *process = entry->value;

        if (process->exited_ns && process->exited_ns + KEEP_EXITED_NS < target->now_ns) {
            vec_push(&gone, process->pid);
        } else if (!process->exited_ns && !proc_is_alive(process->pid)) {
            /* It ended before it was in the map, or its notice was lost. */
            programs_remove_target(target->options.programs, process->pid);
            processes_mark_exited(target, process);
        }
    }
    vec_each (pid, &gone) {
        pthread_mutex_lock(&target->lock);
        struct target_process *process = map_remove(&target->processes, (uint64_t)*pid, 0);
        pthread_mutex_unlock(&target->lock);
        free_process(process);
    }
    vec_free(&gone);
}

void processes_free(struct target_set *target)
{
    map_each (entry, &target->processes)
        free_process(entry->value);
    map_free(&target->processes);
}
