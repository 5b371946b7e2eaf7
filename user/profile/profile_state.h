/* What the profile's files share. Nothing outside them includes this.
 *
 *   profile.c          the stream, and the profile's life
 *   profile_rows.c     finding or making the row, node or point that a label belongs to
 *   profile_calls.c    adding calls, points and samples to them
 *   profile_text.c     cleaned text, and the warnings
 *   profile_figures.c  what is derived from the sums, and how certain it is */
#pragma once

#include "base/map.h"
#include "pair/measures.h"
#include "profile/profile.h"

/* Each _state begins with its public part, so a pointer to one is a pointer to the other. */
struct row_state {
    struct row row;
    bool claimed; /* by a thread or process */
};

struct point_state {
    struct point_row point;
    uint64_t last_ns;
};

/* A kind, category, name and group, once cleaned. */
struct subject {
    enum scope_kind kind;
    const char *name, *category, *group;
    struct row_state *row; /* its first */
    struct point_state *point;
};

/* A thread's or process's latest name, shared by its rows. */
struct owner {
    char name[128];
};

struct profile_state {
    struct profile profile;
    enum profile_split split;
    VEC(struct subject *) by_label;
    struct map texts, subjects;
    struct map split_rows; /* by subject and owner */
    struct map categories; /* by name: its first subject; also (name, 1) if there are several */
    struct map owners, skips;
    struct map nodes; /* by parent and row */
    struct map hot;   /* by list and name: 1 + the index */
    struct row_state other_row;

    /* Merged streams may differ in their counters. */
    uint32_t stream_counter_count;
    uint32_t counter_index[EVENT_MAX_COUNTERS]; /* in the profile, for each of the stream's */
    uint32_t counters_placed, counters_lacking; /* bits, by the index in the profile */

    uint64_t since_ns, now_ns, earlier_ns; /* earlier: the duration of finished streams */
    uint64_t epoch_offset_ns;              /* from the stream's clock to the wall clock */
    struct diagnostic_set warned;
    uint32_t limits_reached; /* a bit for each enum profile_limit */
    bool started, costs_seen, costs_lacking, warnings_cut;
    char loss_text[256];
    bool ring_overflowed; /* rather than a hole in a recording, which has no thread */
};

enum profile_limit {
    PROFILE_LIMIT_ROWS,
    PROFILE_LIMIT_DEPTH,
    PROFILE_LIMIT_NODES,
    PROFILE_LIMIT_HOT,
};

/* profile_text.c */
/* The one cleaned copy, which lives as long as the profile. NULL stays NULL. With `may_add` false,
 * NULL if there is none yet. */
const char *rows_text(struct profile_state *state, const char *raw, bool may_add);
void warnings_add(struct profile_state *state, enum diagnostic code, const char *raw);
void warnings_note_limit(struct profile_state *state, enum profile_limit limit);
void warnings_note_loss(struct profile_state *state, const struct event *loss);
void warnings_forget_loss(struct profile_state *state);

/* profile_rows.c */
/* Makes the row of a selected scope, so that it shows before it is hit. */
void rows_announce(struct profile_state *state, const struct scope_info *info);
struct row_state *rows_find(struct profile_state *state, const struct label *label,
                            const struct thread_info *thread);
struct point_state *rows_find_point(struct profile_state *state, const struct label *label);
struct node *rows_find_node(struct profile_state *state, struct node *parent,
                            struct row_state *row);
void rows_rename(struct profile_state *state, const struct thread_info *thread);

/* profile_calls.c */
uintptr_t calls_begin(void *context, const struct call *call, uintptr_t parent_token);
void calls_end(void *context, const struct call *call);
void calls_repeat(void *context, const struct call *call, const struct call_times *calls,
                  uint32_t count);
void calls_point(void *context, const struct call *call);
void calls_sample(void *context, const struct label *label, const struct thread_info *thread,
                  const char *function);
void calls_clear_slowest(struct row *row);
