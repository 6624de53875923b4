/* Packed varints, with no branch on a value's length. The input advances by fixed steps, a table turns each
 * step's continuation bits into the offsets at which values start, and lanes decode from there. */
#include "codec/base/bounds.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

_Static_assert(READ_SLACK >= 32, "a load may start at the input's last byte");

/* For each 8-bit mask, the numbers of its set bits, one to a byte. */
#define PLACE(mask, bit)                                                                                     \
    ((uint64_t)((mask) >> (bit)&1) * (bit) << 8 * __builtin_popcount((mask) % (1 << (bit))))
#define PLACES(m)                                                                                            \
    PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) | PLACE(m, 7)
#define PLACES_4(m) PLACES(m), PLACES((m) + 1), PLACES((m) + 2), PLACES((m) + 3)
#define PLACES_16(m) PLACES_4(m), PLACES_4((m) + 4), PLACES_4((m) + 8), PLACES_4((m) + 12)
#define PLACES_64(m) PLACES_16(m), PLACES_16((m) + 16), PLACES_16((m) + 32), PLACES_16((m) + 48)
static const uint64_t set_bits[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

struct varint_cursor {
    uint8_t *dst;
    size_t left; /* values still to write */
    const uint8_t *bytes;
    uint32_t at_start; /* 1 if a value starts at `bytes`, 0 if that is inside one already written */
};

AVX2 SPECIALIZED uint32_t final_bytes(const uint8_t *bytes)
{
    return ~(uint32_t)_mm256_movemask_epi8(load_256(bytes));
}

AVX2 size_t avx2_count_varints(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return 0;
    size_t count = 0;
    for (; size > 32; bytes += 32, size -= 32)
        count += (size_t)__builtin_popcount(final_bytes(bytes));
    return count + (size_t)__builtin_popcount(_bzhi_u32(final_bytes(bytes), (unsigned)size));
}

/* Each 32-bit lane becomes the 28 bits that its four bytes carry. */
AVX2 SPECIALIZED __m256i join_groups(__m256i bytes)
{
    __m256i groups = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi16((short)(128 << 8 | 1)), groups);
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(16384 << 16 | 1));
}

/* Eight bytes a round, for as long as values have at most four bytes and eight more fit the output. The lanes
 * are ordered 0 1 4 5, 2 3 6 7, so that unpacking widens them into place. */
AVX2 SPECIALIZED void decode_short(struct varint_cursor *at)
{
    const __m256i spread = _mm256_setr_epi32(0, 0x01010101, 0x04040404, 0x05050505, 0x02020202, 0x03030303,
                                             0x06060606, 0x07070707);
    while (at->left >= 8) {
        __m128i window = load_128(at->bytes);
        uint32_t continued = (uint32_t)_mm_movemask_epi8(window), twice = continued & continued >> 1;
        if (twice & twice >> 2 & 0xff)
            return;
        uint32_t starts = (~continued << 1 | at->at_start) & 0xff;
        __m256i offsets = _mm256_shuffle_epi8(_mm256_set1_epi64x((long long)set_bits[starts]), spread);
        __m256i words = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(window),
                                            _mm256_add_epi8(offsets, _mm256_set1_epi32(0x03020100)));
        __m256i ends = _mm256_andnot_si256(words, _mm256_set1_epi8(-128));
        __m256i own = _mm256_xor_si256(ends, _mm256_add_epi32(ends, _mm256_set1_epi32(-1)));
        __m256i values = join_groups(_mm256_and_si256(words, own));
        store_256(at->dst, _mm256_unpacklo_epi32(values, _mm256_setzero_si256()));
        store_256(at->dst + 32, _mm256_unpackhi_epi32(values, _mm256_setzero_si256()));

        size_t found = (size_t)__builtin_popcount(starts);
        *at =
            (struct varint_cursor){at->dst + 8 * found, at->left - found, at->bytes + 8, ~continued >> 7 & 1};
    }
}

