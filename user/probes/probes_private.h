/* What the files of probes/ share. Each calls only those listed before it. */
#pragma once

#include "linux/bpf/link_closer.h"
#include "linux/remote/thread_place.h"
#include "patch/editor.h"
#include "patch/suitability.h"
#include "probes/probes.h"

/* What a site is to its scope. */
enum site_part {
    PART_ALWAYS, /* an entry, or any site of a scope that is no function */
    PART_OWN_EXIT,
    PART_TAIL_CALLEE,
    PART_TAIL_JUMP,
    PART_CALLER,
    /* These have no scope. */
    PART_ESTIMATE,
    PART_INDIRECT_CALL,
};

/* A plan_site, whose spec is shared with all sites that have the same. */
struct site_plan {
    uint64_t vaddr, file_offset, semaphore_offset;
    enum role role;
    enum cost cost;
    uint32_t flags;
    struct code_patch patch;
    const struct probe_spec *spec;
};

struct site {
    uint32_t id, spec_index;
    struct site_plan plan;
    enum site_part part;
    struct traced_scope *scope; /* or NULL */
    struct probed_file *file;
    bool active, refused;
    bool verified; /* the target's code has been compared since it became active */
    bool has_other_tracer;
    uint32_t counted_hits;
    uint32_t patch_number; /* see patch_ids_add() */
    uint32_t counted_patch_hits, new_patch_hits;
    uint32_t call_cost_ns; /* PART_ESTIMATE */
};

/* Who asked for a scope. */
enum scope_origin {
    ORIGIN_SELECTION, /* the command line, for a file that is there or appears */
    ORIGIN_USER,      /* the live view's user, so its earlier calls were not seen */
    ORIGIN_SCOPETOP,  /* the same, but it is under the default cap */
};

struct traced_scope {
    uint32_t id;
    struct scope_info *info;
    struct target_file *file; /* NULL once that is forgotten */
    uint64_t vaddr;           /* of a function */
    VEC(struct site *) sites;
    struct site *entry;
    bool is_marker, detached, paused, capped;
    bool told_paused; /* as the stream knows it */
    bool told_patched;
    bool changed; /* since it was last counted */

    uint32_t exit_places; /* a bit for each enum exit_place in use: two while they move */
    bool can_use_callers, can_use_jumps, warned_jumps;
    uint32_t callers_covered;
    size_t counts_index; /* 1 + its place in the counts that are being filled in */
};

struct exit_move {
    struct traced_scope *scope;
    enum exit_place place;
    bool from_callers;
};

struct link {
    int fd;
    const struct site *site; /* NULL if it has many */
};

/* One file's probes in one process, or in all. */
struct link_set {
    VEC(struct link) links;
    uint16_t generation;
    pid_t perf_tid; /* for perf links in one process: the thread that they are tied to */
    bool perf;
};

/* One that has, or has had, active sites. */
struct instruction {
    uint64_t vaddr;
    VEC(struct site *) sites; /* the active ones, in the order of firing */
    uint64_t key;             /* see struct area_entry; 0 if it needs a uprobe */
    struct code_patch patch;
    bool jumped; /* it has been patched in some process, and so may be in any child of that */
};

/* A file that has, or has had, sites. */
struct probed_file {
    struct target_file *file;
    struct binary *binary;
    VEC(struct site *) sites;
    uint32_t index; /* in cookies */
    uint16_t generation;
    bool changed;    /* its links do not match its active sites */
    bool placed;     /* it has been offered to target_claim_files() */
    bool miscounted; /* by the kernel: see semaphores.c */
    bool late, warned_late, warned_missing, warned_moved, warned_other_tracer, warned_unpatched;
    struct map planted;    /* the offsets at which a trap may be ours */
    struct map joined;     /* those of them at which another tracer has put a probe too */
    struct link_set links; /* for all processes, while the file is exclusive */

    struct map instructions; /* by offset; empty until something is patched, or is to be */
    size_t patchable;        /* of them */
    bool patches_moved;      /* since its scopes were last told */
    bool bare;               /* a link has left out a patched instruction */
};

/* One file's patches in one process. */
struct file_patches {
    struct map in_place; /* by offset */
    uint64_t retry_ns, wait_ns;
    bool awaits_uprobes;
    bool refused; /* it cannot have an area */
};

struct known_area {
    struct area *area;
    struct link_set gate; /* its two probes, once we use it */
    uint32_t idle_rounds;
};

