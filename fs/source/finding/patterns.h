/* What braces and sharded names need of plain patterns. */
#ifndef FEEDFS_FS_SOURCE_FINDING_PATTERNS_H
#define FEEDFS_FS_SOURCE_FINDING_PATTERNS_H

#include <limits.h>

#include "fs/source/finding/listing.h"

#define GLOB_SPECIALS "*?[\\"

/* Gives the pattern relative to the folder, without "." or empty parts. */
feedfs_status pattern_tidy(const struct listing *listing, const char *pattern, char tidied[PATH_MAX],
                           feedfs_error *err);

/* Whether listing_match finds anything. A pattern that it refuses finds nothing. */
bool pattern_finds_files(const struct listing *listing, const char *pattern);

/* The thread must be in the plain mode. */
bool glob_matches(const char *glob, const char *name);

/* How many names a tidied pattern is compared with: those that start as it does before any wildcard. */
size_t glob_cost(const struct listing *listing, const char *glob);

#endif
