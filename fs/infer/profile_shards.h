/* Reads every record of some shards, in parallel, to give each shard a profile. */
#ifndef FEEDFS_FS_INFER_PROFILE_SHARDS_H
#define FEEDFS_FS_INFER_PROFILE_SHARDS_H

#include "fs/infer/data_profile.h"
#include "fs/source/source.h"

/* Called for each shard in order, on any thread but never on two at once. */
typedef feedfs_status shard_visitor(void *context, struct shard *shard, const struct data_profile *profile,
                                    feedfs_error *err);

feedfs_status profile_shards(struct source *source, const struct source_options *options,
                             struct shard_list shards, bool integer_ranges, shard_visitor *visit,
                             void *context, feedfs_error *err);

#endif
