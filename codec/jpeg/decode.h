/* Our own JPEG decoder. It gives libjpeg's very pixels, and leaves to libjpeg each file where it might not.
 */
#ifndef FEEDFS_CODEC_JPEG_DECODE_H
#define FEEDFS_CODEC_JPEG_DECODE_H

#include "codec/image/formats.h"
#include "codec/jpeg/frame.h"
#include "codec/jpeg/table.h"
#include "codec/kernels/kernels.h"

enum jpeg_standing {
    JPEG_FOREIGN,   /* its headers leave it to libjpeg */
    JPEG_TOO_SMALL, /* for its table to be kept, so it is always read in order */
    JPEG_NEW,
    JPEG_KNOWN, /* its table is filled */
};

struct jpeg_file {
    enum jpeg_standing standing; /* the rest is not set for JPEG_FOREIGN */
    struct jpeg_frame frame;
    struct slice scan;
    struct jpeg_table *table;
    size_t table_size;
};

/* Reads the headers of the job's file, and its table if the keeper has one. Fails only for lack of memory. */
feedfs_status jpeg_file_open(struct jpeg_file *file, const struct decode_job *job, struct jpeg_keeper *keeper,
                             feedfs_error *err);

static inline const uint64_t *jpeg_file_entry(const struct jpeg_file *file, uint32_t row, uint32_t segment)
{
    return file->table->entries + (size_t)row * jpeg_segments_in(&file->frame, file->frame.columns) + segment;
}

/* The bytes from one entry point to another. They lie in the scan, however wrong the two are. */
static inline struct slice jpeg_file_bytes(const struct jpeg_file *file, uint64_t from, uint64_t to)
{
    size_t end = min_u64(divide_up(jpeg_entry_bit(to), 8), file->scan.size);
    size_t start = min_u64(jpeg_entry_bit(from) / 8, end);
    return (struct slice){file->scan.data + start, end - start};
}

/* As jpeg_file_decode, which is all that it calls when `keeper` is NULL. */
feedfs_status jpeg_decode(const struct decode_job *job, struct jpeg_keeper *keeper, enum simd_level level,
                          feedfs_error *err);

/* Gives the keeper the table of the job's file, if it lacks one. Uses only the job's `file`, `info` and
 * `temporary`, and fails only for lack of memory. */
feedfs_status jpeg_learn(const struct decode_job *job, struct jpeg_keeper *keeper, enum simd_level level,
                         feedfs_error *err);

/* Decodes a built-in picture in each sampling and transform, and tells whether the libjpeg in use gives the
 * same pixels. */
feedfs_status jpeg_check_library(bool *agrees, enum simd_level level, feedfs_error *err);

#endif
