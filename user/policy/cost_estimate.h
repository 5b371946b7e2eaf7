/* Learns what probing some functions would cost, by counting their entries for a moment. For the
 * control thread, with `keep_files` set. */
#pragma once

#include "session/control.h"

struct trial {
    struct traced_file *file;
    uint64_t vaddr;
    struct plan plan;
    double heat; /* the share of samples that it was in, or 0 if that is not known */

    struct site *counter;
    bool settled;
    uint64_t calls; /* in its last round */
    double share;   /* of the target's time, that its probes would add */
};

struct trials {
    struct trial *items;
    size_t count, capacity;
};

/* Leaves out a function that cannot be probed, or that is already. */
void trials_add(struct control *control, struct trials *trials, struct traced_file *file,
                uint64_t vaddr, double heat);
void trials_free(struct trials *trials);

/* Fills `calls` and `share`, roughly for those that are far over `budget`. Takes up to a second.
 * Returns false if the target was idle. */
bool trials_run(struct control *control, struct trials *trials, double budget);

const char *trial_name(const struct trial *trial);
/* Reports it as skipped, with a reason that starts "too hot"; the live view offers those. */
void trial_refuse(struct control *control, const struct trial *trial);
