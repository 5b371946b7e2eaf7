/* Plays a store to a format in order of time, on tracks where slices always nest.
 *
 * Calls that overlap without nesting, as those of fibers and goroutines do, go to further lanes of
 * their thread. Only what is reported afterwards may come out of order, on lanes of its own. */
#pragma once

#include "output/timeline/slice_store.h"

#include <stdio.h>

struct track {
    uint32_t id;          /* counts up from 1 */
    enum slice_type type; /* of its slices; SLICE_CALL for instants too */
    uint32_t lane;        /* 0 for the first; of SLICE_CALL, that is the thread itself */
    const struct slice_thread *thread; /* async and value tracks belong to its process */
    const char *name;                  /* valid during the call */
};

struct placed {
    const struct slice *slice;
    uint32_t track; /* 0 for a loss on an unknown thread */
    uint32_t lane, depth;
};

/* Any of the middle four may be NULL. The caller checks the stream for write errors. */
struct timeline_format {
    bool states; /* whether it shows SLICE_STATE, SLICE_WAIT and SLICE_SAMPLE */
    void *(*open)(FILE *out, const struct slice_store_summary *summary);
    /* Before its first use. A thread's own track comes before all others of that thread. */
    void (*track)(void *writer, const struct track *track);
    void (*begin)(void *writer, const struct placed *placed);
    void (*end)(void *writer, const struct placed *placed);
    void (*point)(void *writer, const struct placed *placed); /* SLICE_INSTANT and later types */
    void (*close)(void *writer);
};

extern const struct timeline_format perfetto_format, chrome_format, calls_format, events_format;

struct timeline;

struct timeline *timeline_new(struct slice_store *store, const struct timeline_format *format,
                              FILE *out);
/* Writes some thousands of slices. Returns false at the end; then see slice_store_check(). */
bool timeline_step(struct timeline *timeline);
/* Writes the format's closing part. Safe on NULL. */
void timeline_free(struct timeline *timeline);
