/* What only the files of the model share. */
#pragma once

#include "tui/model/model.h"

struct probed_scope {
    struct probe *probe; /* NULL once it is detached */
    bool paused;
};

/* It begins with its public part, so a pointer to one is a pointer to the other. */
struct model_state {
    struct model model;
    bool changed; /* messages or probes */

    /* model.c */
    struct pairer *pairer;
    struct pair_observer inner;
    struct event_sink paired;
    uint64_t metered_probe_ns, metered_target_ns; /* as of the last event */
    uint64_t probe_ns[WINDOW_COUNT], target_ns[WINDOW_COUNT];
    struct diagnostic_set warned;

    /* model_entries.c */
    uint64_t last_id;
    struct map scope_of_row, scope_of_label, scope_of_function, thread_entries;

    /* model_probes.c */
    VEC(struct probed_scope) probe_of_scope;
    struct map probe_of_name;
    const struct probe *a_marker; /* markers pause together */

    /* model_stacks.c */
    struct stack_mark newer, older, saved;

    /* model_tallies.c */
    struct map tallies;
};

static inline struct model_state *model_state(const struct model *model)
{
    return (struct model_state *)model;
}

/* Ends an interval for a figure whose sum since the start is `now`. */
static inline void count_up(uint64_t counts[WINDOW_COUNT], uint64_t now, bool new_epoch)
{
    counts[WINDOW_LAST] = now > counts[WINDOW_ALL] ? now - counts[WINDOW_ALL] : 0;
    counts[WINDOW_ALL] = now;
    counts[WINDOW_RECENT] += counts[WINDOW_LAST];
    counts[WINDOW_EPOCH] += counts[WINDOW_LAST];
    if (new_epoch) {
        counts[WINDOW_RECENT] = counts[WINDOW_EPOCH];
        counts[WINDOW_EPOCH] = 0;
    }
}

/* model_stacks.c */
void sampling_advance(struct model *model, bool new_epoch);
void sampling_clear(struct model *model);

/* model_probes.c */
void probes_note_edge(struct model *model, uint32_t scope, bool paused, uint64_t time_ns);
void probes_advance(struct model *model, bool new_epoch);
void probes_reset(struct model *model, uint64_t now_ns);
void probes_attach(struct model *model, const struct event *event);
void probes_detach(struct model *model, uint32_t scope);

/* model_entries.c */
/* The running interval's sums for a scope on a thread. */
struct sums *entries_pending(struct model *model, const struct label *label,
                             const struct thread_info *thread);
void entries_advance(struct model *model, bool new_epoch);
void entries_reset(struct model *model);
void entries_free(struct model *model);

/* model_open.c */
void open_take(struct model *model);
void open_clear(struct model *model);

/* model_tallies.c */
void tallies_advance(struct model *model, bool new_epoch);
void tallies_reset(struct model *model);
void tallies_free(struct model *model);
