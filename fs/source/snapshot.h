/* Digests that change when a source's shards do, and not when a log is written beside them. */
#ifndef FEEDFS_FS_SOURCE_SNAPSHOT_H
#define FEEDFS_FS_SOURCE_SNAPSHOT_H

#include "fs/source/source.h"

/* Marks the listed files that the patterns pick, or all without any. Adds those that they name by address,
 * for which their servers are asked. */
feedfs_status snapshot_add_view(struct digest *digest, struct source *source, const char *const *patterns,
                                size_t pattern_count, feedfs_error *err);

/* Then adds the marked files that may be shards, and whether the caller may read each. `is_metadata`, which
 * may be NULL, picks more by their names. */
void snapshot_add_listing(struct digest *digest, const struct source *source,
                          bool (*is_metadata)(const char *name));

#endif
