/* Where features first turn up. A scan may leave a shard's sightings in the store, which spares the search
 * for a feature that the first records lack. */
#ifndef FEEDFS_FS_DATASET_SIGHTINGS_H
#define FEEDFS_FS_DATASET_SIGHTINGS_H

#include <stdatomic.h>

#include "cache/store.h"
#include "codec/plan/wanted.h"
#include "fs/source/shards/shard.h"

#define NOT_SIGHTED UINT64_MAX

/* For one feature, the number of the first record that gives each degree of evidence. Past the first with
 * values, the lesser degrees may be overlooked. */
struct sightings {
    _Atomic uint64_t first[EVIDENCE_VALUES + 1];
};

void sightings_clear(struct sightings *sightings, size_t count);

/* These two are thread-safe. `start` is the number of the record that `others` calls 0. */
void sightings_note(struct sightings *sightings, struct feature feature, uint64_t number);
void sightings_merge(struct sightings *sightings, const struct sightings *others, uint64_t start);

/* Adds the features whose faults make a search pass over a record. */
void sightings_add_wanted(struct digest *key, const struct wanted_features *wanted);

/* One for each wanted key, in the whole shard. The first gives NULL if there are none; the caller frees. */
struct sightings *sightings_load(struct store *store, const struct wanted_features *wanted,
                                 const struct shard *shard);
void sightings_save(struct store *store, const struct wanted_features *wanted, const struct shard *shard,
                    const struct sightings *sightings);

#endif
