/* The processes that probes would harm. BPF gives notice of one; it is then polled until that is
 * over. */
#include "target/target_private.h"

#include <linux/seccomp.h>
#include <string.h>

/* These use ptrace, but set no breakpoints. So does a leak checker, from within the process. One
 * that has let go meanwhile shares no memory either. */
static bool is_debugger(pid_t tracer, pid_t tid)
{
    if (proc_status(tracer, "Tgid") == getpid() || proc_share_memory(tracer, tid))
        return false;
    AUTO_FREE char *name = proc_name(tracer);

    return *name && strcmp(name, "strace") != 0 && strcmp(name, "scopetop") != 0 &&
           proc_status(tid, "TracerPid") == tracer;
}

void hazards_check(struct target_process *process)
{
    struct pids threads = {0};

    process->watched = process->debugged = process->strict = false;
    proc_list_threads(process->pid, &threads);
    for (size_t i = 0; i < threads.count && !process->watched; i++) {
        pid_t tracer = (pid_t)proc_status(threads.items[i], "TracerPid");

        process->debugged = tracer > 0 && is_debugger(tracer, threads.items[i]);
        process->strict = proc_status(threads.items[i], "Seccomp") == SECCOMP_MODE_STRICT;
        process->watched = tracer > 0 || process->strict;
    }
    vec_free(&threads);
}

void hazards_notice(struct target_set *target, pid_t pid)
{
    struct target_process *process = map_get(&target->processes, (uint64_t)pid, 0);

    if (!process || process->exited_ns) {
        programs_unwatch(target->options.programs, pid);
        return;
    }
    hazards_check(process);
    process->watched = true;
}

void hazards_recheck(struct target_set *target)
{
    map_each (entry, &target->processes) {
        struct target_process *process = entry->value;

        if (!process->watched)
            continue;
        /* First, so that a debugger that comes just now is not missed. */
        programs_unwatch(target->options.programs, process->pid);
        hazards_check(process);
    }
}

bool target_has_strict_seccomp(const struct target_set *target)
{
    map_each (entry, &target->processes)
        if (((const struct target_process *)entry->value)->strict)
            return true;
    return false;
}
