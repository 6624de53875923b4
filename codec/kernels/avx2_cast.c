/* The common casts, eight elements at a time through 32-bit lanes. */
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

SPECIALIZED bool has_vector_cast(feedfs_dtype to, feedfs_dtype from)
{
    if (from == FEEDFS_BOOL || from == FEEDFS_UINT32 || from == FEEDFS_UINT64)
        return false;
    if (to == FEEDFS_BOOL || to == FEEDFS_UINT64 || to == FEEDFS_FLOAT64)
        return false;
    if (from == FEEDFS_FLOAT64)
        return to == FEEDFS_FLOAT32;
    return to != from && (dtype_is_float(to) || !dtype_is_float(from));
}

/* The integers that a cast through 32-bit lanes gets right: 2^bits of them, from `lowest` up. */
struct cast_span {
    int64_t lowest;
    int bits;
};

SPECIALIZED struct cast_span span_of(feedfs_dtype to)
{
    if (to == FEEDFS_FLOAT16 || to == FEEDFS_BFLOAT16)
        return (struct cast_span){-(1 << 24), 25}; /* exact in float32, so that they are rounded once */
    if (to == FEEDFS_FLOAT32 || to == FEEDFS_INT64)
        return (struct cast_span){INT32_MIN, 32};
    return (struct cast_span){dtype_smallest(to), 8 * (int)dtype_size(to)};
}

AVX2 SPECIALIZED bool load_checked(__m256i *lanes, feedfs_dtype to, const uint8_t *at, feedfs_dtype from)
{
    struct cast_span span = span_of(to);
    if (from == FEEDFS_INT64) {
        __m256i first = load_256(at), second = load_256(at + 32), lowest = _mm256_set1_epi64x(span.lowest);
        __m256 halves = _mm256_shuffle_ps(_mm256_castsi256_ps(first), _mm256_castsi256_ps(second), 0x88);
        *lanes = _mm256_permute4x64_epi64(_mm256_castps_si256(halves), 0xd8);
        return _mm256_testz_si256(
            _mm256_or_si256(_mm256_sub_epi64(first, lowest), _mm256_sub_epi64(second, lowest)),
            _mm256_set1_epi64x(-((int64_t)1 << span.bits)));
    }
    *lanes = load_integers(at, from);
    if (to == FEEDFS_UINT32)
        return _mm256_testz_si256(*lanes, _mm256_set1_epi32(INT32_MIN));
    if (span.bits == 32 || (dtype_is_float(to) && dtype_size(from) < 4))
        return true;
    return _mm256_testz_si256(_mm256_sub_epi32(*lanes, _mm256_set1_epi32((int)span.lowest)),
                              _mm256_set1_epi32(-(1 << span.bits)));
}

AVX2 SPECIALIZED void store_integers(uint8_t *at, feedfs_dtype to, __m256i lanes)
{
    __m128i low = _mm256_castsi256_si128(lanes), high = _mm256_extracti128_si256(lanes, 1);
    __m128i words = to == FEEDFS_UINT16 ? _mm_packus_epi32(low, high) : _mm_packs_epi32(low, high);
    __m128i bytes = to == FEEDFS_UINT8 ? _mm_packus_epi16(words, words) : _mm_packs_epi16(words, words);
    if (dtype_size(to) == 1) {
        store_u64(at, (uint64_t)_mm_cvtsi128_si64(bytes));
    } else if (dtype_size(to) == 2) {
        store_128(at, words);
    } else if (dtype_size(to) == 4) {
        store_256(at, lanes);
    } else {
        store_256(at, _mm256_cvtepi32_epi64(low));
        store_256(at + 32, _mm256_cvtepi32_epi64(high));
    }
}

AVX2 SPECIALIZED __m256i to_bfloat16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values), top = _mm256_srli_epi32(bits, 16);
    __m256i half = _mm256_add_epi32(_mm256_and_si256(top, _mm256_set1_epi32(1)), _mm256_set1_epi32(0x7fff));
    return _mm256_blendv_epi8(_mm256_srli_epi32(_mm256_add_epi32(bits, half), 16),
                              _mm256_or_si256(top, _mm256_set1_epi32(0x40)),
                              _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q)));
}

/* False, with nothing written, if a value is outside the span. */
AVX2 SPECIALIZED bool cast_eight(uint8_t *dst, feedfs_dtype to, const uint8_t *src, feedfs_dtype from)
{
    __m256i lanes = _mm256_setzero_si256();
    if (!dtype_is_float(from) && !load_checked(&lanes, to, src, from))
        return false;
    __m256 values = dtype_is_float(from) ? load_floats(src, from) : _mm256_cvtepi32_ps(lanes);
    if (to == FEEDFS_FLOAT32)
        store_floats(dst, values);
    else if (to == FEEDFS_FLOAT16)
        store_128(dst, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    else if (to == FEEDFS_BFLOAT16)
        store_integers(dst, FEEDFS_UINT16, to_bfloat16(values));
    else
        store_integers(dst, to, lanes);
    return true;
}

/* Returns how many elements are done. The last eight overlap those before them. */
AVX2 SPECIALIZED size_t cast_pair(uint8_t *dst, feedfs_dtype to, const uint8_t *src, feedfs_dtype from,
                                  size_t count)
{
    if (!has_vector_cast(to, from))
        return 0;
    size_t last = count - 8;
    for (size_t i = 0; i < last; i += 8)
        if (UNLIKELY(!cast_eight(dst + i * dtype_size(to), to, src + i * dtype_size(from), from)))
            return i;
    return cast_eight(dst + last * dtype_size(to), to, src + last * dtype_size(from), from) ? count : last;
}

AVX2 size_t avx2_cast(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count)
{
    if (count < 8)
        return plain_cast(dst, to, src, from, count);
    assert(arrays_are_valid(dst, to, src, from, count));
    size_t done = 0;
    WITH_DTYPE(source, from, WITH_DTYPE(target, to, done = cast_pair(dst, target, src, source, count)));
    if (LIKELY(done == count))
        return count;
    return done + plain_cast((uint8_t *)dst + done * dtype_size(to), to,
                             (const uint8_t *)src + done * dtype_size(from), from, count - done);
}

#endif
