/* The AVX2 twins of the plain kernels, and how they move eight elements in and out of a register. */
#ifndef FEEDFS_CODEC_AVX2_H
#define FEEDFS_CODEC_AVX2_H

#include "codec/kernels/element.h"
#include "codec/kernels/tables.h"

#ifdef __x86_64__
#include <immintrin.h>

/* kernels.c checks the same list. FMA is left out on purpose, and so are pdep and pext, which take hundreds
 * of cycles before Zen 3. */
#define AVX2 __attribute__((target("avx2,bmi,bmi2,f16c,popcnt")))
#define INLINE static ALWAYS_INLINE AVX2

#define NONE (-1) /* in a shuffle: a zero byte */

AVX2 uint32_t avx2_crc32c(const void *bytes, size_t size);
AVX2 size_t avx2_count_varints(const uint8_t *bytes, size_t size);
AVX2 bool avx2_decode_varints(int64_t *dst, size_t count, const uint8_t *bytes, size_t size);
AVX2 size_t avx2_cast(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count);
AVX2 void avx2_rescale(void *dst, const void *src, feedfs_dtype from, size_t count,
                       const struct rescale *how);
AVX2 void avx2_log1p(void *dst, const void *src, size_t count);
AVX2 void avx2_copy_away(void *dst, const void *src, size_t size);

AVX2 SPECIALIZED __m128i load_128(const void *at)
{
    return _mm_loadu_si128((const __m128i_u *)at);
}

AVX2 SPECIALIZED __m256i load_256(const void *at)
{
    return _mm256_loadu_si256((const __m256i_u *)at);
}

AVX2 SPECIALIZED __m256i load_halves(const void *low, const void *high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_128(low)), load_128(high), 1);
}

AVX2 SPECIALIZED void store_128(void *at, __m128i value)
{
    _mm_storeu_si128((__m128i_u *)at, value);
}

AVX2 SPECIALIZED void store_256(void *at, __m256i value)
{
    _mm256_storeu_si256((__m256i_u *)at, value);
}

/* From an integer type whose values all fit int32. */
AVX2 SPECIALIZED __m256i load_integers(const uint8_t *at, feedfs_dtype from)
{
    switch (from) {
    case FEEDFS_UINT8:
        return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)load_u64(at)));
    case FEEDFS_INT8:
        return _mm256_cvtepi8_epi32(_mm_cvtsi64_si128((long long)load_u64(at)));
    case FEEDFS_UINT16:
        return _mm256_cvtepu16_epi32(load_128(at));
    case FEEDFS_INT16:
        return _mm256_cvtepi16_epi32(load_128(at));
    default:
        return load_256(at);
    }
}

/* From a float type, or from what load_integers takes. */
AVX2 SPECIALIZED __m256 load_floats(const uint8_t *at, feedfs_dtype from)
{
    switch (from) {
    case FEEDFS_FLOAT16:
        return _mm256_cvtph_ps(load_128(at));
    case FEEDFS_BFLOAT16:
        return _mm256_castsi256_ps(_mm256_slli_epi32(load_integers(at, FEEDFS_UINT16), 16));
    case FEEDFS_FLOAT32:
        return _mm256_castsi256_ps(load_256(at));
    case FEEDFS_FLOAT64:
        return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_castsi256_pd(load_256(at + 32))),
                               _mm256_cvtpd_ps(_mm256_castsi256_pd(load_256(at))));
    default:
        return _mm256_cvtepi32_ps(load_integers(at, from));
    }
}

AVX2 SPECIALIZED void store_floats(uint8_t *at, __m256 values)
{
    store_256(at, _mm256_castps_si256(values));
}

#endif
#endif
