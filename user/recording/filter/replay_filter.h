/* Pairs recordings one after another into an observer, which sees only the chosen part of them.
 *
 * A call that is seen has the figures that it has without any filter. The children of one that is
 * not seen take its place in the tree. */
#pragma once

#include "pair/pair.h"

/* Added to process and thread ids, once for each place; the kernel's end at 4,194,304. */
#define EXCERPT_ID_STEP 10000000U
#define EXCERPT_MAX_PLACES 200

struct globs {
    const char *const *items;
    size_t count; /* 0 matches everything */
};

/* All zeroes takes everything. Must outlive the excerpt. */
struct excerpt_filter {
    struct globs scopes, categories;
    struct globs threads;    /* names or ids */
    uint64_t from_ns, to_ns; /* after each stream's start: calls that begin then; 0 for no limit */
};

/* How a stream is told from the others. */
struct excerpt_place {
    uint32_t index;    /* below EXCERPT_MAX_PLACES */
    const char *host;  /* if not NULL, it goes before thread and process names */
    uint64_t shift_ns; /* added to times, modulo 2^64 */
};

struct excerpt;

bool excerpt_filters(const struct excerpt_filter *filter);

/* `remarks` gets the warnings, notices and losses, as the observer does. */
struct excerpt *excerpt_new(const struct excerpt_filter *filter, struct pair_observer observer,
                            struct event_sink remarks);
/* The labels that the observer was given end here. */
void excerpt_free(struct excerpt *excerpt);

/* The sink for the next stream. */
struct event_sink excerpt_sink(struct excerpt *excerpt, struct excerpt_place place);

/* Whether the stream has been stopped at `to_ns`, so that the rest need not be read. */
bool excerpt_is_done(const struct excerpt *excerpt);

/* Whether the observer has seen no call, instant or value. */
bool excerpt_is_empty(const struct excerpt *excerpt);