struct patching {
    _Atomic bool on;
    _Atomic size_t scope_total; /* of those that are attached, and wholly patched */
    _Atomic bool in_use;        /* some gate has been opened */
    bool warned_leftovers, warned_profiler;
    struct patch_ids *ids;
    struct map areas; /* by inode: struct known_area */
    struct map facts; /* by struct target_file pointer: struct patch_facts */
    struct map noted; /* the reasons that have been given */
    uint64_t trap_cookie, flush_cookie;
    uint64_t tidied_ns;
    uint32_t counted_traps;
    uint64_t unshared_hits, unshared_ns; /* counted, but not yet charged to a scope */
};

struct probed_process {
    struct map patches;   /* by file index: struct file_patches */
    struct map link_sets; /* by file index */
    bool withheld;        /* probes would harm it now */
    bool remapped;        /* since the links were last brought in line */
    bool loading;         /* it has mapped the code of a file, but not yet its semaphores */
};

struct probe_set {
    struct probe_options options;
    struct target_set *target;
    struct link_closer *closer;
    bool armed, long_nops;
    uint32_t hit_ns[COST_COUNT];

    struct map files;     /* by struct target_file pointer: struct probed_file */
    struct map processes; /* by pid: struct probed_process */
    struct map functions; /* by file and vaddr: its latest struct traced_scope */
    struct map specs;     /* by hash */
    VEC(struct traced_scope *) scopes;
    VEC(struct traced_scope *) resuming; /* their slices begin once they are attached */
    VEC(struct exit_move) moves;
    struct traced_scope markers; /* owns the sites that all markers share */
    struct decode_site *decode_sites;
    struct plan_matches matches;
    uint32_t site_count, spec_count;
    bool file_index_used[MAX_FILES];
    bool unfollowed_child, reattached;
    bool released;
    uint64_t refreshed_ns, audited_ns, audits;
    uint32_t last_link_id;
    struct patching patching;

    uint64_t counted_ns, counted_cpu_ns, counted_batched;

    _Atomic size_t scope_total, site_total, perf_links;
    _Atomic bool has_markers;
};

/* ---- sites.c ---- */

uint64_t probes_now_ns(const struct probe_set *probes);
struct probed_file *sites_file(const struct probe_set *probes, const struct target_file *file);
/* By a process that is alive. */
bool sites_is_mapped(const struct target_process *process, const struct probed_file *file);
/* Whether links in the file reach the process: its own, or those for every process. */
bool sites_has_links(const struct probe_set *probes, pid_t pid, const struct probed_file *file);
bool sites_is_patchable(const struct plan_site *plan);
/* Active, unless its scope has no use for it now. NULL, with a warning, if a limit is reached. */
struct site *sites_add(struct probe_set *probes, struct target_file *file,
                       struct traced_scope *scope, const struct plan_site *plan,
                       enum site_part part);
/* The warning waits for sites_announce_gaps(). */
void sites_warn_late(const struct probe_set *probes, struct probed_file *file);
/* Once the links are in line, so that whoever reads the warning can rely on what is counted after
 * it. */
void sites_announce_gaps(struct probe_set *probes);
void sites_set_active(struct probe_set *probes, struct site *site, bool active);
/* After a change to the scope's state. */
void sites_refresh(struct probe_set *probes, struct traced_scope *scope);
/* Its links must have been released. */
void sites_free_file(struct probe_set *probes, struct probed_file *file);
/* A site in an area. Returns its cookie, or 0 if a limit is reached. */
uint64_t sites_add_loose(struct probe_set *probes, enum probe_kind kind);
/* On one instruction, a callee's return fires first, then entries, then exits. */
int sites_firing_rank(const struct site *site);
struct probed_process *sites_process(struct probe_set *probes, pid_t pid);
/* A call that is open now may end unseen. */
void sites_mark_gap(struct probe_set *probes);

/* ---- fitness.c ---- */

/* The reasons are those of patch/suitability.h. */
struct fitness {
    const char *of_process, *of_file;
    bool unsettled; /* it is still loading its libraries */
};

const struct patch_facts *fitness_facts(struct probe_set *probes, const struct target_file *file);
void fitness_forget(struct probe_set *probes, uintptr_t file);
struct fitness fitness_judge(struct probe_set *probes, const struct target_process *process,
                             const struct target_file *file);
/* Whether the file is worth planning for patches, whose places make dearer uprobes. */
bool fitness_is_likely(struct probe_set *probes, const struct target_file *file);
void fitness_warn_of_profiler(struct probe_set *probes, const struct target_process *process);
/* Once for each `reason`, which is static text. */
void fitness_note(struct probe_set *probes, const char *subject, const char *reason);

/* ---- areas.c ---- */

