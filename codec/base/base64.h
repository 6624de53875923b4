/* Base64 as in RFC 4648. */
#ifndef FEEDFS_CODEC_BASE_BASE64_H
#define FEEDFS_CODEC_BASE_BASE64_H

#include "codec/base/arena.h"
#include "codec/base/error.h"
#include "codec/base/text.h"

void base64_encode(struct text *text, struct slice bytes);

enum base64_dialect {
    BASE64_YAML, /* passes over spaces and control characters */
    BASE64_JSON, /* passes over line breaks, and takes the URL-safe alphabet too */
};

/* Padding is optional. `bytes` lives in `arena`, and is followed by a NUL. Bad digits are a data error. */
feedfs_status base64_decode(struct slice digits, enum base64_dialect dialect, struct slice *bytes,
                            struct arena *arena, feedfs_error *err);

#endif
