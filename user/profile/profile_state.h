/* What the profile's files share. Nothing outside them includes this.
 *
 *   profile.c          the stream, and the profile's life
 *   profile_rows.c     finding or making the row, node or point that a label belongs to
 *   profile_calls.c    adding calls, points and samples to them
 *   profile_index.c    finding a node's child again quickly
 *   profile_lanes.c    the sums of readers that run side by side
 *   profile_text.c     cleaned text, and the warnings
 *   profile_figures.c  what is derived from the sums, and how certain it is */
#pragma once

#include "base/map.h"
#include "profile/coverage.h"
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
    size_t indexed;                   /* children, over all nodes */
    struct map lane_nodes, lane_rows; /* by the profile's own, and the lane */
    bool lanes_used;                  /* since they were last merged */

    /* Merged streams may differ in their counters. */
    uint32_t stream_counter_count;
    uint32_t counter_index[EVENT_MAX_COUNTERS]; /* in the profile, for each of the stream's */
    uint32_t counters_placed, counters_lacking; /* bits, by the index in the profile */

    uint64_t since_ns, now_ns, earlier_ns; /* earlier: the duration of finished streams */
    uint64_t epoch_offset_ns;              /* from the stream's clock to the wall clock */
    struct coverage coverage;
    struct diagnostic_set warned;
    uint32_t limits_reached; /* a bit for each enum profile_limit */
    bool started, costs_seen, costs_lacking, warnings_cut;
    char loss_text[256];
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

/* profile_index.c */
struct child_slot {
    uint64_t key;
    struct node *node; /* NULL if the slot is free */
};

static inline uint64_t index_owner(const struct profile_state *state,
                                   const struct thread_info *thread)
{
    return (uint64_t)(state->split == SPLIT_THREAD    ? thread->serial
                      : state->split == SPLIT_PROCESS ? thread->pid
                                                      : 0)
           << 32;
}

static inline uint64_t index_key(const struct profile_state *state, const struct label *label,
                                 const struct thread_info *thread)
{
    return index_owner(state, thread) | label->id;
}

/* Labels are numbered in a row, so they rarely collide. */
static inline size_t index_home(uint64_t key)
{
    return (uint32_t)key + (uint32_t)(key >> 32) * 40503;
}

static inline struct node *index_find(const struct node *parent, uint64_t key)
{
    const struct child_index *index = &parent->index;

    for (size_t at = index_home(key); index->slots; at++) {
        const struct child_slot *slot = &index->slots[at & index->mask];

        if (slot->key == key || !slot->node)
            return slot->node;
    }
    return NULL;
}

void index_add(struct profile_state *state, struct node *parent, uint64_t key, struct node *child);

/* profile_lanes.c */
/* The lane's own counterpart of a node or row of the profile, and back. */
struct node *lanes_node(struct profile_state *state, const struct reader_lane *lane,
                        struct node *origin);
struct row *lanes_row(struct profile_state *state, const struct reader_lane *lane,
                      struct row *origin);
struct node *lanes_origin(const struct node *node);
struct row *lanes_origin_row(const struct row *row);
/* While no lane runs. */
void lanes_merge(struct profile_state *state);
void lanes_free(struct profile_state *state);

/* profile_calls.c */
uintptr_t calls_begin(void *context, const struct call *call, uintptr_t parent_token);
void calls_end(void *context, const struct call *call);
void calls_nested(void *context, const struct nested_calls *calls);
void calls_point(void *context, const struct call *call);
/* `row` is NULL outside every scope. */
void calls_count_hot(struct profile_state *state, struct row *row, const char *function);
void calls_sample(void *context, const struct label *label, const struct thread_info *thread,
                  const char *function);
void calls_clear_slowest(struct row *row);
