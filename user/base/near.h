/* "Did you mean": finds the candidates nearest to a mistyped name. */
#pragma once

#include <stddef.h>

#define NEAR_MAX_NAME 255 /* longer names are never near */
#define NEAR_MOST 3

/* Set `wanted` and leave the rest zero. `best` stays NULL if no candidate is near enough. */
struct near {
    const char *wanted;
    const char *best; /* not a copy */
    size_t count;
    struct near_name {
        char name[NEAR_MAX_NAME + 1];
        size_t distance;
    } nearest[NEAR_MOST];
};

/* Case is ignored, and two swapped neighbours are one slip. The first of equals wins. */
void near_offer(struct near *near, const char *candidate);
/* For a name with a class or package, which the wanted one may lack. It may also be any part. */
void near_offer_qualified(struct near *near, const char *candidate);

/* "did you mean 'a' or 'b'?", or NULL if nothing was near. The caller frees it. */
char *near_question(const struct near *near);

/* `run` of app::Worker::run, main.run or provider:run. */
const char *near_last_part(const char *name);
