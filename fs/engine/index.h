/* Making a portable index: an engine is opened as for serving, and what it had to find out is written down.
 */
#ifndef FEEDFS_FS_ENGINE_INDEX_H
#define FEEDFS_FS_ENGINE_INDEX_H

#include "fs/engine/engine.h"
#include "fs/source/publishing.h"

/* It starts from the options' portable index, or else from the one in `folder`, or else from the source's. */
feedfs_status engine_write_index(const struct engine_options *options, const char *folder,
                                 struct published *totals, feedfs_error *err);

#endif
