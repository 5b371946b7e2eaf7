/* What the files of target/ share. */
#pragma once

#include "linux/bpf/rings.h"
#include "linux/mmap_events.h"
#include "target/target.h"

struct target_set {
    struct target_options options;
    char *cgroup; /* its directory */
    struct mmap_events mmap_events;
    struct ring notices;
    uint32_t notices_lost;
    bool armed;
    uint64_t now_ns, swept_ns, listed_ns;
    uint64_t cpu_ns;
    struct target_changes changes;
    int denied_code;
    struct error denied;

    _Atomic size_t process_count;
    _Atomic uint64_t ended_ns;
    _Atomic bool names_loaded;

    /* The owner takes the lock to change these, and other threads to read them. It also covers each
     * process's `maps` and each file's `named`. */
    pthread_mutex_t lock;
    struct map processes, files;
};

static inline void target_report(struct target_set *target, struct target_change change)
{
    vec_push(&target->changes, change);
}

/* ---- processes.c: the table of processes ---- */

bool processes_is_live(const struct target_set *target, pid_t pid);
struct target_process *processes_track(struct target_set *target, pid_t pid);
/* For a process that BPF did not see being forked. */
int processes_enrol(struct target_set *target, pid_t pid, struct error *err);
/* The given ones, with their descendants. */
int processes_enrol_given(struct target_set *target, struct error *err);
void processes_mark_exited(struct target_set *target, struct target_process *process);
void processes_sweep(struct target_set *target);
void processes_free(struct target_set *target);

/* ---- cgroup.c ---- */

int cgroup_start(struct target_set *target, struct error *err);
/* Brings the processes in line with the cgroup's, if there is one. */
void cgroup_recheck(struct target_set *target);

/* ---- files.c: the table of files ---- */

void files_add_mapped(struct target_set *target, const struct target_process *process);
void files_sweep(struct target_set *target);
void files_free(struct target_set *target);
