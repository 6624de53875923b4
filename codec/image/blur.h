/* A Gaussian blur, within 1 level of torchvision's. Edges are reflected, as often as it takes. */
#ifndef FEEDFS_CODEC_IMAGE_BLUR_H
#define FEEDFS_CODEC_IMAGE_BLUR_H

#include "codec/base/arena.h"
#include "codec/image/picture.h"
#include "codec/kernels/kernels.h"

#define LONGEST_BLUR 1001

struct blur_job {
    struct picture source; /* not empty */
    feedfs_dtype dtype;
    size_t channels;
    double sigma;       /* above 0 */
    struct extent size; /* of the kernel: odd, and at most LONGEST_BLUR */
    uint8_t *pixels;    /* for the result, without gaps and in the source's stored order */
    const struct kernels *kernels;
    struct arena *temporary;
};

/* Fails only for want of memory. */
feedfs_status blur_picture(const struct blur_job *job, feedfs_error *err);

#endif
