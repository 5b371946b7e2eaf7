/* Which processes are traced, and which files they map. It knows nothing of probes: it reports what
 * has changed, and its owner acts on that.
 *
 * One thread uses a target, except where a function says otherwise. */
#pragma once

#include "base/map.h"
#include "elf/binary.h"
#include "linux/bpf/programs.h"
#include "linux/maps.h"
#include "linux/write_watch.h"
#include "stream/event_queue.h"

struct target_file {
    uint64_t device, inode; /* as in the target's mappings, where they stand for this file alone */
    uint64_t identity;      /* see programs_find_inode() */
    struct write_watch writes;
    struct binary *binary; /* NULL if it could not be read */
    bool expected;         /* named by the user, so worth probing before it is mapped */
    bool exclusive;        /* see target_claim_files() */
    bool named;            /* its functions are loaded */
    bool just_written;     /* during the run, in the second before it was opened */
};

struct target_process {
    pid_t pid;
    struct maps maps;
    bool debugged, strict; /* a thread of it is under a debugger, or strict seccomp */
    bool watched;          /* those two are being polled */
    bool stale;            /* its maps are */
    uint64_t exited_ns;    /* it is kept a little, for what it left in the rings */
    uint64_t cpu_ns;
};

enum target_change_kind {
    CHANGE_FILE_APPEARED,      /* file, which has a binary */
    CHANGE_FILE_SHARED,        /* file: it is no longer exclusive */
    CHANGE_FILE_UNMAPPED,      /* file; repeated until it is mapped again or forgotten */
    CHANGE_FILE_LOADED,        /* file, pid: if only for a moment */
    CHANGE_FILE_REWRITTEN,     /* file: it must be forgotten, which lets a waiting writer go on */
    CHANGE_CODE_MOVED,         /* pid, tid, file_index, base: see NOTICE_CODE_MOVED */
    CHANGE_PROCESS_FORKED,     /* pid: the parent */
    CHANGE_PROCESS_MAPPED,     /* pid: it is new, or may map other files */
    CHANGE_PROCESS_GONE,       /* pid */
    CHANGE_PROCESS_UNANCHORED, /* pid: the thread that its links were tied to is gone */
    CHANGE_CHILD_UNFOLLOWED,   /* a child outside the target has inherited its parent's code */
    CHANGE_OUTSIDER_HIT,       /* pid, file_index: BPF did not know the process that hit a probe */
};

struct target_change {
    enum target_change_kind kind;
    pid_t pid;
    uint32_t file_index;
    struct target_file *file;
    pid_t tid;
    uint64_t base;
};

struct target_changes {
    struct target_change *items; /* a VEC */
    size_t count, capacity;
};

struct target_options {
    struct programs *programs;
    struct event_queue *queue;
    const pid_t *pids; /* or */
    size_t pid_count;
    const char *cgroup;
    bool no_children;
};

struct target_set;

/* Enters the processes in BPF's map. Their files come with the first target_poll(). `*out` is to be
 * freed even on failure. */
int target_open(const struct target_options *options, struct target_set **out, struct error *err);
/* Safe on NULL. */
void target_free(struct target_set *target);

/* From here on, a process that joins has missed something. */
void target_arm(struct target_set *target);

#define TARGET_FD_COUNT 2
/* Readable when target_poll() has something to take in. */
void target_fds(const struct target_set *target, int fds[TARGET_FD_COUNT]);
/* Takes in forks, exits and new mappings. Call it at least ten times a second. */
void target_poll(struct target_set *target, uint64_t now_ns);
/* Notes that the last process has gone, if it has. `now_ns` was read after target_poll(). */
void target_check_end(struct target_set *target, uint64_t now_ns);
/* Takes in only what BPF has given notice of. */
void target_read_notices(struct target_set *target);
/* One system call gives many notices of CHANGE_CODE_MOVED, the more the more tracers run, and only
 * the first is reported. Call this while the thread is stopped, when all have come. */
void target_end_move(struct target_set *target, const struct target_change *moved);
/* What has changed since the last call, in order. Free it with vec_free(). */
struct target_changes target_take_changes(struct target_set *target);

/* ---- Processes ---- */

/* By pid: struct target_process. */
const struct map *target_processes(const struct target_set *target);
struct target_process *target_process(const struct target_set *target, pid_t pid);
bool target_read_maps(struct target_set *target, struct target_process *process);
bool target_has_strict_seccomp(const struct target_set *target);
/* All that its processes have used since they were first seen. */
uint64_t target_cpu_ns(struct target_set *target);

/* From any thread. */
size_t target_process_count(const struct target_set *target);
/* When the last process ended, or 0. A cgroup never ends. From any thread. */
uint64_t target_ended_ns(const struct target_set *target);

/* ---- Files ---- */

/* By device and inode: struct target_file. */
const struct map *target_files(const struct target_set *target);
struct target_file *target_file_of(const struct target_set *target, const struct mapping *mapping);
/* The file and the place in it of an address in a process, or NULL. */
struct target_file *target_locate(const struct target_set *target, pid_t pid, uint64_t address,
                                  uint64_t *vaddr);
/* Adds a file that no process need have mapped yet. */
int target_expect_file(struct target_set *target, const char *path, struct error *err);
/* Whether the target knows one of its files by this path. */
bool target_has_path(const struct target_set *target, const char *path);
/* After CHANGE_FILE_UNMAPPED or CHANGE_FILE_REWRITTEN. Frees the file. */
void target_forget_file(struct target_set *target, struct target_file *file);
/* Fails with the first program or library that could not be read: a likely reason if nothing
 * matches. */
int target_check_unreadable(const struct target_set *target, struct error *err);

/* Says that a file which the target loaded was gone, or being rewritten, when it was read. */
void target_warn_unread(struct target_set *target, const char *path);

/* Makes writers wait for CHANGE_FILE_REWRITTEN, if that can be done. False if one is at work. */
bool target_lease_file(struct target_file *file);

/* Marks as exclusive each of these files that no process outside the target maps, or is likely to.
 * CHANGE_FILE_SHARED tells when one does after all. */
void target_claim_files(struct target_set *target, struct target_file *const *files, size_t count);

/* Shows `visit` each process outside the target that maps the file, whose mappings there have the
 * file's own device and inode. */
void target_visit_outsiders(struct target_set *target, const struct target_file *file,
                            void (*visit)(void *context, const struct maps *maps), void *context);

/* Loads the functions of the files that are new since the last call. */
void target_load_names(struct target_set *target);

/* For plan_options.resolve_ifunc; `context` is the target. */
bool target_resolve_ifunc(void *context, struct binary *binary, uint64_t resolver_vaddr,
                          uint64_t *vaddr);
