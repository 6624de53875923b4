/* Resizing one picture. */
#ifndef FEEDFS_CODEC_IMAGE_RESIZE_H
#define FEEDFS_CODEC_IMAGE_RESIZE_H

#include "codec/base/arena.h"
#include "codec/image/path.h"
#include "codec/image/picture.h"
#include "codec/kernels/kernels.h"

struct resize_job {
    struct picture source; /* followed by READ_SLACK readable bytes */
    feedfs_dtype dtype;
    size_t channels;
    enum resize_method method;
    bool antialias;
    bool drawn; /* a draw chose the source's size, so no limit on that may make the record bad */
    struct extent size;
    uint8_t *pixels; /* the result, without gaps; to be read in the same direction as the source */
    const struct kernels *kernels;
    struct arena *temporary; /* for this job alone */
};

feedfs_status resize_picture(const struct resize_job *job, feedfs_error *err);

/* Add a crop, in the direction in which the pixels are stored, and the resize of uint8 that a job describes.
 */
void path_crop(struct picture_path *path, struct region region);
void path_resize(struct picture_path *path, const struct resize_job *job);

/* Clips blended values to an integer dtype's range, and with `round` to its values. Floats stay. */
void resize_saturate(double *values, size_t count, feedfs_dtype dtype, bool round);

#endif
