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
    bool drawn;        /* a draw chose the source's size, so no limit on that may make the record bad */
    const double *box; /* the top, left, bottom and right that become the result, as the source is read; or
                        * NULL for all of it */
    struct extent size;
    struct region part; /* of the result, as it is stored: only this is made */
    uint8_t *pixels;    /* the part's first, to be read in the same direction as the source */
    size_t stride;
    const struct kernels *kernels;
    struct arena *temporary; /* for this job alone */
};

/* The part is not empty. Its pixels are the same whatever part is made. */
feedfs_status resize_picture(const struct resize_job *job, feedfs_error *err);

/* For a job with a box: the largest part that it may have, whose centers lie in the source. May be empty. */
struct region resize_part_inside(const struct resize_job *job);

/* The region of the source, as it is stored, that a job without a box reads. */
struct region resize_needs(const struct resize_job *job);

/* Add a crop, in the direction in which the pixels are stored, and the resize of uint8 that a job describes.
 */
void path_crop(struct picture_path *path, struct region region);
void path_resize(struct picture_path *path, const struct resize_job *job);

/* Clips blended values to an integer dtype's range, and with `round` to its values. Floats stay. */
void resize_saturate(double *values, size_t count, feedfs_dtype dtype, bool round);

#endif
