/* What the live view knows: the profile as it stood at the last model_advance(), both since the
 * start and for the interval which that call ended. Figures do not move in between, so pausing is
 * only a matter of not advancing.
 *
 * Readers use the fields directly and change nothing. Text has passed text_clean(). */
#pragma once

#include "base/map.h"
#include "profile/stacks/tree.h"
#include "profile/stacks/window.h"

#define MODEL_HISTORY 32
#define MODEL_MAX_THREAD_ENTRIES 8192 /* then those that are idle go to one entry a scope */
#define MODEL_MAX_OPEN 1000           /* the oldest */
#define MODEL_MAX_MESSAGES 2000       /* the newest */

enum window {
    WINDOW_LAST,
    WINDOW_ALL,
    WINDOW_RECENT, /* the last epoch and this one: 10 to 20 s, for what is sampled or sliced */
    WINDOW_EPOCH,
    WINDOW_COUNT,
};

enum trend {
    TREND_RATE,
    TREND_MEAN,
    TREND_COUNT,
};

/* All the scopes of one name. */
struct probe {
    char *name;
    enum scope_kind kind;
    uint32_t attached; /* 0 once they have all been removed */
    bool dismissed;    /* by the user; one that the tracer removed stays in view */
    uint64_t since_ns;

    /* The time between its slices. */
    uint64_t paused_ns[WINDOW_COUNT];
    uint64_t paused_since_ns, paused_before_ns;
    uint32_t paused; /* how many of its scopes are */
};

/* A scope, a path of the tree that ends in it, or its calls on one thread. */
struct entry {
    uint64_t id;
    uint32_t label_id;
    struct entry *scope; /* itself, for a scope */
    struct sums sums[WINDOW_COUNT];
    float history[TREND_COUNT][MODEL_HISTORY]; /* oldest first */

    /* Of a scope. */
    const struct row *row; /* live, so it is ahead of `sums` */
    char *name;
    const struct probe *probe; /* NULL for a name chosen at run time */
    uint64_t open_count, oldest_open_ns;
    bool has_figures; /* not the stand-in for paths that the tree had no room for */

    /* Of a path. */
    const struct node *node;
    struct entry *parent; /* NULL if it is outermost */
    VEC(struct entry *) children;

    /* Of a thread. */
    uint32_t tid;
    char *thread_name;
    struct sums pending;
};

struct open_scope {
    const struct entry *scope;
    uint64_t begin_ns;
    uint32_t pid, tid, depth;
    char *thread_name, *arguments;
};

/* Something that is only counted: an instant or a value. */
struct tally {
    char *name;
    uint64_t counts[WINDOW_COUNT];
    bool is_value;
    char *last, *min, *max;
};

enum message_kind {
    MESSAGE_NOTICE,
    MESSAGE_WARNING,
    MESSAGE_SKIPPED,
};

struct message {
    enum message_kind kind;
    uint64_t id, time_ns;
    char *text;
};

struct watched_thread {
    struct thread_view view; /* without its `holder` */
    const char *holder_name; /* or NULL */
    struct sampled_times times;
};

struct sampling {
    uint64_t edition; /* changes whenever the rest does */
    struct stack_mark now;
    VEC(struct watched_thread) threads;
};

struct model {
    struct profile *profile;

    uint64_t start_ns, now_ns, tick_ns; /* the start or reset; the last advance; the last tick */
    uint64_t window_ns[WINDOW_COUNT];
    uint64_t traced_ns[WINDOW_COUNT]; /* what a share is a share of */
    uint64_t events[WINDOW_COUNT], lost[WINDOW_COUNT];
    bool lost_uncounted;
    double overhead;
    bool stopped;
    uint64_t replay_step_ns; /* if not 0, the stream's ticks advance the model */
    uint32_t history_count;

    VEC(struct entry *) scopes, paths, threads;
    struct entry root;
    struct sampling sampling;
    bool sliced;                 /* some probe has paused lately */
    VEC(struct open_scope) open; /* oldest first */
    uint64_t open_count;
    VEC(struct tally *) points;
    VEC(struct probe *) probes;
    VEC(struct message) messages; /* oldest first; these arrive at once */
    uint64_t message_total;
};

/* With `replay`, the history is stretched to cover the whole stream. */
struct model *model_new(bool replay);
void model_free(struct model *model);

struct event_sink model_sink(struct model *model);

/* Ends an interval. EVENT_STOP does so too, for the last time. Frees some entries of threads. */
void model_advance(struct model *model, uint64_t now_ns);
void model_reset(struct model *model, uint64_t now_ns);

/* The time over which `entry` could be seen in the window: less, if its probe is newer. */
uint64_t model_watched_ns(const struct model *model, const struct entry *entry, enum window window);

/* The share of that time in which it was probed, which is below 1 if that was done in slices. */
double model_coverage(const struct model *model, const struct entry *entry, enum window window);

/* The scope that a node of the stacks' tree is or stands for, or NULL. */
const struct entry *model_entry_of_node(const struct model *model, const struct tree_node *node);

/* The profile must have stacks. Until they are closed, they hold only the samples of the window. */
const struct stack_profile *model_open_stacks(struct model *model, enum window window);
void model_close_stacks(struct model *model);
/* Call after events were delivered. Returns true if what was read from the stacks is void. */
bool model_check_stacks(struct model *model);
/* Whether the messages or the probes have changed since this was last asked. */
bool model_take_change(struct model *model);

/* Adds a notice of the view's own to the messages. */
void model_note(struct model *model, const char *text);

/* NULL if no scope has this name. */
const struct probe *model_find_probe(const struct model *model, const char *name);

void model_dismiss(struct model *model, const char *name);

static inline bool entry_is_detached(const struct entry *entry)
{
    return entry->scope->probe && !entry->scope->probe->attached;
}
