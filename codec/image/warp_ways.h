/* What the ways of warping share. */
#ifndef FEEDFS_CODEC_IMAGE_WARP_WAYS_H
#define FEEDFS_CODEC_IMAGE_WARP_WAYS_H

#include "codec/image/warp.h"

feedfs_status warp_nearest(const struct warp_job *job, feedfs_error *err);

static inline size_t warp_pixel_size(const struct warp_job *job)
{
    return job->channels * dtype_size(job->dtype);
}

/* Fills the whole result. */
void warp_fill(const struct warp_job *job);

#endif
