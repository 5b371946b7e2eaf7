/* --slower-than: passes on only the outermost calls that last longer than a threshold, with all
 * that happened inside them, as a stream that pairs up by itself.
 *
 * A call is passed on as soon as it is old enough, so a hang reaches the file while it lasts, and
 * events wait for no longer than the threshold and a tick. */
#pragma once

#include "stream/event.h"

struct slow_options {
    uint64_t threshold_ns;
    uint64_t idle_tick_ns; /* while nothing is kept, ticks are thinned to one in this long */
    size_t max_bytes;      /* of waiting events; past it calls are kept unjudged, with a warning */
};

struct slow_filter;

struct slow_filter *slow_filter_new(struct slow_options options, struct event_sink next);
void slow_filter_free(struct slow_filter *filter);

struct event_sink slow_filter_sink(struct slow_filter *filter);

struct slow_counts {
    uint64_t seen, kept; /* outermost calls */
};

struct slow_counts slow_filter_counts(const struct slow_filter *filter);
