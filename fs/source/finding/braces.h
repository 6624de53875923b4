/* `{a,b}` and `{000..127}` in a pattern, as a shell expands them. */
#ifndef FEEDFS_FS_SOURCE_FINDING_BRACES_H
#define FEEDFS_FS_SOURCE_FINDING_BRACES_H

#include "fs/source/finding/listing.h"

/* The string lasts until it returns. */
typedef feedfs_status alternative_visitor(void *context, const char *alternative, feedfs_error *err);

/* Visits each pattern that `pattern` stands for. That is the same pointer alone if it has no braces to
 * expand, or finds files as it is written. Past a limit it is a spec error, and nothing is visited.
 * `listing` is NULL for an address. */
feedfs_status braces_expand(const struct listing *listing, const char *pattern, alternative_visitor *visit,
                            void *context, feedfs_error *err);

#endif
