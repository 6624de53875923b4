/* The hash table behind a feature_finder. A lookup costs the same in whatever order the keys come. */
#ifndef FEEDFS_CODEC_FEATURE_TABLE_H
#define FEEDFS_CODEC_FEATURE_TABLE_H

#include "codec/example.h"

#define FEATURE_UNWANTED SIZE_MAX

/* Up to 16 bytes, the first and last eight and the size are the whole name. */
struct name_words {
    uint64_t head, tail;
};

struct feature_table_entry {
    struct name_words words;
    const uint8_t *name; /* NULL in an empty entry */
    uint32_t size, index;
};

struct feature_table {
    struct feature_table_entry *entries;
    uint64_t multiplier;
    unsigned shift;
    size_t mask;
};

struct feature_finder {
    struct feature_table features, lists;
    size_t count;
    bool wants_lists;
};

/* Reads eight bytes of a shorter name too, which READ_SLACK allows. */
static inline struct name_words name_words(struct slice name)
{
    static const uint64_t masks[9] = {0,
                                      0xff,
                                      0xffff,
                                      0xffffff,
                                      0xffffffff,
                                      0xffffffffff,
                                      0xffffffffffff,
                                      0xffffffffffffff,
                                      0xffffffffffffffff};
    size_t head_size = name.size < 8 ? name.size : 8;
    return (struct name_words){load_u64(name.data) & masks[head_size],
                               load_u64(name.data + name.size - head_size) & masks[head_size]};
}

static inline size_t feature_table_home(const struct feature_table *table, struct slice name,
                                        struct name_words words)
{
    uint64_t hash = (words.head + name.size) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = 8; at + 8 < name.size; at += 8)
        hash = ((hash ^ hash >> 32) + load_u64(name.data + at)) * UINT64_C(0x9e3779b97f4a7c15);
    return ((hash ^ hash >> 32) + words.tail) * table->multiplier >> table->shift;
}

static inline size_t feature_table_find(const struct feature_table *table, struct slice name)
{
    struct name_words words = name_words(name);
    for (size_t at = feature_table_home(table, name, words);; at = (at + 1) & table->mask) {
        const struct feature_table_entry *entry = &table->entries[at];
        uint64_t difference =
            (entry->words.head ^ words.head) | (entry->words.tail ^ words.tail) | (entry->size ^ name.size);
        if (!entry->name)
            return FEATURE_UNWANTED;
        if (difference == 0 && (name.size <= 16 || memcmp(entry->name, name.data, name.size) == 0))
            return entry->index;
    }
}

#endif
