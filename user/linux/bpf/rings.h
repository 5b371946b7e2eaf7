/* Reads one BPF ring buffer.
 *
 * libbpf's reader runs until the ring is empty, which under a flood is never, and maps the data
 * twice, which counts twice against our memory. */
#pragma once

#include "bpf/events.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
    void *consumer_page, *producer_page;
    size_t size, page_size, largest_record;
};

int ring_open_for(struct ring *ring, int map_fd, size_t size, size_t largest_record);

static inline int ring_open(struct ring *ring, int map_fd, size_t size)
{
    return ring_open_for(ring, map_fd, size, MAX_RECORD_BYTES);
}

/* Safe on a ring that is all zeroes. */
void ring_close(struct ring *ring);

/* The position after the last record reserved so far. */
uint64_t ring_end(const struct ring *ring);
/* The position of the next record to be read. */
uint64_t ring_start(const struct ring *ring);
uint64_t ring_waiting(const struct ring *ring);

typedef void ring_visitor(void *context, const void *record, size_t size);

/* Visits about `most` bytes of the records before `end`. Returns whether it got to `end`. */
bool ring_read(struct ring *ring, uint64_t end, size_t most, ring_visitor *visit, void *context);
