/* The history of every process's executable memory, in order of time: what is mapped, and when a
 * fork copies it or an exec clears it. It is read in arrears, and wakes nobody until it fills. */
#pragma once

#include "base/error.h"
#include "linux/maps.h"

enum space_event_type {
    SPACE_MAPPED,
    SPACE_FORKED,
    SPACE_CLEARED,
    SPACE_LOST, /* events are missing before this one */
};

struct space_event {
    enum space_event_type type;
    pid_t pid, parent;
    uint64_t time_ns;
    struct mapping mapping; /* anonymous if its inode is 0 */
};

struct space_events;

int space_events_open(struct space_events **out, struct error *err);
/* Safe on NULL. */
void space_events_close(struct space_events *events);
int space_events_fd(const struct space_events *events);

/* Takes in what has happened so far. */
void space_events_read(struct space_events *events);
/* The next of those, if it is not later than `until_ns`; valid until the next call. */
const struct space_event *space_events_next(struct space_events *events, uint64_t until_ns);
