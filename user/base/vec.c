#include "base/vec.h"

#include <string.h>

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t old = *capacity;

    *capacity = wanted > 2 * old ? wanted : 2 * old;
    char *grown = mem_resize(items, *capacity, item_size);
    memset(grown + old * item_size, 0, (*capacity - old) * item_size);
    return grown;
}
