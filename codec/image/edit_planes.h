/* The inner loops of the edits, on one plane of bytes for each channel, in plain C and per instruction set.
 * Every table gives the same bytes. */
#ifndef FEEDFS_CODEC_IMAGE_EDIT_PLANES_H
#define FEEDFS_CODEC_IMAGE_EDIT_PLANES_H

#include "codec/kernels/kernels.h"

/* Bytes past `count` that a kernel may read and write. `split` and `merge` touch none. */
#define PLANE_OVERSHOOT 32

/* Pillow's weights for grey, in 16 bits of fraction. They add up to 1. */
#define GREY_OF_RED 19595
#define GREY_OF_GREEN 38470
#define GREY_OF_BLUE 7471

#define LARGEST_MIX_FACTOR 256 /* any larger one clips the same values */

/* Pillow works hues out in floats. That equals rounding down in whole numbers, except that some hues come out
 * one less when there is nothing to round. This has a bit for each of those. */
extern const uint8_t hues_that_fall_short[32];

struct byte_range {
    uint8_t low, high;
};

struct plane_kernels {
    /* Between `count` pixels of up to four channels and their planes. */
    void (*split)(uint8_t *const *planes, const uint8_t *pixels, size_t channels, size_t count);
    void (*merge)(uint8_t *pixels, uint8_t *const *planes, size_t channels, size_t count);

    uint64_t (*sum)(const uint8_t *plane, size_t count);
    struct byte_range (*range)(const uint8_t *plane, size_t count);

    void (*look_up)(uint8_t *plane, const uint8_t table[256], size_t count);

    /* base + factor * (value - base) in float32, clipped and rounded down. */
    void (*mix)(uint8_t *plane, const uint8_t *base, float factor, size_t count);

    void (*grey)(uint8_t *dst, uint8_t *const rgb[3], size_t count);

    /* ImageFilter.SMOOTH, for values that all have eight neighbours in rows `width` apart. */
    void (*smooth)(uint8_t *dst, const uint8_t *src, size_t width, size_t count);

    /* Goes to Pillow's HSV, adds `turn` to the hue modulo 256, and goes back. */
    void (*turn_hue)(uint8_t *const rgb[3], uint8_t turn, size_t count);
};

extern const struct plane_kernels plane_kernels_plain;
#ifdef __x86_64__
extern const struct plane_kernels plane_kernels_avx2;
#endif

/* `level` is one that this CPU runs. */
static inline const struct plane_kernels *plane_kernels_at(enum simd_level level)
{
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        return &plane_kernels_avx2;
#endif
    (void)level;
    return &plane_kernels_plain;
}

#endif
