/* Which files our decoder takes, as far as their headers tell. */
#ifndef FEEDFS_CODEC_JPEG_HEADER_H
#define FEEDFS_CODEC_JPEG_HEADER_H

#include "codec/base/base.h"
#include "codec/jpeg/frame.h"

/* True for one sequential Huffman scan of 8-bit grey, or YCbCr in 4:4:4, 4:2:2 or 4:2:0, whose headers
 * libjpeg reads and would use without a warning. `scan` is the rest of the file. Leaves `spacing` 0. */
bool jpeg_frame_read(struct jpeg_frame *frame, struct slice *scan, struct slice file);

/* What the fast transform wants a coefficient at that place scaled by, with 14 bits of fraction. */
int32_t jpeg_fast_scale(int place);

#endif
