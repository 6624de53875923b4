/* Whether a block is in range: so far from any overflow that libjpeg's C and SIMD transforms, and ours, must
 * agree. They differ in what wraps at 16 bits, and in whether a sample past 9 bits wraps or is clipped. */
#ifndef FEEDFS_CODEC_JPEG_RANGE_H
#define FEEDFS_CODEC_JPEG_RANGE_H

#include "codec/base/base.h"
#include "codec/jpeg/frame.h"

/* A verdict has a bit for each transform under which it holds. */
#define JPEG_IN_RANGE(fast) (1u << (fast))
#define JPEG_ALWAYS_IN_RANGE (JPEG_IN_RANGE(false) | JPEG_IN_RANGE(true))

/* A block's energy is the sum of the squares of its coefficients times these, which are in coded order. */
void jpeg_energy_weights(int32_t weights[JPEG_BLOCK], const struct jpeg_frame *frame, uint32_t component);

unsigned jpeg_judge_by_transforms(const struct jpeg_frame *frame, uint32_t component,
                                  const int16_t *coefficients, uint64_t energy);

/* The transforms are orthonormal. With an AC norm of up to 340 and a DC of up to 1,280, no sample passes 500,
 * and nothing that the fast one multiplies passes 23 times that norm. Nearly all real blocks are such. */
static inline unsigned jpeg_judge_block(const struct jpeg_frame *frame, uint32_t component,
                                        const int16_t *coefficients, uint64_t energy)
{
    int32_t dc = coefficients[0] * frame->multipliers[false][component][0];
    if (LIKELY(energy <= 16 * 340 * 340 && dc >= -1280 && dc <= 1280))
        return JPEG_ALWAYS_IN_RANGE;
    return jpeg_judge_by_transforms(frame, component, coefficients, energy);
}

#endif
