#include <assert.h>

#include "codec/image/blur_rows.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

#define VECTORS (BLUR_GROUP / 16)

/* The last round overlaps the one before it. */
static AVX2 void widen(int16_t *dst, const uint8_t *src, size_t count)
{
    if (count < 16) {
        blur_kernels_plain.widen(dst, src, count);
        return;
    }
    for (size_t done = 0; done < count; done += 16) {
        size_t at = min_u64(done, count - 16);
        store_256(dst + at, _mm256_slli_epi16(_mm256_cvtepu8_epi16(load_128(src + at)), LEVEL_BITS));
    }
}

static AVX2 void weigh(int16_t *dst, const struct blur_pair *pairs, const int16_t *weights, size_t pair_count,
                       size_t count)
{
    assert(pair_count > 0 && pair_count <= MOST_FIXED_PAIRS);
    for (size_t at = 0; at < count; at += BLUR_GROUP) {
        __m256i sums[VECTORS] = {{0}};
        for (size_t pair = 0; pair < pair_count; pair++) {
            const int16_t *before = (const int16_t *)pairs[pair].before + at,
                          *after = (const int16_t *)pairs[pair].after + at;
            __m256i weight = _mm256_set1_epi16(weights[pair]);
#pragma GCC unroll 6
            for (size_t i = 0; i < VECTORS; i++) {
                __m256i both = _mm256_add_epi16(load_256(before + 16 * i), load_256(after + 16 * i));
                sums[i] = _mm256_add_epi16(sums[i], _mm256_mulhrs_epi16(both, weight));
            }
        }
#pragma GCC unroll 6
        for (size_t i = 0; i < VECTORS; i++)
            store_256(dst + at + 16 * i, sums[i]);
    }
}

static AVX2 void weigh_reals(double *dst, const struct blur_pair *pairs, const double *weights,
                             size_t pair_count, size_t count)
{
    for (size_t at = 0; at < count; at += BLUR_REALS) {
        __m256d sums[BLUR_REALS / 4] = {{0}};
        for (size_t pair = 0; pair < pair_count; pair++) {
            const double *before = (const double *)pairs[pair].before + at,
                         *after = (const double *)pairs[pair].after + at;
            __m256d weight = _mm256_set1_pd(weights[pair]);
#pragma GCC unroll 4
            for (size_t i = 0; i < BLUR_REALS / 4; i++)
                sums[i] += weight * (_mm256_loadu_pd(before + 4 * i) + _mm256_loadu_pd(after + 4 * i));
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < BLUR_REALS / 4; i++)
            _mm256_storeu_pd(dst + at + 4 * i, sums[i]);
    }
}

const struct blur_kernels blur_kernels_avx2 = {widen, weigh, weigh_reals};
#endif
