/* From coefficients to pixels, with the very rounding of libjpeg's integer transforms, its fancy upsampling
 * and its YCbCr. This compiles as C and as CUDA C++. Sums wrap, so that no input is undefined. */
#ifndef FEEDFS_CODEC_JPEG_ARITHMETIC_H
#define FEEDFS_CODEC_JPEG_ARITHMETIC_H

#include "codec/jpeg/frame.h"

/* The shifts that end the pass down the columns and the pass along the rows. */
#define ACCURATE_COLUMN_SHIFT 11
#define ACCURATE_ROW_SHIFT 18
#define FAST_ROW_SHIFT 5

/* The fast transform's factors, in 256ths. */
enum { FAST_1_082 = 277, FAST_1_414 = 362, FAST_1_847 = 473, FAST_2_613 = 669 };

/* Loeffler, Ligtenberg and Moschytz's transform of eight values, with 13 bits of fraction. */
ELEMENT_FUNCTION void jpeg_accurate_line(int32_t *line, int step, int shift)
{
    uint32_t x[8];
    for (int i = 0; i < 8; i++)
        x[i] = (uint32_t)line[i * step];
    uint32_t half = 1u << (shift - 1), turn = (x[2] + x[6]) * 4433;
    uint32_t minor = turn - x[6] * 15137, major = turn + x[2] * 6270;
    uint32_t sum = (x[0] + x[4]) * 8192 + half, difference = (x[0] - x[4]) * 8192 + half;
    uint32_t even[4] = {sum + major, difference + minor, difference - minor, sum - major};
    uint32_t all = (x[1] + x[3] + x[5] + x[7]) * 9633, outer = (x[1] + x[7]) * 7373;
    uint32_t inner = (x[3] + x[5]) * 20995, high = all - (x[3] + x[7]) * 16069;
    uint32_t low = all - (x[1] + x[5]) * 3196;
    uint32_t odd[4] = {x[1] * 12299 - outer + low, x[3] * 25172 - inner + high, x[5] * 16819 - inner + low,
                       x[7] * 2446 - outer + high};
    for (int i = 0; i < 4; i++) {
        line[i * step] = (int32_t)(even[i] + odd[i]) >> shift;
        line[(7 - i) * step] = (int32_t)(even[i] - odd[i]) >> shift;
    }
}

/* Below a power of two exactly if the value lies within that power on either side. */
ELEMENT_FUNCTION uint32_t jpeg_magnitude(uint32_t value)
{
    return value ^ (uint32_t)((int32_t)value >> 31);
}

ELEMENT_FUNCTION uint32_t jpeg_fast_product(uint32_t value, int32_t factor, uint32_t *peak)
{
    *peak |= jpeg_magnitude(value);
    return (uint32_t)((int32_t)(value * (uint32_t)factor) >> 8);
}

/* Arai, Agui and Nakajima's transform. Gathers in *peak the magnitudes of what it multiplies, and half those
 * of its inputs. */
ELEMENT_FUNCTION void jpeg_fast_line(int32_t *line, int step, int shift, uint32_t *peak)
{
    uint32_t x[8];
    for (int i = 0; i < 8; i++) {
        x[i] = (uint32_t)line[i * step];
        *peak |= jpeg_magnitude(x[i]) / 2;
    }
    uint32_t major = x[2] + x[6], minor = jpeg_fast_product(x[2] - x[6], FAST_1_414, peak) - major;
    uint32_t sum = x[0] + x[4], difference = x[0] - x[4];
    uint32_t even[4] = {sum + major, difference + minor, difference - minor, sum - major};
    uint32_t outer = x[1] - x[7], inner = x[5] - x[3];
    uint32_t turn = jpeg_fast_product(inner + outer, FAST_1_847, peak), odd[4];
    odd[0] = x[1] + x[7] + x[5] + x[3];
    odd[1] = turn + jpeg_fast_product(inner, -FAST_2_613, peak) - odd[0];
    odd[2] = jpeg_fast_product(x[1] + x[7] - x[5] - x[3], FAST_1_414, peak) - odd[1];
    odd[3] = turn - jpeg_fast_product(outer, FAST_1_082, peak) - odd[2];
    for (int i = 0; i < 4; i++) {
        line[i * step] = (int32_t)(even[i] + odd[i]) >> shift;
        line[(7 - i) * step] = (int32_t)(even[i] - odd[i]) >> shift;
    }
}

