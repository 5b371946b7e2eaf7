/* A hash table from a pair of integers to a pointer that is not NULL. All zeroes is empty. It owns
 * none of its values. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t a, b;
    void *value;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

void *map_get(const struct map *map, uint64_t a, uint64_t b);
/* Starts to fetch what map_get() will look at first. */
void map_prefetch(const struct map *map, uint64_t a, uint64_t b);
void map_put(struct map *map, uint64_t a, uint64_t b, void *value);
/* Returns what was removed, or NULL. */
void *map_remove(struct map *map, uint64_t a, uint64_t b);
void map_free(struct map *map);
/* Also calls free() on each value. */
void map_free_values(struct map *map);

/* The first entry after `previous`, which is NULL to start. */
struct map_entry *map_next(const struct map *map, struct map_entry *previous);

/* The map must not change meanwhile. */
#define map_each(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, NULL); /* NOLINT(bugprone-macro-parentheses) */   \
         (entry); (entry) = map_next(map, entry))

/* 64-bit FNV-1a. Start from MAP_HASH_START, or from an earlier result to hash several pieces. */
#define MAP_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t map_hash(uint64_t hash, const void *bytes, size_t size);
/* Of one text, without its NUL. */
uint64_t map_hash_text(const char *text);
/* Adds one of several texts, with its NUL to keep them apart. NULL counts as empty. */
uint64_t map_hash_piece(uint64_t hash, const char *text);
