/* The hash table behind a feature_finder. A lookup costs the same in whatever order the keys come.
 * With an ordinary table (XXH3 and memcmp), records of 40 scalars take 1.4 times the CPU time. */
#ifndef FEEDFS_CODEC_RECORD_FEATURE_TABLE_H
#define FEEDFS_CODEC_RECORD_FEATURE_TABLE_H

#include "codec/record/example.h"

#define FEATURE_UNWANTED UINT32_MAX

#define NAME_WORDS_BYTES 16

/* A name's first bytes, and zeros after a shorter one. */
struct name_words {
    uint64_t low, high;
};

struct feature_table_entry {
    struct name_words words;
    const uint8_t *name; /* NULL in an empty entry, whose index is FEATURE_UNWANTED */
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

/* Reads past the end of a short name, which READ_SLACK allows. */
static inline struct name_words name_words(struct slice name)
{
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    const uint8_t *mask =
        (const uint8_t *)ones_then_zeros + NAME_WORDS_BYTES - min_u64(name.size, NAME_WORDS_BYTES);
    return (struct name_words){load_u64(name.data) & load_u64(mask),
                               load_u64(name.data + 8) & load_u64(mask + 8)};
}

/* The entry at which the search for a name starts. */
static inline size_t feature_table_home(const struct feature_table *table, struct slice name,
                                        struct name_words words)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = words.low ^ __builtin_bswap64(words.high * odd);
    for (size_t at = NAME_WORDS_BYTES; UNLIKELY(at < name.size); at += 8)
        hash = __builtin_bswap64(hash * odd) ^ load_u64(name.data + min_u64(at, name.size - 8));
    return hash * table->multiplier >> table->shift;
}

static inline bool entry_starts_as(const struct feature_table_entry *entry, struct slice name,
                                   struct name_words words)
{
    return ((entry->words.low ^ words.low) | (entry->words.high ^ words.high) | (entry->size ^ name.size)) ==
           0;
}

size_t feature_table_search(const struct feature_table *table, struct slice name);

/* The key's index, or FEATURE_UNWANTED. A short name is nearly always settled by the first entry tried. */
static inline size_t feature_table_find(const struct feature_table *table, struct slice name)
{
    if (LIKELY(name.size <= NAME_WORDS_BYTES)) {
        struct name_words words = name_words(name);
        const struct feature_table_entry *entry = &table->entries[feature_table_home(table, name, words)];
        if (LIKELY(entry_starts_as(entry, name, words)) || !entry->name)
            return entry->index;
    }
    return feature_table_search(table, name);
}

#endif
