/* Learns from a source's records: a spec, whose warnings are comments and notices, or a vocabulary. */
#ifndef FEEDFS_FS_INFER_INFER_H
#define FEEDFS_FS_INFER_INFER_H

#include "codec/base/string_map.h"
#include "fs/engine/engine.h"

/* Reads every record, unless the store has the result of an earlier run. `options` are the source's own. */
feedfs_status infer_spec(struct source *source, const struct source_options *options, struct text *yaml,
                         feedfs_error *err);

/* The same for a person to save: the overrides of `flags` are written in, and with `normalize` so are the
 * means and stds of the training view, which an engine opened with `flags` measures. */
feedfs_status infer_edited_spec(struct source *source, const struct source_options *options,
                                const struct engine_options *flags, bool normalize, struct text *yaml,
                                feedfs_error *err);

/* Adds a uint64_t count for each value in the records that `view` serves, or in every shard if it is NULL.
 * Integers count as their decimal text. The view's vocabularies need not be loaded. */
feedfs_status count_feature_values(struct string_map *counts, struct slice feature,
                                   const struct spec_view *view, const struct engine_options *options,
                                   feedfs_error *err);

#endif