void areas_learn(struct probe_set *probes, const struct target_process *process);
/* Learns of the process's areas, and undoes what a killed tracer has left in them. */
void areas_survey(struct probe_set *probes, const struct target_process *process);
/* The one for that file, or any if `file` is NULL. */
struct known_area *areas_find(const struct probe_set *probes, const struct target_process *process,
                              const struct target_file *file);
/* As install_area(). It reads the process's maps again. */
int areas_install(struct probe_set *probes, struct target_process *process,
                  const struct target_file *file, const char **reason);
bool areas_open_gate(struct probe_set *probes, struct known_area *known);
void areas_restore_process(struct probe_set *probes, const struct target_process *process);
/* Undoes those in a copy of the file's code, which has taken its place at `base`. */
void areas_restore_copy(struct probe_set *probes, const struct probed_file *file,
                        const struct maps *maps, uint64_t base);
/* Undoes the patches that processes outside the target have inherited. */
void areas_relieve_outsiders(struct probe_set *probes);
/* Lets go of those that the target no longer maps, if it is time to. */
void areas_tidy(struct probe_set *probes);
/* Undoes our patches of one file, or of all if it is NULL. Their links must be closing. */
void areas_restore(struct probe_set *probes, const struct target_file *file);
/* The same for all, for good. */
void areas_release(struct probe_set *probes);

/* ---- scopes.c ---- */

struct traced_scope *scopes_find(struct probe_set *probes, uint32_t id);
/* Also one that has been detached. */
struct traced_scope *scopes_function(const struct probe_set *probes, const struct target_file *file,
                                     uint64_t vaddr);
bool scopes_is_named(const struct traced_scope *scope, const char *name);
void scopes_detach(struct probe_set *probes, struct traced_scope *scope);
/* The site cannot be probed, so its scope is skipped. */
void scopes_refuse_site(struct probe_set *probes, struct site *site, enum diagnostic code,
                        const char *reason);
void scopes_set_patched(struct probe_set *probes, struct traced_scope *scope, bool patched);
struct plan_options scopes_plan_options(struct probe_set *probes, const struct target_file *file);
/* Takes what it needs from the plan and frees it. Returns the number of new scopes. */
size_t scopes_adopt(struct probe_set *probes, struct target_file *file, struct plan *plan,
                    enum scope_origin origin);
int scopes_check_matches(const struct probe_set *probes, const struct selection *selection,
                         const struct plan_matches *matches, struct error *err);
/* Once the links are in line. */
void scopes_announce_slices(struct probe_set *probes);

/* ---- calibrate.c ---- */

void calibrate(struct probe_set *probes);

/* ---- semaphores.c ---- */

/* In the processes that have just loaded something. */
void semaphores_correct(struct probe_set *probes);
/* Before the file's links for all processes are closed. */
void semaphores_correct_outsiders(struct probe_set *probes, struct probed_file *file);

/* ---- verify.c ---- */

/* Refuses the sites that are about to be planted in code that is not the file's. */
void verify_before_planting(struct probe_set *probes, struct probed_file *file);
/* Looks at a part of what has been planted, if it is time to. */
void verify_audit(struct probe_set *probes);
/* Notes the links that have joined ours, which leaves no mark in the code. */
void verify_other_links(struct probe_set *probes);
void verify_warn_missing(struct probe_set *probes, struct probed_file *file, pid_t pid);
void verify_warn_moved(struct probe_set *probes, struct probed_file *file, pid_t pid);

/* ---- patches.c ---- */

/* These two go around the planting of a file's links. The first may ask for new ones. */
void patches_before_links(struct probe_set *probes, struct probed_file *file);
void patches_after_links(struct probe_set *probes, struct probed_file *file);
/* Whether a link for this process, or for LINK_EVERY_PROCESS, must leave the site out. */
bool patches_exclude(const struct probe_set *probes, const struct site *site, pid_t pid);
/* Whether every active site of the file is patched in the process. */
bool patches_cover(const struct probe_set *probes, const struct probed_file *file, pid_t pid);
void patches_forget(struct probed_process *process, uint32_t file_index);

/* ---- attach.c ---- */

/* From now on, the files that it maps have links for each process. */
void attach_share_files_of(struct probe_set *probes, const struct target_process *process);
void attach_release(struct probe_set *probes, struct link_set *set);
/* Returns whether it had links. */
bool attach_release_process(struct probe_set *probes, pid_t pid);

/* ---- guard.c ---- */

/* Withholds probes from the processes that they would harm, and gives them back afterwards. */
void guard_processes(struct probe_set *probes);
/* Returns once the file's probes are out of the kernel. */
void guard_release_file(struct probe_set *probes, struct probed_file *file);
/* Answers CHANGE_CODE_MOVED, and lets the process go on. */
void guard_repair(struct probe_set *probes, const struct target_change *moved);
