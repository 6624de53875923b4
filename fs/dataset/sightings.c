#include "fs/dataset/sightings.h"

#include <stdlib.h>

void sightings_clear(struct sightings *sightings, size_t count)
{
    memset(sightings, 0xff, count * sizeof *sightings);
}

static void lower_to(_Atomic uint64_t *least, uint64_t number)
{
    uint64_t seen = atomic_load(least);
    while (number < seen && !atomic_compare_exchange_weak(least, &seen, number)) {
    }
}

void sightings_note(struct sightings *sightings, struct feature feature, uint64_t number)
{
    enum feature_kind kind;
    if (number < sightings->first[EVIDENCE_VALUES])
        lower_to(&sightings->first[feature_evidence(feature, &kind)], number);
}

void sightings_merge(struct sightings *sightings, const struct sightings *others, uint64_t start)
{
    for (enum evidence evidence = EVIDENCE_NONE; evidence <= EVIDENCE_VALUES; evidence++) {
        if (others->first[evidence] != NOT_SIGHTED)
            lower_to(&sightings->first[evidence], start + others->first[evidence]);
    }
}

void sightings_add_wanted(struct digest *key, const struct wanted_features *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        digest_add(key, wanted->keys[i].name.data, wanted->keys[i].name.size);
        /* Under 1, version 0.1.0 may have stored a feature list as empty when memory ran out. */
        digest_add_number(key, wanted->keys[i].in_lists ? 2 : 0);
    }
}

static struct digest shard_key(const struct wanted_features *wanted, const struct shard *shard)
{
    struct digest key = {0};
    digest_add_string(&key, "sightings in a shard 1");
    shard_add_to_key(&key, shard);
    sightings_add_wanted(&key, wanted);
    return key;
}

struct sightings *sightings_load(struct store *store, const struct wanted_features *wanted,
                                 const struct shard *shard)
{
    void *stored = NULL;
    size_t size = 0;
    if (store_load_table(store, shard_key(wanted, shard), &stored, &size) &&
        size == wanted->count * sizeof(struct sightings))
        return stored;
    free(stored);
    return NULL;
}

void sightings_save(struct store *store, const struct wanted_features *wanted, const struct shard *shard,
                    const struct sightings *sightings)
{
    store_save_table(store, shard_key(wanted, shard), sightings, wanted->count * sizeof *sightings);
}
