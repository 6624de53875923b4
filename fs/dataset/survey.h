/* Makes a shard's record tables from the pieces of its scan. Where the parts begin is known only at the end,
 * so until then what was found of each record is noted in a draft in the store. */
#ifndef FEEDFS_FS_DATASET_SURVEY_H
#define FEEDFS_FS_DATASET_SURVEY_H

#include "cache/folder.h"
#include "codec/base/vector.h"
#include "fs/dataset/dataset.h"
#include "fs/source/shards/listener.h"

/* The notes on some neighbouring records, which lie together in the draft. */
struct survey_page {
    struct digest table_key;
    uint64_t first, count;
    uint64_t offset;
};

/* The fields are its own. */
struct survey {
    struct source *source;
    struct store *store;
    pthread_mutex_t lock;
    VECTOR(uint8_t) first_bytes; /* of the notes, which spare a small shard the draft */
    struct store_draft draft;
    uint64_t size; /* of all notes */
    _Atomic bool has_failed;
    VECTOR(struct survey_page) pages;
};

void survey_open(struct survey *survey, struct source *source, struct store *store);
void survey_close(struct survey *survey);

/* Thread-safe, and never waits for memory: what finds none is left out. Give it a piece only once for each
 * table key. */
void survey_take(struct survey *survey, const struct plan *plan, const struct scan_piece *piece);

/* Saves the table of each part of which it has taken nearly all records under the plan's key. */
void survey_save(struct survey *survey, const struct plan *plan, struct shard *shard);

#endif
