/* Tells which calls each event begins and ends, for recorders that keep only a part of the stream.
 *
 * The pairer reports async and goroutine calls late. So from the first of those on, the tracker
 * holds events until their tick and passes them on in order of time, which is as valid a stream.
 * It also rewrites hits whose meaning rests on an earlier hit that begins no call (hidden begins,
 * guards), so that any set of whole calls can be cut out of the stream. */
#pragma once

#include "pair/pair.h"

struct tracker_client {
    void *context;
    /* As in struct pair_observer. `event` has not reached put() yet. */
    uintptr_t (*begin)(void *context, const struct event *event, const struct call *call,
                       uintptr_t parent_token);
    void (*end)(void *context, const struct call *call);
    /* Each event, after the begins and ends that it caused. EVENT_STOP ends no call. */
    void (*put)(void *context, const struct event *event);
};

struct tracker;

struct tracker *tracker_new(struct tracker_client client);
void tracker_free(struct tracker *tracker);

struct event_sink tracker_sink(struct tracker *tracker);

/* For pair_each_open(). */
const struct pairer *tracker_pairer(const struct tracker *tracker);
