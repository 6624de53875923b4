/* The inner loops that warp uint8, in plain C and per instruction set. Every table gives the same bytes.
 *
 * They work on levels (filter_axis.h), and a share is a fraction of SHARE_BITS. At share t between b and c,
 * with a before and d after them, Pillow's cubic is
 *
 *     b + t (c - b) + t (1 - t)^2 (b - a) + t^2 (1 - t) (c - d)
 *
 * and its first two terms are the straight line. Each product is rounded to a level, and the sum is rounded
 * down to a byte, as Pillow does. Only differences are weighed, so a flat area keeps its value. */
#ifndef FEEDFS_CODEC_IMAGE_WARP_ROWS_H
#define FEEDFS_CODEC_IMAGE_WARP_ROWS_H

#include "codec/image/filter_axis.h"
#include "codec/kernels/kernels.h"

#define SHARE_BITS 15
#define SHARE_MASK ((1 << SHARE_BITS) - 1)
#define PLACE_BITS 22 /* of fraction, in a place on a patch */
#define PICK_BITS 16  /* of fraction, in the place of a pick */
#define PATCH_LANES 4 /* levels in a pixel of a patch, whatever its channels */
#define SLIDE_GROUP 32
#define WALK_GROUP 8
#define WALK_MOST 64
#define WALK_OVERSHOOT 16 /* bytes */

/* Each value lies between those at its index in the middle two rows. The outer two are read only by a cubic.
 */
struct warp_slide {
    const uint8_t *rows[4];
    const int16_t *shares; /* one for each value; or NULL, and `share` holds for all */
    int16_t share;
    bool cubic;
};

/* Evenly spaced places on a patch of the source. (0, 0) is the center of its first pixel, and all the pixels
 * that a place is made of are on it. */
struct warp_walk {
    const int16_t *patch;
    uint32_t stride; /* in pixels, below 1 << 15 */
    int32_t x, y, dx, dy;
    size_t channels;
    bool cubic;
};

/* Evenly spaced places on the source, in fixed point. Each takes the pixel that it falls in. */
struct warp_picks {
    const uint8_t *pixels;
    size_t stride, pixel_size;
    int64_t x, y, dx, dy;
};

/* The first one. `size` is the pixel's. */
static inline const uint8_t *warp_picked(const struct warp_picks *picks, size_t size)
{
    return picks->pixels + (picks->y >> PICK_BITS) * picks->stride + (picks->x >> PICK_BITS) * size;
}

struct warp_kernels {
    /* May read SLIDE_GROUP values past each row and past the shares. */
    void (*slide)(uint8_t *dst, const struct warp_slide *slide, size_t count);

    /* Turns pixels of one to four channels into those of a patch. May read 16 bytes past `src`, and write 3
     * pixels past `dst`. */
    void (*widen)(int16_t *dst, const uint8_t *src, size_t count, size_t channels);

    /* `count` is a multiple of WALK_GROUP up to WALK_MOST. May write WALK_OVERSHOOT more. */
    void (*walk)(uint8_t *dst, const struct warp_walk *walk, size_t count);

    /* For pixels of any dtype, and a `count` above 0. May read a byte past a pixel. */
    void (*pick)(uint8_t *dst, const struct warp_picks *picks, size_t count);
};

extern const struct warp_kernels warp_kernels_plain;
#ifdef __x86_64__
extern const struct warp_kernels warp_kernels_avx2;
#endif

/* `level` is one that this CPU runs. */
static inline const struct warp_kernels *warp_kernels_at(enum simd_level level)
{
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        return &warp_kernels_avx2;
#endif
    (void)level;
    return &warp_kernels_plain;
}

#endif
