/* Proves which instructions of a function can be patched, and shares out its padding among them.
 *
 * Each is also safe for a uprobe, which stands in wherever the patch is not in place. */
#pragma once

#include "code/graph.h"

struct patch_gap {
    uint64_t start, end; /* what is still free of it */
    uint64_t unwind_row; /* see struct code_view */
};

struct patch_place {
    struct code_patch patch; /* a hop has no distance until it is claimed */
    uint8_t uprobe_handling;
    uint64_t unwind_row; /* of one that needs a hop */
};

/* All zeroes has no places. */
struct patch_places {
    struct code_graph *graph;
    struct patch_place *nodes;
    VEC(struct patch_gap) gaps;
    bool preferred, borrowed;
};

/* The graph must have been analysed. */
void patch_places_find(struct patch_places *places, struct code_graph *graph);
void patch_places_free(struct patch_places *places);

/* Adds the padding of the functions around this one, unless that has been done or there is none.
 * They may want it too: of patches that overlap, only one can be made. */
bool patch_places_borrow(struct patch_places *places);

/* While on, the search for sites sees a place that needs no hop as emulated, one that does as
 * stepped, and every other instruction as unsafe. */
void patch_places_prefer(struct patch_places *places, bool on);

/* Gives each site its patch. If one of them can have none, its instruction stops being a place,
 * the others are left as they were, and the search should be made again. */
bool patch_places_claim(struct patch_places *places, struct code_site *sites, size_t count);
/* Frees the padding of a site that was claimed, and is not wanted after all. */
void patch_places_release(struct patch_places *places, const struct code_site *site);
