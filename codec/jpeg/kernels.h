/* The loops of arithmetic.h, in plain C and per instruction set. For blocks in range (see range.h), every
 * table gives the same bytes. */
#ifndef FEEDFS_CODEC_JPEG_KERNELS_H
#define FEEDFS_CODEC_JPEG_KERNELS_H

#include "codec/jpeg/arithmetic.h"
#include "codec/kernels/kernels.h"

#define JPEG_PIXEL_GROUP 32

struct jpeg_block {
    const int16_t *coefficients, *multipliers;
    uint8_t *to;
};

/* Samples from an even column on. Halved chroma also has one before the first and one after the last. */
struct jpeg_row {
    const uint8_t *luma;
    const uint8_t *near[2], *far[2]; /* Cb and Cr */
    uint32_t across, down;
};

struct jpeg_kernels {
    void (*transform)(const struct jpeg_block *blocks, size_t count, size_t stride, bool fast);

    /* Reads and writes up to a whole JPEG_PIXEL_GROUP. */
    void (*to_rgb)(uint8_t *dst, const struct jpeg_row *row, size_t count);
};

/* The accurate transform's butterflies, multiplied out for multiply-add instructions: what inputs 2 and 6,
 * and inputs 1, 3, 5 and 7, add to the first four outputs. */
static const int16_t jpeg_even_factors[2][2] = {{10703, 4433}, {4433, -10704}};
static const int16_t jpeg_odd_factors[4][4] = {{11363, 9633, 6437, 2260},
                                               {9633, -2259, -11362, -6436},
                                               {6437, -11362, 2261, 9633},
                                               {2260, -6436, 9633, -11363}};

/* jpeg_rgb's factors less their whole parts. Those of red and blue are in 15 bits, and round alike for all
 * 256 values. */
enum { RED_BY_CR = 13173, BLUE_BY_CB = 25297, GREEN_BY_CB = -22554, GREEN_BY_CR = 18734 };

extern const struct jpeg_kernels jpeg_kernels_plain, jpeg_kernels_avx2, jpeg_kernels_neon;

/* `level` is one that this CPU runs. */
static inline const struct jpeg_kernels *jpeg_kernels_at(enum simd_level level)
{
#if defined(__x86_64__)
    if (level == SIMD_AVX2)
        return &jpeg_kernels_avx2;
#elif defined(__aarch64__)
    if (level == SIMD_NEON)
        return &jpeg_kernels_neon;
#endif
    (void)level;
    return &jpeg_kernels_plain;
}

#endif
