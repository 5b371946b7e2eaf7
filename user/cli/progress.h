/* A progress bar on standard error. It appears only on a terminal, and only once the work has
 * taken long enough to wonder about. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled, drawn;
    uint64_t next_ns;
};

struct progress progress_start(void);

/* `share` is from 0 to 1. Cheap enough to call every millisecond. */
void progress_show(struct progress *progress, const char *what, double share);

/* Wipes it, before anything else is printed. */
void progress_clear(struct progress *progress);
