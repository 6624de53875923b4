#include "codec/kernels/blend.h"

#include <math.h>

#include "codec/kernels/avx2.h"

#define DOUBLE_QUIET_NAN UINT64_C(0x7ff8000000000000)

/* Which NaN a sum gives depends on the CPU, and on the order in which the compiler puts its terms. */
static inline void store_float(uint8_t *at, float value)
{
    store_u32(at, isnan(value) ? FLOAT_QUIET_NAN : float_bits(value));
}

static inline void store_double(uint8_t *at, double value)
{
    store_u64(at, isnan(value) ? DOUBLE_QUIET_NAN : double_bits(value));
}

static void plain_blend(uint8_t *a, uint8_t *b, size_t count, float own, float other)
{
    for (size_t at = 0; at < 4 * count; at += 4) {
        float x = float_from_bits(load_u32(a + at)), y = float_from_bits(load_u32(b + at));
        store_float(a + at, x * own + y * other);
        store_float(b + at, y * own + x * other);
    }
}

#ifdef __x86_64__
AVX2 SPECIALIZED void store_eight(uint8_t *at, __m256 values)
{
    __m256 nan = _mm256_castsi256_ps(_mm256_set1_epi32(FLOAT_QUIET_NAN));
    store_floats(at, _mm256_blendv_ps(values, nan, _mm256_cmp_ps(values, values, _CMP_UNORD_Q)));
}

/* Returns how many it did. */
AVX2 static size_t avx2_blend(uint8_t *a, uint8_t *b, size_t count, float own, float other)
{
    size_t done = 0;
    for (; done + 8 <= count; done += 8, a += 32, b += 32) {
        __m256 x = load_floats(a, FEEDFS_FLOAT32), y = load_floats(b, FEEDFS_FLOAT32);
        store_eight(a, x * own + y * other);
        store_eight(b, y * own + x * other);
    }
    return done;
}
#endif

void blend_floats(enum simd_level level, void *a, void *b, size_t count, double weight)
{
    assert(!ranges_overlap(a, 4 * count, b, 4 * count));
    float own = (float)weight, other = (float)(1 - weight);
    size_t done = 0;
#ifdef __x86_64__
    if (level == SIMD_AVX2)
        done = avx2_blend(a, b, count, own, other);
#else
    (void)level;
#endif
    plain_blend((uint8_t *)a + 4 * done, (uint8_t *)b + 4 * done, count - done, own, other);
}

void blend_doubles(void *a, void *b, size_t count, double weight)
{
    assert(!ranges_overlap(a, 8 * count, b, 8 * count));
    for (uint8_t *first = a, *second = b; count > 0; count--, first += 8, second += 8) {
        double x, y;
        memcpy(&x, first, sizeof x);
        memcpy(&y, second, sizeof y);
        store_double(first, x * weight + y * (1 - weight));
        store_double(second, y * weight + x * (1 - weight));
    }
}
