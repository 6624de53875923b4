/* Base64 as in RFC 4648. */
#ifndef FEEDFS_TOOLS_RECORDS_BASE64_H
#define FEEDFS_TOOLS_RECORDS_BASE64_H

#include "codec/base/arena.h"
#include "codec/base/error.h"
#include "codec/base/text.h"

void base64_encode(struct text *text, struct slice bytes);

/* Takes the URL-safe alphabet too. Line breaks and padding may be there or not. */
feedfs_status base64_decode(struct slice digits, struct slice *bytes, struct arena *arena, feedfs_error *err);

#endif
