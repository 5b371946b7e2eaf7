/* The scopes and sites that are wanted in a target, and the links that make them so.
 *
 * Most calls only change what is wanted; probes_plant() brings the links in line. One thread uses
 * a probe set, except where a function says otherwise. Scopes are named by their ids in the stream.
 */
#pragma once

#include "decode/decode.h"
#include "plan/plan.h"
#include "probes/counts.h"
#include "target/target.h"

struct probe_options {
    struct programs *programs;
    struct event_queue *queue;
    const struct selection *selection;
    int64_t clock_offset_ns; /* see proc_clock_offset_ns() */
    bool batch_markers, fast_returns, no_children;
    bool may_patch, patch; /* the first says that BPF drains buffers; the second needs it */
    bool move_exits;       /* a hot function's exits may go into its callers */
};

struct probe_set;

/* Also measures what a hit costs on this machine. */
struct probe_set *probes_new(const struct probe_options *options);
/* After probes_release(). Waits until every link has closed. Safe on NULL. */
void probes_free(struct probe_set *probes);

/* For the decoder: MAX_SITES rows that never move. */
struct decode_site *probes_decode_sites(struct probe_set *probes);
/* NULL unless it may patch. */
struct patch_ids *probes_patch_ids(struct probe_set *probes);

/* ---- Keeping up with the target ---- */

void probes_set_target(struct probe_set *probes, struct target_set *target);
/* From here on a failure to plan or attach is a warning, and what is found late is reported. */
void probes_arm(struct probe_set *probes);
/* Takes the target's changes, and plans the files that have appeared. */
int probes_follow(struct probe_set *probes, struct error *err);
int probes_plant(struct probe_set *probes, struct error *err);
/* How soon probes_plant() has something to try again, or UINT64_MAX. */
uint64_t probes_wait_ns(const struct probe_set *probes);
/* Undoes the patches, and starts to close every link. Returns about how long probes_free() will
 * wait for that. */
uint64_t probes_release(struct probe_set *probes);

/* Fails, with near names, if a selector has found nothing so far. */
int probes_check_matches(struct probe_set *probes, struct error *err);
bool probes_selector_matched(const struct probe_set *probes, size_t selector);

struct probe_status {
    size_t scopes, sites;
    bool has_markers;
    bool patching, has_patches;
    size_t patched_scopes;
    uint64_t detach_ns; /* about how long closing the links would take */
};

/* From any thread. */
struct probe_status probes_status(const struct probe_set *probes);

/* ---- Cost, and making it less ---- */

/* Fills in what has happened since the last call; `counts` is reused. Warns of calls that
 * have ended at a tail jump, so it is also called once as the run ends. */
void probes_count(struct probe_set *probes, uint64_t now_ns, struct probe_counts *counts);

/* Takes a scope's probes out for a while, or puts them back. The stream is told of each edge. */
void probes_pause(struct probe_set *probes, uint32_t id, bool paused);

/* Starts to collect the callers that EXITS_IN_CALLERS will cover. */
void probes_watch_callers(struct probe_set *probes, uint32_t id);
/* Plans a function's new exits. Asked again for EXITS_IN_CALLERS, it covers the callers seen since.
 * If a place cannot be had, the function gets its own exits, and its counts no longer offer that
 * place. */
void probes_move_exits(struct probe_set *probes, uint32_t id, enum exit_place place);
/* Plants the new exits of all those functions at once, and only then drops the old. */
void probes_finish_moves(struct probe_set *probes);

/* ---- Changing the selection ---- */

/* Probes the functions that `-f pattern` would, outside the default cap. */
int probes_add_pattern(struct probe_set *probes, const char *pattern, size_t *added,
                       struct error *err);
/* Probes a function under the default cap. Returns its name, or NULL if it cannot be probed, never
 * returns, belongs to the C library or a runtime, or has been probed before. */
const char *probes_add_hot(struct probe_set *probes, uint64_t device, uint64_t inode,
                           uint64_t vaddr);
/* Detaches every scope of this name. False if there is none. */
bool probes_remove(struct probe_set *probes, const char *name);

/* Probes what the named function calls directly, and under the default cap what it imports and the
 * `sampled` names. Sets `*watching` if it also calls through pointers: probes_end_drill() then
 * probes where those went meanwhile. Each returns the number of new scopes. */
size_t probes_drill(struct probe_set *probes, const char *name, char *const *sampled,
                    size_t sampled_count, bool *watching);
size_t probes_end_drill(struct probe_set *probes);

/* Plans every function again, for patches, as it will those that are added later. The options must
 * have `may_patch`. Returns how many there are. */
size_t probes_begin_patching(struct probe_set *probes);
/* Whether that would make this scope cheaper, as far as the target goes. */
bool probes_would_patch(struct probe_set *probes, uint32_t scope);

/* Counts the entries of the functions that `-f pattern` would probe. */
int probes_begin_estimate(struct probe_set *probes, const char *pattern, struct error *err);
void probes_end_estimate(struct probe_set *probes);
