/* Digests that change when a source's files do. No file is read for them. */
#ifndef FEEDFS_FS_SOURCE_SNAPSHOT_H
#define FEEDFS_FS_SOURCE_SNAPSHOT_H

#include "fs/source/source.h"

/* All that is listed, and whether the caller may read each file. */
void snapshot_add_listing(struct digest *digest, const struct source *source);

/* What the patterns name by address, for which their servers are asked. */
feedfs_status snapshot_add_addresses(struct digest *digest, struct source *source,
                                     const char *const *patterns, size_t pattern_count, feedfs_error *err);

#endif
