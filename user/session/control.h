/* The inside of a session: which processes, files, scopes and sites there are, and their links.
 *
 * session_start() builds this on the caller's thread, then hands it to the control thread, which
 * alone changes it. The caller's thread, which reads the rings, sees only the fields marked shared.
 */
#pragma once

#include "base/map.h"
#include "linux/bpf/link_closer.h"
#include "linux/bpf/programs.h"
#include "linux/bpf/rings.h"
#include "linux/maps.h"
#include "linux/mmap_events.h"
#include "linux/proc.h"
#include "plan/plan.h"
#include "session/event_queue.h"
#include "session/session.h"

/* The share of the target's time that functions chosen by sampling may cost. */
#define PICK_BUDGET 0.05

enum tier {
    TIER_FIXED,   /* its own exits, for good */
    TIER_COLD,    /* its own exits, some of them stepped */
    TIER_WATCHED, /* hot; its callers are being collected */
    TIER_RISING,
    TIER_FALLING,
    TIER_UPPER, /* sites in its callers instead */
};

struct traced_scope {
    uint32_t id;
    struct scope_info *info;
    struct traced_file *file;
    uint64_t vaddr; /* of a function */
    bool is_marker, detached, picked;
    enum tier tier;
    struct site *entry;
    uint32_t callers_planned;
    struct scope_period {
        uint64_t entries, stepped_exits;
        uint64_t in_callers_ns; /* what its sites in callers cost */
    } period;                   /* the meter's last */
    uint64_t window_cost_ns;    /* since the overhead was last judged */
};

struct site {
    uint32_t id, spec_index;
    struct plan_site plan;
    struct traced_scope *scope; /* NULL for a marker's, which many share, or a temporary one */
    struct traced_file *file;
    bool active;
    bool in_caller;
    uint64_t metered_hits;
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

struct traced_file {
    uint64_t device, inode;
    struct binary *binary; /* NULL if it could not be read */
    VEC(struct site *) sites;
    uint32_t index; /* in cookies; 0 until it has sites */
    uint16_t generation;
    bool changed; /* its links do not match its active sites */
    size_t active_sites;
    bool placed;      /* `everywhere` has been decided */
    bool loaded_late; /* it brought its sites after the session had started */
    bool everywhere;  /* probed for all processes, with `links` */
    bool expected;    /* named by the user, so worth probing before it is mapped */
    bool warned_late, warned_missing;
    struct link_set links;
    bool named; /* shared: its functions are loaded */
};

struct process {
    pid_t pid;
    struct maps maps;     /* shared */
    struct map link_sets; /* by file index */
    bool stale;           /* its maps are */
    uint64_t exited_ns;   /* it is kept a little, for what it left in the rings */
    uint64_t cpu_ns;
};

enum view_request_kind {
    REQUEST_ADD,
    REQUEST_REMOVE,
    REQUEST_DRILL,
    REQUEST_NAMES,
};

struct view_request {
    enum view_request_kind kind;
    char *text;
    VEC(char *) sampled;
};

struct stack_sample {
    pid_t pid;
    uint64_t address;
    struct sampled_stack stack; /* all zeroes if it could not be read */
};

struct control {
    const struct session_options *options;
    struct programs programs;
    struct event_queue queue;
    struct link_closer *closer;
    struct mmap_events watch;
    struct ring notices;
    int wake_fd;
    int64_t clock_offset_ns;
    char *cgroup;

    bool batch, long_nops, tiers;
    bool armed, wants_names;
    uint32_t timer_hz;
    uint32_t hit_ns[COST_COUNT];
    struct plan_matches matches;
    /* The first file that we were not allowed to open: the likely reason if nothing matches. */
    int denied_code;
    struct error denied;

    VEC(struct traced_scope *) scopes;
    struct map specs; /* by hash: struct spec_row */
    uint32_t site_count, spec_count;
    bool file_index_used[MAX_FILES];
    uint32_t notices_lost;
    uint64_t metered_ns, judged_ns, swept_ns, listed_ns, metered_batched;
    uint64_t marker_cost_ns, unscoped_cost_ns;
    uint32_t slow_windows;
    struct machine_time machine_time; /* at steal_checked_ns */
    uint64_t steal_checked_ns;
    bool warned_slow, warned_steal, refresh_links;
    bool keep_files; /* while something points into them across a wait */

