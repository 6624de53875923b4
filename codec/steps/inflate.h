/* Strings that are zlib or gzip streams. */
#ifndef FEEDFS_CODEC_STEPS_INFLATE_H
#define FEEDFS_CODEC_STEPS_INFLATE_H

#include "codec/base/arena.h"
#include "codec/base/error.h"

/* The result lives in `memory`. Anything but a whole stream with the right checksum, which inflates to at
 * most `limit` bytes, is FEEDFS_ERR_DATA. The limit is below 4 GiB. */
feedfs_status inflate_string(struct slice *out, struct slice stream, size_t limit, struct arena *memory,
                             feedfs_error *err);

#endif
