/* The descriptors that <scopetop.h> leaves in a file's data, one for each marker. Opens nothing. */
#pragma once

#include "base/vec.h"
#include "bpf/markers.h"

#include <stdint.h>

struct marker_source {
    void *context;
    /* The pointer at `vaddr`, relocated. */
    uint64_t (*pointer)(void *context, uint64_t vaddr);
    /* As binary_bytes(). */
    const uint8_t *(*bytes)(void *context, uint64_t vaddr, size_t *size);
};

struct markers {
    /* Their text points into the file and their id is set. Each id occurs once. */
    VEC(struct scopetop_site_) sites;
    uint32_t newest_layout; /* if above ours, some markers could not be read */
};

/* Adds those among the `size` bytes of data that load at `vaddr`. */
void markers_scan(const uint8_t *data, size_t size, uint64_t vaddr,
                  const struct marker_source *source, struct markers *out);
