/* https:// addresses in `files`. A server cannot be listed, so a pattern has to spell out its names. */
#ifndef FEEDFS_FS_SOURCE_FINDING_ADDRESS_PATTERNS_H
#define FEEDFS_FS_SOURCE_FINDING_ADDRESS_PATTERNS_H

#include "fs/source/finding/braces.h"

/* Visits the bare address of each file that the pattern's braces and `@N` stand for. A wildcard, or too many
 * files, is a spec error. */
feedfs_status address_pattern_expand(const char *pattern, alternative_visitor *visit, void *context,
                                     feedfs_error *err);

#endif
