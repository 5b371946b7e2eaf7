/* What would have kept the rings from overflowing. Larger ones hold a burst, but only put off the
 * loss when events keep coming faster than they are read; and a loss with no full ring has some
 * other cause. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The first three are the caller's to set, and the rest starts as zeroes. */
struct overflow {
    uint64_t ring_bytes;
    uint32_t ring_count;
    bool could_add_readers;

    uint32_t full_rings;                     /* a bit for each; the caller adds to them */
    uint64_t began_ns, latest_ns, run_bytes; /* of the losses that have come in a run */
    uint64_t advised_bytes;                  /* UINT64_MAX once no size is known to help */
};

/* `lost_bytes` is what the losses since the last step would have taken in the rings. Returns new
 * advice for the caller to free, or NULL. */
char *overflow_step(struct overflow *overflow, uint64_t now_ns, uint64_t lost_bytes, bool last);
