#include "codec/jpeg/range.h"

#include <stdlib.h>

#include "codec/jpeg/arithmetic.h"
#include "codec/jpeg/header.h"

#define SAMPLE_LIMIT 512
#define FAST_PEAK_LIMIT 8192 /* SSE2 and AVX2 multiply four times the value, in 16 bits */
#define NORM_LIMIT 4200      /* past it some sample is out of range, and our sums could wrap unseen */

/* In quarters. The fast transform's multipliers are rounded, which can make a coefficient count for more. */
void jpeg_energy_weights(int32_t weights[JPEG_BLOCK], const struct jpeg_frame *frame, uint32_t component)
{
    weights[0] = 0;
    for (int i = 1; i < JPEG_BLOCK; i++) {
        int place = jpeg_zigzag[i];
        int32_t accurate = 4 * frame->multipliers[false][component][place], scale = jpeg_fast_scale(place);
        int32_t fast = (16384 * frame->multipliers[true][component][place] + scale - 1) / scale;
        weights[i] = fast > accurate ? fast : accurate;
    }
}

static ALWAYS_INLINE unsigned judge(const int16_t *coefficients, const int16_t *multipliers, bool fast)
{
    int32_t samples[JPEG_BLOCK];
    uint32_t peak = jpeg_transform(samples, coefficients, multipliers, fast), largest = 0;
    for (int i = 0; i < JPEG_BLOCK; i++)
        largest |= jpeg_magnitude((uint32_t)samples[i]);
    return peak < FAST_PEAK_LIMIT && largest < SAMPLE_LIMIT ? JPEG_IN_RANGE(fast) : 0;
}

unsigned jpeg_judge_by_transforms(const struct jpeg_frame *frame, uint32_t component,
                                  const int16_t *coefficients, uint64_t energy)
{
    const int16_t *accurate = frame->multipliers[false][component];
    if (energy > 16 * NORM_LIMIT * NORM_LIMIT || abs(coefficients[0] * accurate[0]) > NORM_LIMIT)
        return 0;
    return judge(coefficients, accurate, false) |
           judge(coefficients, frame->multipliers[true][component], true);
}