/* Gives a block's samples, less 128 and not yet clipped. Returns the fast transform's peak, or 0. */
ELEMENT_FUNCTION uint32_t jpeg_transform(int32_t *samples, const int16_t *coefficients,
                                         const int16_t *multipliers, bool fast)
{
    uint32_t peak = 0;
    ELEMENT_UNROLL
    for (int i = 0; i < JPEG_BLOCK; i++)
        samples[i] = coefficients[i] * multipliers[i];
    ELEMENT_UNROLL
    for (int x = 0; x < 8; x++) {
        if (fast)
            jpeg_fast_line(samples + x, 8, 0, &peak);
        else
            jpeg_accurate_line(samples + x, 8, ACCURATE_COLUMN_SHIFT);
    }
    ELEMENT_UNROLL
    for (int y = 0; y < 8; y++) {
        if (fast)
            jpeg_fast_line(samples + 8 * y, 1, FAST_ROW_SHIFT, &peak);
        else
            jpeg_accurate_line(samples + 8 * y, 1, ACCURATE_ROW_SHIFT);
    }
    return peak;
}

/* `to` and `stride` are multiples of 8. */
ELEMENT_FUNCTION void jpeg_write_block(uint8_t *to, size_t stride, const int16_t *coefficients,
                                       const int16_t *multipliers, bool fast)
{
    int32_t samples[JPEG_BLOCK];
    jpeg_transform(samples, coefficients, multipliers, fast);
    ELEMENT_UNROLL
    for (int y = 0; y < 8; y++) {
        uint64_t row = 0;
        for (int x = 0; x < 8; x++)
            row |= (uint64_t)clip_to(samples[8 * y + x] + 128, UINT8_MAX) << 8 * x;
        memcpy(__builtin_assume_aligned(to + y * stride, 8), &row, 8);
    }
}

/* Of the two halved chroma samples that a pixel lies between, the further one. An edge repeats. */
ELEMENT_FUNCTION uint32_t jpeg_far_sample(uint32_t pixel, uint32_t pixels)
{
    return (uint32_t)clip_to((int32_t)(pixel / 2 + pixel % 2 * 2) - 1, (int32_t)(pixels - 1) / 2);
}

ELEMENT_FUNCTION int32_t jpeg_chroma_rounding(uint32_t x, uint32_t down)
{
    return (int32_t)(down == 2 ? 8 - x % 2 : 4 + x % 2 * 4);
}

/* Blends four halved samples, three to one along each axis. Where `down` is 1, `far` is `near`. */
ELEMENT_FUNCTION int32_t jpeg_chroma(const uint8_t *near, const uint8_t *far, int32_t near_x, int32_t far_x,
                                     int32_t rounding)
{
    return (9 * near[near_x] + 3 * (far[near_x] + near[far_x]) + far[far_x] + rounding) >> 4;
}

/* Red is the lowest byte. */
ELEMENT_FUNCTION uint32_t jpeg_rgb(int32_t luma, int32_t cb, int32_t cr)
{
    cb -= 128, cr -= 128;
    return (uint32_t)(clip_to(luma + ((91881 * cr + 32768) >> 16), UINT8_MAX) |
                      clip_to(luma + ((32768 - 22554 * cb - 46802 * cr) >> 16), UINT8_MAX) << 8 |
                      clip_to(luma + ((116130 * cb + 32768) >> 16), UINT8_MAX) << 16);
}

#endif
