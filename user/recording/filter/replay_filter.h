/* Pairs recordings one after another into an observer, which sees only the chosen part of them.
 *
 * A call that is seen has the figures that it has without any filter. The children of one that is
 * not seen take its place in the tree. */
#pragma once

#include "pair/pair.h"

/* Added to process and thread ids, once for each place; the kernel's end at 4,194,304. */
#define REPLAY_ID_STEP 10000000U
#define REPLAY_MAX_PLACES 200

struct globs {
    const char *const *items;
    size_t count; /* 0 matches everything */
};

/* All zeroes takes everything. Must outlive the replay. */
struct replay_selection {
    struct globs scopes, categories;
    struct globs threads;    /* names or ids */
    uint64_t from_ns, to_ns; /* after each stream's start: calls that begin then; 0 for no limit */
};

/* How a stream is told from the others. */
struct replay_place {
    uint32_t index;    /* below REPLAY_MAX_PLACES */
    const char *host;  /* if not NULL, it goes before thread and process names */
    uint64_t shift_ns; /* added to times, modulo 2^64 */
};

struct replay_filter;

bool filters_on_replay(const struct replay_selection *filter);

/* `remarks` gets the warnings, notices and losses, as the observer does. */
struct replay_filter *replay_filter_new(const struct replay_selection *filter,
                                        struct pair_observer observer, struct event_sink remarks);
/* The labels that the observer was given end here. */
void replay_filter_free(struct replay_filter *replay);

/* The sink for the next stream. */
struct event_sink replay_filter_sink(struct replay_filter *replay, struct replay_place place);

/* Whether the stream has been stopped at `to_ns`, so that the rest need not be read. */
bool replay_filter_is_done(const struct replay_filter *replay);

/* Whether the observer has seen no call, instant or value. */
bool replay_filter_is_empty(const struct replay_filter *replay);
