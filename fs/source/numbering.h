/* Finds the gaps in sets of shards that are named like "train-00003-of-00008". */
#ifndef FEEDFS_FS_SOURCE_NUMBERING_H
#define FEEDFS_FS_SOURCE_NUMBERING_H

#include "codec/base/text.h"
#include "fs/source/source.h"

/* `shards` are those that source_select found for `patterns`. Appends a printable line for each set that
 * lacks a shard which the patterns would have picked. A SOURCE that is one file lacks none. */
feedfs_status source_describe_gaps(const struct source *source, const char *const *patterns,
                                   size_t pattern_count, struct shard_list shards, struct text *lines,
                                   feedfs_error *err);

#endif
