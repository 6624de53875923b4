#include "codec/base/string_map.h"

#include <stdlib.h>
#include <xxhash.h>

struct string_bucket {
    uint32_t hash;
    uint32_t number; /* of the entry, from 1; 0 is a free bucket */
};

static struct string_bucket *bucket_of(const struct string_map *map, struct slice key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct string_bucket *bucket = &map->buckets[at & (2 * map->capacity - 1)];
        if (!bucket->number ||
            (bucket->hash == hash && slice_equal(map->entries[bucket->number - 1].key, key)))
            return bucket;
    }
}

void *string_map_find(const struct string_map *map, struct slice key)
{
    uint32_t number = map->count ? bucket_of(map, key, XXH3_64bits(key.data, key.size))->number : 0;
    return number ? map->entries[number - 1].value : NULL;
}

static bool grow(struct string_map *map)
{
    size_t before = map->capacity, capacity = before ? 2 * before : 16;
    struct string_entry *entries =
        capacity <= INT32_MAX ? reallocarray(map->entries, capacity, sizeof *entries) : NULL;
    if (!entries)
        return false;
    map->entries = entries;
    struct string_bucket *old = map->buckets, *buckets = calloc(2 * capacity, sizeof *buckets);
    if (!buckets)
        return false;
    map->buckets = buckets;
    map->capacity = capacity;
    for (size_t i = 0; i < 2 * before; i++) {
        if (old[i].number)
            *bucket_of(map, entries[old[i].number - 1].key, old[i].hash) = old[i];
    }
    free(old);
    return true;
}

void *string_map_add(struct string_map *map, struct slice key, size_t value_size)
{
    if (map->count == map->capacity && !grow(map))
        return NULL;
    uint32_t hash = XXH3_64bits(key.data, key.size);
    struct string_bucket *bucket = bucket_of(map, key, hash);
    if (!bucket->number) {
        struct string_entry entry = {{arena_copy(&map->memory, key.data, key.size), key.size},
                                     arena_zeroed(&map->memory, 1, value_size)};
        if (!entry.key.data || !entry.value)
            return NULL;
        map->entries[map->count++] = entry;
        *bucket = (struct string_bucket){hash, map->count};
    }
    return map->entries[bucket->number - 1].value;
}

void string_map_free(struct string_map *map)
{
    free(map->entries);
    free(map->buckets);
    arena_free(&map->memory);
    *map = (struct string_map){0};
}
