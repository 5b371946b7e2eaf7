/* Plays several recordings through one filter, with a progress bar. */
#pragma once

#include "cli/options.h"
#include "cli/progress.h"
#include "recording/filter/replay_filter.h"
#include "recording/recording.h"

/* Which recordings must not share thread ids. */
enum replay_apart {
    APART_NONE,
    APART_HOSTS,
    APART_FILES, /* and all go on one clock, by the wall clocks of their hosts */
};

/* All zeroes is empty. */
struct replay {
    VEC(struct recording *) recordings;
};

/* Opens all, so that a bad one fails before any work. "-" is standard input. */
int replay_open(struct replay *replay, const struct words *paths, struct error *err);

/* Closes each recording when it has been read. */
int replay_run(struct replay *replay, enum replay_apart apart, struct replay_filter *replay_filter,
               struct progress *progress, struct error *err);

void replay_free(struct replay *replay);
