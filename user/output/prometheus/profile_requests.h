/* The clients that wait for a pprof profile of the next few seconds.
 *
 * The thread that owns the profile hands its stacks to them a stretch at a time, and then starts
 * the stacks afresh. So requests may overlap, and memory does not grow however long it serves. */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/stacks.h"

#include <stdio.h>

#define PROFILE_REQUESTS_MOST 8
#define PROFILE_REQUESTS_MOST_SECONDS 600

enum request_outcome {
    REQUEST_ANSWERED,
    REQUEST_REFUSED,   /* there are too many */
    REQUEST_ABANDONED, /* the client has gone, or tracing has stopped or stalled */
};

struct profile_requests;

struct profile_requests *profile_requests_new(void);
/* Sends every client away, now and from now on. */
void profile_requests_close(struct profile_requests *requests);
void profile_requests_free(struct profile_requests *requests);

/* For a client's thread, whose socket is `fd`. Blocks for about that many seconds. What it leaves
 * in `out` is a profile only if the request was answered. */
enum request_outcome profile_requests_await(struct profile_requests *requests, enum time_set set,
                                            uint32_t seconds, int fd, FILE *out);

/* For the profile's thread, after each drain. Does nothing until a stretch is complete. */
void profile_requests_feed(struct profile_requests *requests, struct profile *profile);
