/* The inner loops of a blur, in plain C and per instruction set. Every table gives the same bytes. */
#ifndef FEEDFS_CODEC_IMAGE_BLUR_ROWS_H
#define FEEDFS_CODEC_IMAGE_BLUR_ROWS_H

#include "codec/image/filter_axis.h"
#include "codec/kernels/kernels.h"

#define BLUR_GROUP 96 /* `weigh` may read and write up to a multiple of so many values */
#define BLUR_REALS 16 /* the same for `weigh_reals` */

/* Each pair of rows may be rounded by 1/128 of a level. With up to so many in both directions, that stays
 * below half a level, so no result leaves the range of its inputs. */
#define MOST_FIXED_PAIRS 25

/* Two rows that lie equally far from the middle one, which is paired with itself. */
struct blur_pair {
    const void *before, *after;
};

struct blur_kernels {
    /* From bytes to levels. */
    void (*widen)(int16_t *dst, const uint8_t *src, size_t count);

    /* A weighted sum of rows of levels. The pairs' weights add up to WEIGHT_ONE. */
    void (*weigh)(int16_t *dst, const struct blur_pair *pairs, const int16_t *weights, size_t pair_count,
                  size_t count);

    /* The same for rows of float64. Only the bits of a NaN may differ between tables. */
    void (*weigh_reals)(double *dst, const struct blur_pair *pairs, const double *weights, size_t pair_count,
                        size_t count);
};

extern const struct blur_kernels blur_kernels_plain;
#ifdef __x86_64__
extern const struct blur_kernels blur_kernels_avx2;
#endif

/* `level` is one that this CPU runs. */
static inline const struct blur_kernels *blur_kernels_at(enum simd_level level)
{
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        return &blur_kernels_avx2;
#endif
    (void)level;
    return &blur_kernels_plain;
}

#endif
