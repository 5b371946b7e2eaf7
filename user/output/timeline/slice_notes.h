/* The named values that trace viewers show beside a slice. */
#pragma once

#include "output/timeline/slice_store.h"

#define SLICE_MAX_NOTES (SCOPE_MAX_ARGS + EVENT_MAX_COUNTERS + 3)

struct slice_notes {
    uint32_t count;
    struct slice_arg items[SLICE_MAX_NOTES];
};

/* Its arguments that could be read, its key, how it ended if not normally, and its counters. */
void slice_notes(const struct slice *slice, struct slice_notes *notes);
