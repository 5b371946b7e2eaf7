#include "base/map.h"

#include "base/mem.h"

#include <stdbool.h>
#include <string.h>

#define LARGE_CAPACITY (1 << 17)

static size_t home(const struct map *map, uint64_t a, uint64_t b)
{
    uint64_t hash = (a * UINT64_C(0x9e3779b97f4a7c15)) ^ b;

    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return (hash >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static struct map_entry *find(const struct map *map, uint64_t a, uint64_t b)
{
    size_t at = home(map, a, b);

    while (map->entries[at].value && (map->entries[at].a != a || map->entries[at].b != b))
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

void *map_get(const struct map *map, uint64_t a, uint64_t b)
{
    return map->count ? find(map, a, b)->value : NULL;
}

void map_prefetch(const struct map *map, uint64_t a, uint64_t b)
{
    if (map->count)
        __builtin_prefetch(&map->entries[home(map, a, b)]);
}

static void grow(struct map *map)
{
    struct map old = *map;

    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = mem_alloc(map->capacity, sizeof *map->entries);
    map_each (entry, &old)
        *find(map, entry->a, entry->b) = *entry;
    free(old.entries);
}

/* In a large table, memory matters more than a few neighbours to pass. */
static bool is_full(const struct map *map)
{
    return map->capacity < LARGE_CAPACITY ? 2 * map->count >= map->capacity
                                          : 5 * map->count >= 4 * map->capacity;
}

void map_put(struct map *map, uint64_t a, uint64_t b, void *value)
{
    if (is_full(map))
        grow(map);
    struct map_entry *entry = find(map, a, b);
    map->count += !entry->value;
    *entry = (struct map_entry){a, b, value};
}

void *map_remove(struct map *map, uint64_t a, uint64_t b)
{
    struct map_entry *entry = map->count ? find(map, a, b) : NULL;

    if (!entry || !entry->value)
        return NULL;
    void *value = entry->value;
    size_t mask = map->capacity - 1, hole = (size_t)(entry - map->entries);

    /* Close the hole, so that no tombstones pile up in a table that churns. */
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t from_home = (at - home(map, map->entries[at].a, map->entries[at].b)) & mask;

        if (from_home >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

void map_free_values(struct map *map)
{
    map_each (entry, map)
        free(entry->value);
    map_free(map);
}

struct map_entry *map_next(const struct map *map, struct map_entry *previous)
{
    for (size_t at = previous ? (size_t)(previous - map->entries) + 1 : 0; at < map->capacity; at++)
        if (map->entries[at].value)
            return &map->entries[at];
    return NULL;
}

uint64_t map_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t map_hash_text(const char *text)
{
    return map_hash(MAP_HASH_START, text, strlen(text));
}

uint64_t map_hash_piece(uint64_t hash, const char *text)
{
    return text ? map_hash(hash, text, strlen(text) + 1) : map_hash(hash, "", 1);
}
