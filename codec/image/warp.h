/* Moving a picture's pixels by an affine map, as Pillow's Image.transform does. Channels are blended each by
 * itself, so none counts as alpha. */
#ifndef FEEDFS_CODEC_IMAGE_WARP_H
#define FEEDFS_CODEC_IMAGE_WARP_H

#include "codec/base/arena.h"
#include "codec/image/motion.h"
#include "codec/kernels/kernels.h"

/* Pillow's cubic has a = -1 here. Its negative weights add up to at most 0.25 along an axis, and so to 0.625
 * over both. */
#define WARP_BICUBIC_OVERSHOOT 0.63

struct warp_job {
    struct picture source; /* not empty, and followed by READ_SLACK readable bytes */
    feedfs_dtype dtype;
    size_t channels;
    enum resize_method method;
    struct affine to_source; /* finite, and in the direction in which the source is read */
    struct extent size;
    const uint8_t *fill; /* the pixel for places outside the source; NULL is zeros */
    uint8_t *pixels;     /* the result, without gaps and never flipped */
    const struct kernels *kernels;
    struct arena *temporary; /* for this job alone */
};

/* Nearest picks the pixels that Pillow picks of uint8, whatever the dtype. The other methods fill the same
 * pixels as Pillow, and are within 1 level of it. Fails only for lack of memory. */
feedfs_status warp_picture(const struct warp_job *job, feedfs_error *err);

/* Image.rotate's map: counter-clockwise about the center of a picture of that size. */
struct affine affine_rotation(double degrees, struct extent size);

#endif
