#include "codec/record/feature_table.h"

#include "codec/base/random.h"

size_t feature_table_search(const struct feature_table *table, struct slice name)
{
    struct name_words words = name_words(name);
    for (size_t at = feature_table_home(table, name, words);; at = (at + 1) & table->mask) {
        const struct feature_table_entry *entry = &table->entries[at];
        if (!entry->name ||
            (entry_starts_as(entry, name, words) && memcmp(entry->name, name.data, name.size) == 0))
            return entry->index;
    }
}

/* Returns how many entries were stepped over, which is 0 for a perfect hash. */
static size_t fill(struct feature_table *table, const struct feature_key *keys, size_t count, bool lists)
{
    size_t collisions = 0;
    for (size_t at = 0; at <= table->mask; at++)
        table->entries[at] = (struct feature_table_entry){.index = FEATURE_UNWANTED};
    for (size_t i = 0; i < count; i++) {
        if (keys[i].in_lists != lists)
            continue;
        struct slice name = keys[i].name;
        struct name_words words = name_words(name);
        size_t at = feature_table_home(table, name, words);
        for (; table->entries[at].name; at = (at + 1) & table->mask)
            collisions++;
        table->entries[at] = (struct feature_table_entry){words, name.data, name.size, i};
    }
    return collisions;
}

/* Tries several hashes and keeps the one with the fewest collisions, which cost mispredicted branches. */
static bool build(struct feature_table *table, const struct feature_key *keys, size_t count, bool lists,
                  struct arena *arena)
{
    size_t members = 0;
    for (size_t i = 0; i < count; i++)
        members += keys[i].in_lists == lists;
    unsigned bits = 3;
    while (((size_t)1 << bits) < 4 * members)
        bits++;
    *table = (struct feature_table){.shift = 64 - bits, .mask = ((size_t)1 << bits) - 1};
    table->entries = arena_alloc(arena, (table->mask + 1) * sizeof *table->entries);
    if (!table->entries)
        return false;

    struct rng rng = {0};
    uint64_t best = 0;
    size_t fewest = SIZE_MAX;
    for (size_t tries = min_u64(512, 1 + 65536 / (count + 1)); tries > 0 && fewest > 0; tries--) {
        table->multiplier = rng_next(&rng) | 1;
        size_t collisions = fill(table, keys, count, lists);
        if (collisions < fewest) {
            fewest = collisions;
            best = table->multiplier;
        }
    }
    table->multiplier = best;
    fill(table, keys, count, lists);
    return true;
}

const struct feature_finder *feature_finder_new(const struct feature_key *keys, size_t count,
                                                struct arena *arena)
{
    struct feature_finder *finder = arena_zeroed(arena, 1, sizeof *finder);
    struct feature_key *copies = arena_zeroed(arena, count, sizeof *copies);
    if (!finder || !copies)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        copies[i] = keys[i];
        copies[i].name.data = arena_copy(arena, keys[i].name.data, keys[i].name.size);
        if (!copies[i].name.data)
            return NULL;
        finder->wants_lists |= keys[i].in_lists;
    }
    finder->count = count;
    bool built = build(&finder->features, copies, count, false, arena) &&
                 build(&finder->lists, copies, count, true, arena);
    return built ? finder : NULL;
}
