/* The decoders, one for each picture format. A bad file is FEEDFS_ERR_DATA. */
#ifndef FEEDFS_CODEC_IMAGE_FORMATS_H
#define FEEDFS_CODEC_IMAGE_FORMATS_H

#include "codec/base/arena.h"
#include "codec/image/picture.h"
#include "codec/image/probe.h"

struct decode_job {
    struct slice file;
    struct picture_info info; /* as probed */
    int channels;             /* wanted */
    bool fast_dct, keep_indices;
    struct region needed;    /* inside the picture. It never affects whether the job fails */
    uint8_t *pixels;         /* room for the whole picture, without gaps; at least `needed` gets written */
    struct arena *temporary; /* for this job alone */
};

/* TensorFlow takes the grey of a color JPEG from its luma plane, and Pillow from its RGB. */
static inline bool jpeg_gives_luma(const struct decode_job *job)
{
    return job->channels < 3 && job->fast_dct;
}

feedfs_status jpeg_file_probe(struct picture_info *info, struct slice file, feedfs_error *err);
feedfs_status png_file_probe(struct picture_info *info, struct slice file, feedfs_error *err);
feedfs_status webp_file_probe(struct picture_info *info, struct slice file, feedfs_error *err);

feedfs_status jpeg_file_decode(const struct decode_job *job, feedfs_error *err);
feedfs_status png_file_decode(const struct decode_job *job, feedfs_error *err);
feedfs_status webp_file_decode(const struct decode_job *job, feedfs_error *err);

void jpeg_add_library(struct digest *digest);
void png_add_library(struct digest *digest);
void webp_add_library(struct digest *digest);

/* Converts `count` pixels of `depth` bits between the channel counts of picture_info. Grey is repeated or
 * weighed as by Pillow; alpha is dropped without blending, or added as opaque. */
void channels_convert(void *dst, int to, const void *src, int from, size_t count, int depth);

#endif
