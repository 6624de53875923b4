/* The two ways through a scan. Each writes the job's `needed` pixels, and fails only for lack of memory. */
#ifndef FEEDFS_CODEC_JPEG_PASSES_H
#define FEEDFS_CODEC_JPEG_PASSES_H

#include "codec/jpeg/decode.h"

/* Reads all of it in order, and fills the file's table. Its verdict is 0 if libjpeg would warn, and the
 * pixels are right only under a transform that it names. */
feedfs_status jpeg_pass_learn(const struct jpeg_file *file, const struct decode_job *job,
                              enum simd_level level, feedfs_error *err);

/* Reads only the segments that are needed. Wrong entry points give wrong pixels, and nothing worse. */
feedfs_status jpeg_pass_segments(const struct jpeg_file *file, const struct decode_job *job,
                                 enum simd_level level, feedfs_error *err);

#endif
