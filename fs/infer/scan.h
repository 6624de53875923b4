/* Reads every record of some shards, in parallel. */
#ifndef FEEDFS_FS_INFER_SCAN_H
#define FEEDFS_FS_INFER_SCAN_H

#include "fs/infer/survey.h"
#include "fs/source/source.h"

/* Called for each shard in order, on any thread but never on two at once. */
typedef feedfs_status shard_visitor(void *context, struct shard *shard, const struct source_profile *survey,
                                    feedfs_error *err);

feedfs_status scan_shards(struct source *source, const struct source_options *options,
                          struct shard_list shards, bool integer_ranges, shard_visitor *visit, void *context,
                          feedfs_error *err);

#endif
