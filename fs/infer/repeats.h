/* Finds shards whose records, or their ids, are in other shards of the same view too. Records are sampled by
 * a hash of their contents, so a record's copies are in the sample if it is. */
#ifndef FEEDFS_FS_INFER_REPEATS_H
#define FEEDFS_FS_INFER_REPEATS_H

#include <pthread.h>

#include "fs/infer/data_profile.h"
#include "fs/source/source.h"

/* Starts as {0}, which samples nothing. */
struct repeats {
    uint64_t threshold; /* of the hashes that are kept */
    pthread_mutex_t lock;
    struct string_map sample; /* how often each hash came in each shard */
};

/* What one record is known by: its contents, or its id. */
#define MOST_REPEAT_SIGNS 2
struct repeat_sign {
    uint64_t hash, kind;
};

/* For so many records in all. It never rises with their number. */
uint64_t repeats_threshold(uint64_t records);

void repeats_start(struct repeats *repeats, struct shard_list shards);

/* For the record that the profiler has just been given. Thread-safe. */
feedfs_status repeats_note(struct repeats *repeats, const struct shard *shard,
                           const struct profiler *profiler, feedfs_error *err);

/* The two halves of that. The first returns how many signs it gives. */
size_t repeats_signs(const struct profiler *profiler, struct repeat_sign signs[MOST_REPEAT_SIGNS]);
feedfs_status repeats_keep(struct repeats *repeats, const struct shard *shard, struct repeat_sign sign,
                           feedfs_error *err);

/* Appends at most one line about a view's shards. */
feedfs_status repeats_describe(const struct repeats *repeats, const char *view, struct shard_list shards,
                               struct text *lines, feedfs_error *err);

void repeats_free(struct repeats *repeats);

#endif
