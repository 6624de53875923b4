/* Finds the segments that hold a set's samples, points locations at them, and reads from them. */
#ifndef FEEDFS_CACHE_SAMPLES_CATALOG_H
#define FEEDFS_CACHE_SAMPLES_CATALOG_H

#include "cache/samples/state.h"

/* Gives the set its own folder. False if memory runs out. */
bool catalog_start(struct sample_set *set);
void catalog_end(struct sample_set *set);

/* Loads the tables of segments that were published since the last scan. */
void catalog_scan(struct sample_set *set);

/* Makes sure that the set's own folder is there and is marked as in use. The caller holds the quota. */
void catalog_enter_own(struct sample_set *set);

/* Numbers a segment that this process is about to write. */
bool catalog_add_own(struct sample_set *set, struct digest id, uint32_t *number);

/* Marks as lost the segments that are not in their folders; true if there is one. None may be unpublished. */
bool catalog_find_lost(struct samples *samples);

/* How many bytes were read, 0 on failure, and -1 for a shortage that is not the file's fault. Thread-safe. */
ssize_t catalog_read(struct samples *samples, uint32_t number, void *buffer, size_t size, uint64_t offset);

/* The shard of the set that a row of the folder belongs to, if there is one and it has that record. */
static inline const struct folder_shard *known_folder_resolve(const struct known_folder *folder,
                                                              struct segment_row row)
{
    if (row.shard >= folder->count)
        return NULL;
    const struct folder_shard *found = &folder->shards[row.shard];
    return found->shard && row.record < found->shard->records ? found : NULL;
}

#endif
