#include "codec/base/string_map.h"

#include <stdlib.h>

static struct slice key_at(const void *map, uint32_t place)
{
    return ((const struct string_map *)map)->entries[place].key;
}

void *string_map_find(const struct string_map *map, struct slice key)
{
    uint32_t number = map->count ? string_index_probe(&map->index, key, 0, key_at, map) : 0;
    return number ? map->entries[number - 1].value : NULL;
}

static bool grow(struct string_map *map)
{
    size_t capacity = max_u64(2 * map->capacity, 16);
    struct string_entry *entries =
        capacity <= INT32_MAX ? reallocarray(map->entries, capacity, sizeof *entries) : NULL;
    if (!entries)
        return false;
    map->entries = entries;
    struct string_bucket *buckets = calloc(2 * capacity, sizeof *buckets);
    if (!buckets)
        return false;
    free(map->index.buckets);
    map->index = (struct string_index){buckets, 2 * capacity - 1};
    map->capacity = capacity;
    for (size_t i = 0; i < map->count; i++)
        string_index_probe(&map->index, entries[i].key, i + 1, key_at, map);
    return true;
}

void *string_map_add(struct string_map *map, struct slice key, size_t value_size)
{
    void *value = string_map_find(map, key);
    if (value || (map->count == map->capacity && !grow(map)))
        return value;
    struct string_entry entry = {{arena_copy(&map->memory, key.data, key.size), key.size},
                                 arena_zeroed(&map->memory, 1, value_size)};
    if (!entry.key.data || !entry.value)
        return NULL;
    map->entries[map->count++] = entry;
    string_index_probe(&map->index, key, map->count, key_at, map);
    return entry.value;
}

bool string_map_put(struct string_map *map, struct slice key, const void *value, size_t value_size)
{
    void *kept = string_map_add(map, key, value_size);
    return kept && memcpy(kept, value, value_size);
}

void string_map_free(struct string_map *map)
{
    free(map->entries);
    free(map->index.buckets);
    arena_free(&map->memory);
    *map = (struct string_map){0};
}
