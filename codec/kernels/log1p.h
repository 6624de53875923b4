/* log(1 + x) in float32, within one unit in the last place, from operations that every CPU rounds alike.
 *
 * Write 1 + x as 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). With s = f / (2 + f),
 *     log(1 + f) = 2 atanh(s) = f - h + s (h + r),   h = f^2 / 2,   r = 2/3 s^2 + 2/5 s^4 + ...
 * What the sum 1 + x rounded away is added back, to first order. Vector code must keep this order of
 * operations. */
#ifndef FEEDFS_CODEC_LOG1P_H
#define FEEDFS_CODEC_LOG1P_H

#include "codec/kernels/element.h"

#define LOG1P_SQRT_HALF_BITS 0x3f3504f3
#define LOG1P_LN2_HIGH 0x1.62e4p-1f /* short enough that its product with any k is exact */
#define LOG1P_LN2_LOW 0x1.7f7d1cp-20f

ELEMENT_FUNCTION float float_log1p(float x)
{
    if (x <= -1)
        return float_from_bits(x == -1 ? FLOAT_SIGN | FLOAT_INFINITY : FLOAT_QUIET_NAN);
    if (x == 0 || !(x < float_from_bits(FLOAT_INFINITY)))
        return x;

    float sum = 1 + x;
    int32_t k = ((int32_t)float_bits(sum) - LOG1P_SQRT_HALF_BITS) >> 23;
    float f = k == 0 ? x : float_from_bits(float_bits(sum) - ((uint32_t)k << 23)) - 1;
    float lost = k == 0 ? 0 : (x - (sum - 1)) / sum;

    float s = f / (2 + f), z = s * s, h = 0.5f * f * f;
    float r = z * (2.0f / 3 + z * (2.0f / 5)) + z * z * z * (2.0f / 7 + z * (2.0f / 9));
    float small = s * (h + r) + ((float)k * LOG1P_LN2_LOW + lost);
    return (float)k * LOG1P_LN2_HIGH + (f + (small - h));
}

#endif
