/* The hash table behind string_map and vocabularies. It finds a string's place in a list that its owner
 * keeps, so that each owner can store the strings in its own way. */
#ifndef FEEDFS_CODEC_BASE_STRING_INDEX_H
#define FEEDFS_CODEC_BASE_STRING_INDEX_H

#include <xxhash.h>

#include "codec/base/base.h"

struct string_bucket {
    uint32_t check;  /* the hash's upper half */
    uint32_t number; /* the string's place, from 1; 0 is a free bucket */
};

/* The owner allocates the buckets: zeroed, a power of two of them, and at least twice as many as strings. */
struct string_index {
    struct string_bucket *buckets;
    size_t mask;
};

typedef struct slice string_getter(const void *owner, uint32_t place);

/* The key's number, or 0 if it is not there; it then gets `new_number`, unless that is 0 too. Always inlined,
 * so that `get` is no indirect call. */
static ALWAYS_INLINE uint32_t string_index_probe(const struct string_index *index, struct slice key,
                                                 uint32_t new_number, string_getter *get, const void *owner)
{
    uint64_t hash = XXH3_64bits(key.data, key.size);
    for (uint64_t at = hash;; at++) {
        struct string_bucket *bucket = &index->buckets[at & index->mask];
        if (bucket->number == 0) {
            if (new_number)
                *bucket = (struct string_bucket){hash >> 32, new_number};
            return 0;
        }
        if (bucket->check == hash >> 32 && slice_equal(get(owner, bucket->number - 1), key))
            return bucket->number;
    }
}

#endif
