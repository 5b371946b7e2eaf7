/* "Did you mean": finds the candidate nearest to a mistyped name. */
#pragma once

#include <stddef.h>

#define NEAR_MAX_NAME 255 /* longer names are never near */

/* Set `wanted` and leave the rest zero. `best` stays NULL if no candidate is near enough. */
struct near {
    const char *wanted;
    const char *best; /* not a copy */
    size_t distance;
};

/* Case is ignored, and two swapped neighbours are one slip. The first of equals wins. */
void near_offer(struct near *near, const char *candidate);
