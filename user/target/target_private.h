/* What the files of target/ share. */
#pragma once

#include "linux/bpf/rings.h"
#include "linux/mmap_events.h"
#include "target/target.h"

struct target_set {
    struct target_options options;
    char *cgroup; /* its directory */
    struct mmap_events mmap_events;
    bool polls_maps; /* for want of those */
    struct ring notices;
    uint32_t notices_lost;
    bool armed;
    uint64_t armed_real_ns; /* by the clock that stamps files */
    uint64_t now_ns, swept_ns, listed_ns, checked_ns;
    uint64_t rescan_ns; /* when to read all mappings again, or 0 */
    bool loading;       /* a process has mapped a file since the last poll */
    uint32_t unread_count;
    struct map identities, aliases; /* files, by what identity.c knows them by */
    struct map claimed_numbers;     /* the inode numbers of files that are or were exclusive */
    struct map moves;               /* by thread and base: those that await target_end_move() */
    uint64_t cpu_ns;
    struct target_changes changes;
    int unreadable_code;
    struct error unreadable;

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

/* ---- identity.c ---- */

/* An overlay may put a layer's number in the upper bits. */
static inline bool identity_same_number(uint64_t inode, uint64_t other)
{
    return (uint32_t)inode == (uint32_t)other;
}

uint64_t identity_of(struct target_set *target, int fd);
/* The file, if the mapping tells which it is without being opened. */
struct target_file *identity_recall(const struct target_set *target, const struct mapping *mapping);
/* `fd` is what the mapping leads to. NULL if that is a new file. */
struct target_file *identity_find(struct target_set *target, int fd, const struct mapping *mapping);
void identity_remember(struct target_set *target, int fd, const struct mapping *mapping,
                       struct target_file *file);
/* Whether a mapping of a process outside the target is of this file. */
bool identity_matches(struct target_set *target, const struct maps *maps,
                      const struct mapping *mapping, const struct target_file *file);
void identity_forget(struct target_set *target, const struct target_file *file);

/* ---- hazards.c ---- */

void hazards_check(struct target_process *process);
void hazards_notice(struct target_set *target, pid_t pid);
void hazards_recheck(struct target_set *target);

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

/* Adds the file if it is new, and gives the mapping the file's own device and inode. NULL if the
 * process has moved on. */
struct target_file *files_resolve(struct target_set *target, const struct maps *maps,
                                  struct mapping *mapping);
/* For a process whose program has no mapping left that would show it. */
void files_add_moved_program(struct target_set *target, const struct maps *maps);
void files_find_rewritten(struct target_set *target);
void files_sweep(struct target_set *target);
void files_free(struct target_set *target);

/* ---- outsiders.c ---- */

/* A process outside the target has mapped a file. */
void outsiders_note_mapping(struct target_set *target, const struct new_mapping *seen);

/* ---- loads.c ---- */

void loads_report(struct target_set *target, const struct new_mapping *seen);
