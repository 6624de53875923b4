/* rescale and log1p. The last eight elements overlap those before them, so they are computed first, before
 * the output overwrites an input that is in the same place. */
#include "codec/kernels/avx2.h"
#include "codec/kernels/log1p.h"

#ifdef __x86_64__

_Static_assert(RESCALE_REPEAT >= 32, "a round of four vectors reads 32 entries");

AVX2 SPECIALIZED __m256 rescale_eight(const uint8_t *src, feedfs_dtype from, struct rescale how, size_t entry)
{
    __m256 x = load_floats(src, from), operand = _mm256_loadu_ps(how.operand + entry);
    return how.normalize ? (x - operand) / _mm256_loadu_ps(how.divisor + entry) : x * operand;
}

/* Where the operands of element `index` and the seven after it start. Mostly this needs no division. */
SPECIALIZED size_t entry_for(size_t index, size_t period)
{
    if (index < period + RESCALE_REPEAT - 7)
        return index;
    return period == 1 ? 0 : index % period;
}

AVX2 SPECIALIZED void rescale_all(uint8_t *dst, const uint8_t *src, feedfs_dtype from, size_t count,
                                  struct rescale how)
{
    size_t size = dtype_size(from), last = count - 8, i = 0, entry = 0;
    __m256 tail = rescale_eight(src + last * size, from, how, entry_for(last, how.period));
    if (last >= 32) {
        size_t advance = 32 % how.period;
        for (; i + 32 <= last; i += 32) {
#pragma GCC unroll 4
            for (size_t j = 0; j < 32; j += 8)
                store_floats(dst + (i + j) * 4, rescale_eight(src + (i + j) * size, from, how, entry + j));
            entry += advance;
            entry -= entry >= how.period ? how.period : 0;
        }
    }
    for (; i < last; i += 8, entry += 8)
        store_floats(dst + i * 4, rescale_eight(src + i * size, from, how, entry));
    store_floats(dst + last * 4, tail);
}

AVX2 SPECIALIZED void rescale_from(void *dst, const void *src, feedfs_dtype from, size_t count,
                                   const struct rescale *how)
{
    if (how->normalize)
        rescale_all(dst, src, from, count, (struct rescale){true, how->period, how->operand, how->divisor});
    else
        rescale_all(dst, src, from, count, (struct rescale){false, how->period, how->operand, NULL});
}

AVX2 void avx2_rescale(void *dst, const void *src, feedfs_dtype from, size_t count, const struct rescale *how)
{
    assert(arrays_are_valid(dst, FEEDFS_FLOAT32, src, from, count) && how->period > 0);
    if (count < 8) {
        plain_rescale(dst, src, from, count, how);
    } else if (from == FEEDFS_UINT8) {
        rescale_from(dst, src, FEEDFS_UINT8, count, how);
    } else if (from == FEEDFS_UINT16) {
        rescale_from(dst, src, FEEDFS_UINT16, count, how);
    } else if (from == FEEDFS_INT16) {
        rescale_from(dst, src, FEEDFS_INT16, count, how);
    } else {
        if (from != FEEDFS_FLOAT32)
            avx2_cast(dst, FEEDFS_FLOAT32, src, from, count);
        rescale_from(dst, from == FEEDFS_FLOAT32 ? src : dst, FEEDFS_FLOAT32, count, how);
    }
}

AVX2 SPECIALIZED __m256 all_bits(uint32_t bits)
{
    return _mm256_castsi256_ps(_mm256_set1_epi32((int)bits));
}

/* float_log1p, operation for operation. */
AVX2 SPECIALIZED __m256 log1p_eight(__m256 x)
{
    __m256 sum = 1 + x, minus_one = _mm256_set1_ps(-1), zero = _mm256_setzero_ps();
    __m256i bits = _mm256_castps_si256(sum);
    __m256i exponent = _mm256_srai_epi32(_mm256_sub_epi32(bits, _mm256_set1_epi32(LOG1P_SQRT_HALF_BITS)), 23);
    __m256 near_one = _mm256_castsi256_ps(_mm256_cmpeq_epi32(exponent, _mm256_setzero_si256()));
    __m256 reduced = _mm256_castsi256_ps(_mm256_sub_epi32(bits, _mm256_slli_epi32(exponent, 23)));
    __m256 k = _mm256_cvtepi32_ps(exponent), f = _mm256_blendv_ps(reduced - 1, x, near_one);

    __m256 s = f / (2 + f), z = s * s, h = 0.5f * f * f;
    __m256 lost = _mm256_andnot_ps(near_one, (x - (sum - 1)) / sum);
    __m256 r = z * (2.0f / 3 + z * (2.0f / 5)) + z * z * z * (2.0f / 7 + z * (2.0f / 9));
    __m256 small = s * (h + r) + (k * LOG1P_LN2_LOW + lost);
    __m256 result = k * LOG1P_LN2_HIGH + (f + (small - h));

    __m256 unchanged = _mm256_or_ps(_mm256_cmp_ps(x, zero, _CMP_EQ_OQ),
                                    _mm256_cmp_ps(x, all_bits(FLOAT_INFINITY), _CMP_NLT_UQ));
    __m256 undefined = _mm256_blendv_ps(all_bits(FLOAT_QUIET_NAN), all_bits(FLOAT_SIGN | FLOAT_INFINITY),
                                        _mm256_cmp_ps(x, minus_one, _CMP_EQ_OQ));
    return _mm256_blendv_ps(result, _mm256_blendv_ps(undefined, x, unchanged),
                            _mm256_or_ps(unchanged, _mm256_cmp_ps(x, minus_one, _CMP_LE_OQ)));
}

/* Even one value goes through a vector: the plain code branches on zeros, which real features are full of. */
AVX2 static void log1p_few(uint8_t *dst, const uint8_t *src, size_t count)
{
    if (count >= 4) {
        size_t last = 4 * (count - 4);
        __m256i result = _mm256_castps_si256(
            log1p_eight(_mm256_castsi256_ps(_mm256_set_m128i(load_128(src + last), load_128(src)))));
        store_128(dst, _mm256_castsi256_si128(result));
        store_128(dst + last, _mm256_extracti128_si256(result, 1));
    } else if (count > 0) {
        size_t middle = 4 * (count / 2), last = 4 * (count - 1);
        __m256i x = _mm256_setr_epi32((int)load_u32(src), (int)load_u32(src + middle),
                                      (int)load_u32(src + last), 0, 0, 0, 0, 0);
        __m256 result = log1p_eight(_mm256_castsi256_ps(x));
        store_u32(dst, float_bits(result[0]));
        store_u32(dst + middle, float_bits(result[1]));
        store_u32(dst + last, float_bits(result[2]));
    }
}

AVX2 void avx2_log1p(void *dst, const void *src, size_t count)
{
    if (count < 8) {
        log1p_few(dst, src, count);
        return;
    }
    assert(arrays_are_valid(dst, FEEDFS_FLOAT32, src, FEEDFS_FLOAT32, count));
    size_t last = 4 * (count - 8);
    __m256 tail = log1p_eight(load_floats((const uint8_t *)src + last, FEEDFS_FLOAT32));
    for (size_t at = 0; at < last; at += 32)
        store_floats((uint8_t *)dst + at,
                     log1p_eight(load_floats((const uint8_t *)src + at, FEEDFS_FLOAT32)));
    store_floats((uint8_t *)dst + last, tail);
}

#endif
