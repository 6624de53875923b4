/* What the users of a source see of a shard. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_SHARD_H
#define FEEDFS_FS_SOURCE_SHARDS_SHARD_H

#include "codec/base/digest.h"
#include "codec/base/error.h"

/* An indexed shard. These fields never change, and it lives as long as its source. */
struct shard {
    const char *name; /* relative to source_folder */
    uint64_t records;
    uint64_t bytes;         /* of those records with their framing, after inflating */
    struct digest contents; /* of each record's length and stored checksum */
    /* Damage can change a payload and leave `contents` as it was. So the keys of what is cached also hold a
     * stamp: a digest of the file's size, mtime and ctime, and of which payloads were bad when all were last
     * checked. */
    struct digest stamp, sample_stamp; /* for tables; for samples */
    bool compressed;
    const feedfs_error *damage; /* where and why the records end early (a broken length, a cut), or NULL */
    uint64_t lost_bytes;        /* about how many follow the damage */
    struct entry_file *entry_points;
    struct shard_state *state;
};

/* For the key of a table that follows from the shard's records. */
static inline void shard_add_to_key(struct digest *key, const struct shard *shard)
{
    digest_add(key, (const struct digest[]){shard->contents, shard->stamp}, 2 * sizeof(struct digest));
}

#endif