    /* Shared, without the lock. */
    struct decode_site *decode_sites;
    _Atomic uint64_t batched_hits;
    _Atomic uint64_t ended_ns;
    _Atomic bool has_markers, stopping, target_ended, picked, names_loaded;
    _Atomic size_t scope_total, site_total, process_total, perf_links;

    /* Shared. The control thread takes the lock to change them, the other to use them. */
    pthread_mutex_t lock;
    struct map processes;            /* by pid */
    struct map files;                /* by device and inode */
    VEC(struct stack_sample) stacks; /* while picking */
    bool picking;
    VEC(struct view_request) requests;
};

/* ---- control.c: the thread ---- */

uint64_t control_now_ns(const struct control *control);
void *control_run(void *argument);
void control_wake(struct control *control);
/* Looks after the target for that long. Returns false if the session is stopping. */
bool control_wait(struct control *control, uint64_t wait_ns);
/* Runs the timer as fast as sampling and batched markers need. */
int control_set_timer(struct control *control, uint32_t sample_hz, struct error *err);

/* ---- processes.c: who is in the target ---- */

int processes_start(struct control *control, pid_t command_pid, struct error *err);
/* Takes in what BPF and the watch have reported. */
void processes_listen(struct control *control);
/* What must be polled for. */
void processes_tick(struct control *control, uint64_t now_ns);
/* Plans the files of the processes that are stale. */
int processes_scan(struct control *control, struct error *err);
bool process_read_maps(struct control *control, struct process *process);
/* The target's CPU time since the last call. */
uint64_t processes_cpu_ns(struct control *control);
void processes_free(struct control *control);

/* ---- files.c: from plans to scopes and sites ---- */

struct traced_file *file_find(const struct control *control, const struct mapping *mapping);
int file_add_mapped(struct control *control, const struct process *process,
                    const struct mapping *mapping, struct error *err);
/* One that no process need have mapped yet. */
int file_add_path(struct control *control, const char *path, struct error *err);
/* Whether the target knows one of its files by this path. */
bool files_map_path(const struct control *control, const char *path);
int files_check_matches(struct control *control, const struct selection *selection,
                        const struct plan_matches *matches, struct error *err);
struct plan_options files_plan_options(struct control *control);
/* Takes what it needs from the plan and frees it. Returns the number of new scopes. */
size_t file_adopt_plan(struct control *control, struct traced_file *file, struct plan *plan);
/* NULL, with a warning, if a limit is reached. */
struct site *file_add_site(struct control *control, struct traced_file *file,
                           struct traced_scope *scope, const struct plan_site *plan);
void site_set_active(struct site *site, bool active);
void scope_detach(struct control *control, struct traced_scope *scope);
void files_load_names(struct control *control);
/* Forgets the files that no process maps and none will again. */
void files_sweep(struct control *control);
void files_free(struct control *control);

/* ---- ifunc.c ---- */

bool ifunc_resolve(void *context, struct binary *binary, uint64_t resolver_vaddr, uint64_t *vaddr);

/* ---- attach.c: from sites to links ---- */

/* Brings every link in line with the active sites and the processes. */
int attach_all(struct control *control, struct error *err);
/* The same once the session runs, when a failure is a warning. */
void attach_update(struct control *control);
void attach_narrow(struct traced_file *file);
void attach_release(struct control *control, struct link_set *set);
void attach_release_process(struct control *control, struct process *process);

/* ---- calibrate.c, meter.c, tiers.c: what the probes cost, and making it less ---- */

void calibrate(struct control *control);
/* Leaves out what has happened so far. */
void meter_restart(struct control *control);
void meter_tick(struct control *control, uint64_t now_ns);
/* What a share of the target's time is a share of. */
uint64_t meter_target_ns(uint64_t cpu_ns, uint64_t elapsed_ns);
void tiers_tick(struct control *control, uint64_t period_ns);
/* The file and the place in it of an address in a process, or NULL. */
struct traced_file *process_locate(const struct control *control, pid_t pid, uint64_t address,
                                   uint64_t *vaddr);

/* ---- picker.c, requests.c: the live view ---- */

void picker_run(struct control *control);
/* Called with the lock held. */
void picker_note_sample(struct control *control, pid_t pid, uint64_t address,
                        const struct sampled_stack *stack);
void requests_serve(struct control *control);
void view_request_free(struct view_request *request);
