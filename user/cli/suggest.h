/* "Did you mean": the nearest of our own keywords to one that was mistyped. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
};

void suggest_consider(struct suggestion *suggestion, const char *keyword);