/* Four values of any length. Sets bit 7 of a lane of `overlong` for one of over ten bytes. */
AVX2 SPECIALIZED __m256i decode_four(const uint8_t *bytes, const uint8_t *offsets, __m256i *overlong)
{
    __m256i even = _mm256_set_m128i(load_128(bytes + offsets[2]), load_128(bytes + offsets[0]));
    __m256i odd = _mm256_set_m128i(load_128(bytes + offsets[3]), load_128(bytes + offsets[1]));
    __m256i head = _mm256_unpacklo_epi64(even, odd);
    __m256i ends = _mm256_andnot_si256(head, _mm256_set1_epi8(-128));
    __m256i own = _mm256_xor_si256(ends, _mm256_add_epi64(ends, _mm256_set1_epi64x(-1)));
    __m256i halves = join_groups(_mm256_and_si256(head, own));
    __m256i low = _mm256_blend_epi32(_mm256_setzero_si256(), halves, 0x55);
    __m256i value = _mm256_or_si256(low, _mm256_slli_epi64(_mm256_srli_epi64(halves, 32), 28));

    /* The ninth byte's continuation bit lets the tenth byte's lowest bit through, as bit 63. */
    __m256i rest =
        _mm256_and_si256(_mm256_unpackhi_epi64(even, odd), _mm256_cmpeq_epi64(ends, _mm256_setzero_si256()));
    __m256i top = _mm256_and_si256(rest, _mm256_or_si256(_mm256_srli_epi64(rest, 1), _mm256_set1_epi8(0x7f)));
    *overlong = _mm256_or_si256(*overlong, _mm256_and_si256(rest, _mm256_srli_epi64(rest, 8)));
    return _mm256_or_si256(value, _mm256_slli_epi64(top, 56));
}

#define CHUNK 256 /* so that an offset fits a byte */

/* Lists the values that start in the next chunk, and moves past it. */
AVX2 SPECIALIZED size_t find_starts(uint8_t *offsets, struct varint_cursor *at, const uint8_t *end)
{
    size_t found = 0;
    for (uint64_t base = 0; base < CHUNK && at->bytes < end; at->bytes += 32) {
        uint32_t finals = final_bytes(at->bytes), starts = finals << 1 | at->at_start;
        at->at_start = finals >> 31;
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++, starts >>= 8, base += 8) {
            store_u64(offsets + found, set_bits[starts & 0xff] + base * 0x0101010101010101);
            found += (size_t)__builtin_popcount(starts & 0xff);
        }
    }
    return min_u64(found, at->left);
}

/* The last group repeats the last value, so it needs no branch and writes nothing past it. */
AVX2 SPECIALIZED void decode_chunk(uint8_t *dst, size_t count, const uint8_t *bytes, uint8_t *offsets,
                                   __m256i *overlong)
{
    size_t i = 0, last = count - 1;
    store_u32(offsets + count, offsets[last] * 0x01010101u);
    for (; i + 4 < count; i += 4)
        store_256(dst + 8 * i, decode_four(bytes, offsets + i, overlong));
    __m256i values = decode_four(bytes, offsets + i, overlong);
#pragma GCC unroll 4
    for (int lane = 0; lane < 4; lane++)
        store_u64(dst + 8 * min_u64(i + (size_t)lane, last), (uint64_t)values[lane]);
}

AVX2 bool avx2_decode_varints(int64_t *dst, size_t count, const uint8_t *bytes, size_t size)
{
    assert(count <= size);
    if (count < 2)
        return plain_decode_varints(dst, count, bytes, size);
    if (bytes[size - 1] >= 0x80)
        return false;

    struct varint_cursor at = {(uint8_t *)dst, count, bytes, 1};
    decode_short(&at);

    __m256i overlong = _mm256_setzero_si256();
    while (at.left > 0 && at.bytes < bytes + size) {
        uint8_t offsets[CHUNK + 8];
        const uint8_t *chunk = at.bytes;
        size_t found = find_starts(offsets, &at, bytes + size);
        if (found > 0)
            decode_chunk(at.dst, found, chunk, offsets, &overlong);
        at.dst += 8 * found;
        at.left -= found;
    }
    return _mm256_testz_si256(overlong, _mm256_set1_epi64x(0x80));
}

#endif
