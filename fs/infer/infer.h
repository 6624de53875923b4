/* Writes a spec for a source that has none. Its warnings are comments, which go to the reporter too. */
#ifndef FEEDFS_FS_INFER_INFER_H
#define FEEDFS_FS_INFER_INFER_H

#include "codec/base/text.h"
#include "fs/source/source.h"

/* Reads every record, unless the store has the result of an earlier run. `options` are the source's own. */
feedfs_status infer_spec(struct source *source, const struct source_options *options, struct text *yaml,
                         feedfs_error *err);

struct engine_options;

/* The same for a person to save: the overrides of `flags` are written in, and with `normalize` so are the
 * means and stds of the training view, which an engine opened with `flags` measures. */
feedfs_status infer_edited_spec(struct source *source, const struct source_options *options,
                                const struct engine_options *flags, bool normalize, struct text *yaml,
                                feedfs_error *err);

#endif
