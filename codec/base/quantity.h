/* Numbers as people write them in flags and names. Each parser leaves its result alone on failure. */
#ifndef FEEDFS_CODEC_BASE_QUANTITY_H
#define FEEDFS_CODEC_BASE_QUANTITY_H

#include "codec/base/base.h"

#define MAX_THREADS 4096

/* Decimal digits and nothing else. */
bool quantity_parse_count(struct slice digits, uint64_t *value);

/* Moves `*at` past `prefix` and a number, which is padded with zeros to `width` digits and no further. */
bool quantity_take(const char **at, const char *prefix, size_t width, uint64_t *value);

/* "4096", "512M" or "1.5GiB". */
bool quantity_parse_size(const char *given, uint64_t *bytes);

#endif
