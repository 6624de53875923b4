/* Counts a feature's values, to make a vocabulary of them. */
#ifndef FEEDFS_FS_INFER_VALUE_COUNTS_H
#define FEEDFS_FS_INFER_VALUE_COUNTS_H

#include "codec/base/string_map.h"
#include "fs/engine/engine.h"

/* Adds a uint64_t count for each value in the records that `view` serves, or in every shard if it is NULL.
 * Integers count as their decimal text. The view's vocabularies need not be loaded. */
feedfs_status count_feature_values(struct string_map *counts, struct slice feature,
                                   const struct spec_view *view, const struct engine_options *options,
                                   feedfs_error *err);

#endif
