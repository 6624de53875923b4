/* The arithmetic on one element that defines a batch's bytes. It compiles as C and as CUDA C++, so the CPU
 * and the GPU share it. Build it without contraction into FMA. */
#ifndef FEEDFS_CODEC_ELEMENT_H
#define FEEDFS_CODEC_ELEMENT_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define ELEMENT_FUNCTION static __device__ __forceinline__
#define ELEMENT_TABLE static __device__ const
#define ELEMENT_UNROLL _Pragma("unroll") /* so that an array stays in registers */
#else
#define ELEMENT_FUNCTION static inline __attribute__((always_inline))
#define ELEMENT_TABLE static const
#define ELEMENT_UNROLL
#endif

ELEMENT_FUNCTION int32_t clip_to(int32_t value, int32_t high)
{
    return value < 0 ? 0 : value > high ? high : value;
}

ELEMENT_FUNCTION int32_t rounded_shift(int32_t value, int shift)
{
    return (value + (1 << (shift - 1))) >> shift;
}

/* As Pillow weighs them. */
ELEMENT_FUNCTION uint32_t grey_of(uint32_t red, uint32_t green, uint32_t blue)
{
    return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

#define FLOAT_SIGN 0x80000000u
#define FLOAT_INFINITY 0x7f800000u
#define FLOAT_QUIET_NAN 0x7fc00000u

ELEMENT_FUNCTION uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

ELEMENT_FUNCTION float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To nearest even. A NaN keeps its sign and leading bits, and becomes quiet. */
ELEMENT_FUNCTION uint16_t float_to_bfloat16(float value)
{
    uint32_t bits = float_bits(value);
    if ((bits & ~FLOAT_SIGN) > FLOAT_INFINITY)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

ELEMENT_FUNCTION float float_from_bfloat16(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

/* As float_to_bfloat16, which is also what F16C does. */
ELEMENT_FUNCTION uint16_t float_to_float16(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t size = float_bits(value) & ~FLOAT_SIGN;
    if (size > FLOAT_INFINITY)
        return (uint16_t)(sign | 0x7e00 | (size >> 13 & 0x3ff));
    if (size >= float_bits(65536.0f))
        return (uint16_t)(sign | 0x7c00);
    /* The last bit of 0.5f is worth 2^-24, like that of a subnormal float16, so the sum rounds for us. */
    if (size < float_bits(1.0f / 16384))
        return (uint16_t)(sign | (float_bits(float_from_bits(size) + 0.5f) - float_bits(0.5f)));
    return (uint16_t)(sign | (size - ((127u - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13);
}

ELEMENT_FUNCTION float float_from_float16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    uint32_t size = bits & 0x7fffu;
    if (size >= 0x7c00)
        return float_from_bits(sign | (size > 0x7c00 ? FLOAT_QUIET_NAN : FLOAT_INFINITY) | size << 13);
    if (size < 0x400)
        return float_from_bits(sign | float_bits((float)size * (1.0f / 16777216)));
    return float_from_bits(sign | ((size << 13) + ((127u - 15) << 23)));
}

ELEMENT_FUNCTION float float_scale(float value, float factor)
{
    return value * factor;
}

/* A true division: multiplying by the reciprocal would differ from NumPy in the last bit. */
ELEMENT_FUNCTION float float_normalize(float value, float mean, float std)
{
    return (value - mean) / std;
}

#endif
