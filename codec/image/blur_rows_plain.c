#include <assert.h>

#include "codec/image/blur_rows.h"

static void widen(int16_t *dst, const uint8_t *src, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dst[i] = (int16_t)(src[i] << LEVEL_BITS);
}

/* Groups of a fixed size let the compiler use whatever vectors the target has. */
static void weigh(int16_t *dst, const struct blur_pair *pairs, const int16_t *weights, size_t pair_count,
                  size_t count)
{
    assert(pair_count > 0 && pair_count <= MOST_FIXED_PAIRS);
    for (size_t at = 0; at < count; at += BLUR_GROUP) {
        int16_t sums[BLUR_GROUP] = {0};
        for (size_t pair = 0; pair < pair_count; pair++) {
            const int16_t *before = pairs[pair].before, *after = pairs[pair].after;
            for (size_t i = 0; i < BLUR_GROUP; i++) {
                int16_t both = (int16_t)(before[at + i] + after[at + i]);
                sums[i] = (int16_t)(sums[i] + ((both * weights[pair] + WEIGHT_ONE) >> (WEIGHT_BITS + 1)));
            }
        }
        memcpy(dst + at, sums, sizeof sums);
    }
}

static void weigh_reals(double *dst, const struct blur_pair *pairs, const double *weights, size_t pair_count,
                        size_t count)
{
    for (size_t at = 0; at < count; at += BLUR_REALS) {
        double sums[BLUR_REALS] = {0};
        for (size_t pair = 0; pair < pair_count; pair++) {
            const double *before = pairs[pair].before, *after = pairs[pair].after;
#pragma GCC unroll 16
            for (size_t i = 0; i < BLUR_REALS; i++)
                sums[i] += weights[pair] * (before[at + i] + after[at + i]);
        }
        memcpy(dst + at, sums, sizeof sums);
    }
}

const struct blur_kernels blur_kernels_plain = {widen, weigh, weigh_reals};
