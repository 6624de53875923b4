/* From sums in float64 to a picture's values. */
#ifndef FEEDFS_CODEC_IMAGE_BLENDED_H
#define FEEDFS_CODEC_IMAGE_BLENDED_H

#include <math.h>

#include "codec/image/resize.h"

/* May change `sums`. Every NaN is stored as the same one, since which of them a sum gives depends on the CPU.
 */
static inline void blended_store(void *dst, feedfs_dtype dtype, double *sums, size_t count,
                                 const struct kernels *kernels)
{
    if (dtype_is_float(dtype)) {
        for (size_t i = 0; i < count; i++) {
            if (isnan(sums[i]))
                sums[i] = NAN;
        }
    }
    resize_saturate(sums, count, dtype, true);
    kernels->cast(dst, dtype, sums, FEEDFS_FLOAT64, count);
}

#endif
