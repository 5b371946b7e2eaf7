/* The few of a target's names that are nearest to one that was not found: mistyped, or lacking its
 * class or package. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NEARBY_MOST 3

struct nearby {
    char *wanted; /* in lower case, without glob characters */
    size_t count;
    struct nearby_name {
        char *name;
        size_t distance;
    } best[NEARBY_MOST];
};

struct nearby nearby_start(const char *pattern);
/* A quick test on a mangled symbol, to spare demangling most. */
bool nearby_may_hold(const struct nearby *nearby, const char *symbol);
void nearby_offer(struct nearby *nearby, const char *name);
/* "did you mean 'a' or 'b'?", or NULL if nothing was near. Frees the rest; the caller frees it. */
char *nearby_finish(struct nearby *nearby);
