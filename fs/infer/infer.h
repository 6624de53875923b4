/* Writes a spec for a source that has none. */
#ifndef FEEDFS_FS_INFER_INFER_H
#define FEEDFS_FS_INFER_INFER_H

#include "codec/text.h"
#include "fs/source/source.h"

/* Reads every record, or what an earlier run kept of them in the store. `options` are the source's own. */
feedfs_status infer_spec(struct source *source, const struct source_options *options, bool normalize,
                         struct text *yaml, feedfs_error *err);

#endif
