/* The inner loops over rows of pixels, in plain C and per instruction set. Every table gives the same bytes.
 */
#ifndef FEEDFS_CODEC_IMAGE_ROWS_H
#define FEEDFS_CODEC_IMAGE_ROWS_H

#include "codec/base/bounds.h"
#include "codec/base/random.h"
#include "codec/image/filter_axis.h"
#include "codec/kernels/kernels.h"

#define ROW_OVERSHOOT 32 /* values that a kernel may read past a row, and write past a row of levels */
#define ROW_FILTER_GROUP 8

/* A weighted sum of 2 * pairs rows. The weights add up to WEIGHT_ONE, and their magnitudes to under twice
 * that. */
struct row_blend {
    const void *const *rows;
    const int16_t *weights;
    size_t pairs;
};

/* Each output pixel is such a sum of 2 * pairs neighbouring pixels. */
struct row_filter {
    size_t width; /* outputs, a multiple of ROW_FILTER_GROUP */
    size_t channels, pairs;
    const uint32_t *starts; /* of each output's inputs, in values */
    const int16_t *weights; /* [pairs][width][2] */
};

static inline bool row_filter_is_valid(const struct row_filter *filter)
{
    return filter->width % ROW_FILTER_GROUP == 0 && filter->channels >= 1 && filter->channels <= 4 &&
           filter->pairs > 0;
}

#define PICK_GROUP 16 /* bytes */
#define PICK_MOST_LOADS (READ_SLACK / PICK_GROUP)

/* Output pixel x is input pixel columns[x]. The other members are for shuffles, and `plan_picks` fills them:
 * byte i is input byte starts[i / PICK_GROUP] + offsets[i]. */
struct row_picks {
    const uint32_t *columns;
    size_t width, pixel_size;
    uint32_t *starts; /* room for each whole group */
    uint8_t *offsets; /* room for a row */
    size_t loads;     /* of PICK_GROUP bytes, that reach every offset; 0 if shuffles will not do */
};

/* Only `clip` works in place. */
struct row_kernels {
    /* From rows of uint8, or of levels from 0 to LEVEL_MAX. */
    void (*blend_bytes)(int16_t *dst, const struct row_blend *blend, size_t count);
    void (*blend_levels)(int16_t *dst, const struct row_blend *blend, size_t count);

    /* To [0, LEVEL_MAX]. */
    void (*clip)(int16_t *row, size_t count);

    /* For one to four channels. Clips too. */
    void (*filter)(int16_t *dst, const int16_t *src, const struct row_filter *filter);

    /* Rounds and clips. */
    void (*narrow)(uint8_t *dst, const int16_t *src, size_t count);

    /* Copies pixels from right to left. */
    void (*mirror)(uint8_t *dst, const uint8_t *src, size_t width, size_t pixel_size);

    /* Copies channel c to dst + c * plane_stride, from right to left if `flipped`. */
    void (*split)(uint8_t *dst, size_t plane_stride, const uint8_t *src, size_t width, size_t channels,
                  size_t value_size, bool flipped);

    /* The first is called once for all rows. The second may read READ_SLACK bytes past `src`. */
    void (*plan_picks)(struct row_picks *picks);
    void (*pick)(uint8_t *dst, const uint8_t *src, const struct row_picks *picks);

    /* The next `count` draws of a stream, eight bytes each. */
    void (*noise)(uint8_t *dst, struct rng rng, size_t count);
};

extern const struct row_kernels row_kernels_plain;
#ifdef __x86_64__
extern const struct row_kernels row_kernels_avx2;
#endif

/* `level` is one that this CPU runs. */
static inline const struct row_kernels *row_kernels_at(enum simd_level level)
{
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        return &row_kernels_avx2;
#endif
    (void)level;
    return &row_kernels_plain;
}

#endif
