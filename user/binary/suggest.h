/* The few names nearest to one that was not found. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SUGGEST_MOST 3

struct suggestions {
    char *wanted; /* in lower case, without glob characters */
    size_t count;
    struct suggestion {
        char *name;
        size_t distance;
    } best[SUGGEST_MOST];
};

struct suggestions suggest_start(const char *pattern);
/* A quick test on a mangled symbol, to spare demangling most. */
bool suggest_may_be_near(const struct suggestions *suggestions, const char *symbol);
void suggest_offer(struct suggestions *suggestions, const char *name);
/* "did you mean 'a' or 'b'?", or NULL if nothing was near. Frees the rest; the caller frees it. */
char *suggest_finish(struct suggestions *suggestions);
