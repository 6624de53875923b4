/* A growing table from byte strings to values of one size, in the order added. Not thread-safe. */
#ifndef FEEDFS_CODEC_BASE_STRING_MAP_H
#define FEEDFS_CODEC_BASE_STRING_MAP_H

#include "codec/base/arena.h"
#include "codec/base/string_index.h"

struct string_entry {
    struct slice key; /* a copy, followed by a NUL */
    void *value;
};

/* Starts as {0}. Keys and values stay in place until it is freed. */
struct string_map {
    struct string_entry *entries;
    size_t count, capacity;
    struct string_index index;
    struct arena memory;
};

/* NULL if there is no such key. */
void *string_map_find(const struct string_map *map, struct slice key);

/* The key's value, which is zeroed if it is new. NULL when out of memory. */
void *string_map_add(struct string_map *map, struct slice key, size_t value_size);

/* Adds the key, or replaces its value. False when out of memory. */
bool string_map_put(struct string_map *map, struct slice key, const void *value, size_t value_size);

/* Leaves it {0}. */
void string_map_free(struct string_map *map);

#endif
