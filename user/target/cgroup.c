/* A target that is whatever a cgroup holds. */
#include "target/target_private.h"

#include <errno.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/statfs.h>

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

static int follow_cgroup(struct target_set *target, struct error *err)
{
    struct pids members = {0};
    int result = 0;

    target->listed_ns = target->now_ns;
    proc_list_cgroup(target->cgroup, &members);
    vec_sort(&members, compare_pids);
    map_each (entry, &target->processes) {
        struct target_process *process = entry->value;

        if (process->exited_ns ||
            (members.count &&
             bsearch(&process->pid, members.items, members.count, sizeof(pid_t), compare_pids)))
            continue;
        programs_remove_target(target->options.programs, process->pid);
        processes_mark_exited(target, process);
    }
    vec_each (pid, &members) {
        if (result || *pid == getpid() || processes_is_live(target, *pid) || !proc_is_alive(*pid))
            continue;
        if (target->armed && !programs_has_target(target->options.programs, *pid))
            event_queue_warn(
                target->options.queue, DIAG_PICKED_UP_LATE,
                "a process that joined the cgroup was picked up late: calls in its first "
                "moments may be missing");
        result = processes_enrol(target, *pid, err);
    }
    vec_free(&members);
    return result;
}

void cgroup_recheck(struct target_set *target)
{
    struct error err;

    if (target->cgroup && follow_cgroup(target, &err))
        event_queue_warn(target->options.queue, DIAG_CGROUP_UNREADABLE, "%s", err.text);
}

int cgroup_start(struct target_set *target, struct error *err)
{
    target->cgroup = find_cgroup(target->options.cgroup);
    if (!target->cgroup)
        return error_set(err, -ENOENT,
                         "'%s' is not a cgroup v2 directory; the line 0:: of /proc/PID/cgroup "
                         "gives a process's",
                         target->options.cgroup);
    return follow_cgroup(target, err);
}
