/* A picture's last steps, which run on the GPU so that it crosses the bus as uint8: scale, normalize, layout
 * and cast. */
#ifndef FEEDFS_TOOLS_GPU_FINISH_THREADS_H
#define FEEDFS_TOOLS_GPU_FINISH_THREADS_H

#include "codec/base/bounds.h"
#include "feedfs_types.h"
#include "tools/gpu/share.h"

struct finish_job {
    uint64_t src, dst;                /* uint8 [pictures, pixels, channels], and the result */
    uint64_t pictures, real_pictures; /* those after the real ones pad the batch, and come out zero */
    uint64_t pixels;
    uint32_t channels;
    uint32_t dtype; /* FEEDFS_FLOAT32, FEEDFS_FLOAT16, FEEDFS_BFLOAT16 or FEEDFS_UINT8 */
    uint32_t channels_first;

    /* A step that is not asked for has 1, 0 and 1 here, which change no bit. */
    float scale[MAX_DEFERRED_CHANNELS], mean[MAX_DEFERRED_CHANNELS], std[MAX_DEFERRED_CHANNELS];
};

ELEMENT_FUNCTION void finish_store(const struct finish_job *job, uint64_t index, float value)
{
    if (job->dtype == FEEDFS_FLOAT32)
        ((float *)job->dst)[index] = value;
    else if (job->dtype == FEEDFS_UINT8)
        ((uint8_t *)job->dst)[index] = (uint8_t)(int32_t)value;
    else
        ((uint16_t *)job->dst)[index] =
            job->dtype == FEEDFS_FLOAT16 ? float_to_float16(value) : float_to_bfloat16(value);
}

ELEMENT_FUNCTION void finish_pixel(const struct finish_job *job, uint64_t picture, uint64_t pixel)
{
    uint64_t start = picture * job->pixels * job->channels;
    for (uint32_t c = 0; c < job->channels; c++) {
        uint64_t from = start + pixel * job->channels + c;
        float value = float_scale((float)((const uint8_t *)job->src)[from], job->scale[c]);
        value = float_normalize(value, job->mean[c], job->std[c]);
        finish_store(job, job->channels_first ? start + c * job->pixels + pixel : from,
                     picture < job->real_pictures ? value : 0.0f);
    }
}

ELEMENT_FUNCTION void finish_pictures_thread(const struct finish_job *job, struct share pictures,
                                             struct share pixels)
{
    for (uint64_t picture = pictures.first; picture < job->pictures; picture += pictures.step)
        for (uint64_t pixel = pixels.first; pixel < job->pixels; pixel += pixels.step)
            finish_pixel(job, picture, pixel);
}

#endif
