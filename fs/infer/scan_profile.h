/* Makes a shard's profile from the pieces of its scan, which come in any order. */
#ifndef FEEDFS_FS_INFER_SCAN_PROFILE_H
#define FEEDFS_FS_INFER_SCAN_PROFILE_H

#include "fs/infer/stored_profile.h"
#include "fs/source/shards/listener.h"

/* The caller sets the first three fields, and zeroes the others. */
struct scan_profile {
    pthread_mutex_t lock;
    bool integer_ranges;
    uint64_t repeat_bytes; /* of all shards, if they are to be searched for repeats; otherwise 0 */

    struct stretch *stretches; /* of records whose profiles are merged; none touches another */
    struct stored_profile result;
    _Atomic bool has_failed;
};

/* Thread-safe. False once there will be no profile. */
bool scan_profile_take(struct scan_profile *scan, const struct scan_piece *piece);

/* Once all pieces are taken: the profile, or NULL if it lacks some of the shard. */
const struct data_profile *scan_profile_whole(const struct scan_profile *scan, const struct shard *shard);

/* Saves the profile if it is the one that profile_shards would make, and frees it. `shard` may be NULL. */
void scan_profile_end(struct scan_profile *scan, struct store *store, const struct shard *shard);

#endif
