/* A growing array. All zeroes is empty. Pushing may move the items. The macros evaluate `vec` more
 * than once. */
#pragma once

#include "base/mem.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `wanted` items; new room is zeroed. */
#define vec_reserve(vec, wanted)                                                                   \
    ((void)((wanted) > (vec)->capacity &&                                                          \
            ((vec)->items =                                                                        \
                 vec_grow((vec)->items, &(vec)->capacity, (wanted), sizeof *(vec)->items))))

#define vec_push(vec, ...)                                                                         \
    do {                                                                                           \
        vec_reserve(vec, (vec)->count + 1);                                                        \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                \
        (vec)->count++;                                                                            \
    } while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* Declares `item` as a pointer to each item in turn. */
#define vec_each(item, vec)                                                                        \
    for (__typeof__(*(vec)->items) *item = (vec)->items; /* NOLINT(bugprone-macro-parentheses) */  \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* -1, 0 or 1, for sorting. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));
