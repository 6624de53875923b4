/* A register holds a row of one block in each half. */
#include "codec/jpeg/kernels.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

#define UNROLL _Pragma("GCC unroll 8")

INLINE __m256i zip_words(int high, __m256i a, __m256i b)
{
    return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
}

INLINE __m256i zip_bytes(int high, __m256i a, __m256i b)
{
    return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
}

INLINE __m256i dot(__m256i pairs, int16_t first, int16_t second)
{
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32((int)((uint16_t)first | (uint32_t)second << 16)));
}

INLINE void accurate_lines(__m256i x[8], int shift)
{
    __m256i out[2][8], half = _mm256_set1_epi32(1 << (shift - 1));
    UNROLL
    for (int high = 0; high < 2; high++) {
        __m256i x04 = zip_words(high, x[0], x[4]), x26 = zip_words(high, x[2], x[6]);
        __m256i x13 = zip_words(high, x[1], x[3]), x57 = zip_words(high, x[5], x[7]), even[4];
        UNROLL
        for (int i = 0; i < 2; i++) {
            __m256i base = _mm256_add_epi32(dot(x04, 8192, i ? -8192 : 8192), half);
            __m256i turned = dot(x26, jpeg_even_factors[i][0], jpeg_even_factors[i][1]);
            even[i] = _mm256_add_epi32(base, turned);
            even[3 - i] = _mm256_sub_epi32(base, turned);
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int16_t *by = jpeg_odd_factors[i];
            __m256i odd = _mm256_add_epi32(dot(x13, by[0], by[1]), dot(x57, by[2], by[3]));
            out[high][i] = _mm256_srai_epi32(_mm256_add_epi32(even[i], odd), shift);
            out[high][7 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even[i], odd), shift);
        }
    }
    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = _mm256_packs_epi32(out[0][i], out[1][i]);
}

#define ADD _mm256_add_epi16
#define SUBTRACT _mm256_sub_epi16

/* For a factor of less than 2 either way. */
INLINE __m256i fast_product(__m256i value, int factor)
{
    return _mm256_mulhi_epi16(_mm256_slli_epi16(value, 2), _mm256_set1_epi16((int16_t)(factor * 64)));
}

INLINE void fast_lines(__m256i x[8], int shift)
{
    __m256i major = ADD(x[2], x[6]), minor = SUBTRACT(fast_product(SUBTRACT(x[2], x[6]), FAST_1_414), major);
    __m256i sum = ADD(x[0], x[4]), difference = SUBTRACT(x[0], x[4]);
    __m256i even[4] = {ADD(sum, major), ADD(difference, minor), SUBTRACT(difference, minor),
                       SUBTRACT(sum, major)};
    __m256i outer = SUBTRACT(x[1], x[7]), inner = SUBTRACT(x[5], x[3]);
    __m256i outer_sum = ADD(x[1], x[7]), inner_sum = ADD(x[5], x[3]);
    __m256i turn = fast_product(ADD(inner, outer), FAST_1_847), odd[4];
    odd[0] = ADD(outer_sum, inner_sum);
    odd[1] = SUBTRACT(ADD(turn, SUBTRACT(fast_product(inner, 256 - FAST_2_613), inner)), odd[0]);
    odd[2] = SUBTRACT(fast_product(SUBTRACT(outer_sum, inner_sum), FAST_1_414), odd[1]);
    odd[3] = SUBTRACT(SUBTRACT(turn, fast_product(outer, FAST_1_082)), odd[2]);
    UNROLL
    for (int i = 0; i < 4; i++) {
        x[i] = _mm256_srai_epi16(ADD(even[i], odd[i]), shift);
        x[7 - i] = _mm256_srai_epi16(SUBTRACT(even[i], odd[i]), shift);
    }
}

/* Three perfect shuffles, of eight registers of words or four of bytes. */
INLINE void transpose(__m256i *x, int count)
{
    UNROLL
    for (int round = 0; round < 3; round++) {
        __m256i zipped[8];
        UNROLL
        for (int i = 0; i < count; i++)
            zipped[i] = (count == 8 ? zip_words : zip_bytes)(i % 2, x[i / 2], x[(i + count) / 2]);
        UNROLL
        for (int i = 0; i < count; i++)
            x[i] = zipped[i];
    }
}

INLINE void store_two_rows(uint8_t *to, size_t stride, __m128i rows)
{
    _mm_storel_epi64((void *)to, rows);
    _mm_storeh_pi((void *)(to + stride), _mm_castsi128_ps(rows));
}

INLINE void transform_two(struct jpeg_block a, struct jpeg_block b, size_t stride, bool fast)
{
    __m256i x[8];
    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = _mm256_mullo_epi16(load_halves(a.coefficients + 8 * i, b.coefficients + 8 * i),
                                  load_halves(a.multipliers + 8 * i, b.multipliers + 8 * i));
    fast ? fast_lines(x, 0) : accurate_lines(x, ACCURATE_COLUMN_SHIFT);
    transpose(x, 8);
    fast ? fast_lines(x, FAST_ROW_SHIFT) : accurate_lines(x, ACCURATE_ROW_SHIFT);
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] = _mm256_packs_epi16(x[2 * i], x[2 * i + 1]) ^ _mm256_set1_epi8(-128);
    transpose(x, 4);
    UNROLL
    for (int i = 0; i < 4; i++) {
        store_two_rows(a.to + 2 * i * stride, stride, _mm256_castsi256_si128(x[i]));
        store_two_rows(b.to + 2 * i * stride, stride, _mm256_extracti128_si256(x[i], 1));
    }
}

static AVX2 void transform(const struct jpeg_block *blocks, size_t count, size_t stride, bool fast)
{
    for (size_t i = 0; i < count; i += 2) {
        if (fast)
            transform_two(blocks[i], blocks[i + (i + 1 < count)], stride, true);
        else
            transform_two(blocks[i], blocks[i + (i + 1 < count)], stride, false);
    }
}

/* The even or the odd ones of 32 bytes, as words. */
INLINE __m256i every_other(__m256i bytes, int odd)
{
    return odd ? _mm256_srli_epi16(bytes, 8) : _mm256_and_si256(bytes, _mm256_set1_epi16(0xff));
}

INLINE __m256i three_to_one(__m256i near, __m256i far)
{
    return ADD(_mm256_mullo_epi16(near, _mm256_set1_epi16(3)), far);
}

/* For the 16 even and the 16 odd pixels from `x` on, less 128. */
INLINE void load_chroma(__m256i out[2], const struct jpeg_row *row, int c, size_t x, uint32_t across)
{
    __m256i columns[3];
    if (across == 2) {
        UNROLL
        for (int i = 0; i < 3; i++)
            columns[i] = three_to_one(_mm256_cvtepu8_epi16(load_128(row->near[c] + x / 2 + i - 1)),
                                      _mm256_cvtepu8_epi16(load_128(row->far[c] + x / 2 + i - 1)));
    }
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        __m256i rounding = _mm256_set1_epi16((int16_t)jpeg_chroma_rounding(odd, row->down));
        out[odd] = across == 1
                       ? every_other(load_256(row->near[c] + x), odd)
                       : _mm256_srli_epi16(ADD(three_to_one(columns[1], columns[2 * odd]), rounding), 4);
        out[odd] = SUBTRACT(out[odd], _mm256_set1_epi16(128));
    }
}

INLINE __m256i green_fraction(__m256i cb, __m256i cr, int high)
{
    __m256i sum = dot(zip_words(high, cb, cr), GREEN_BY_CB, GREEN_BY_CR);
    return _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(32768)), 16);
}

/* Byte `at` of 16 interleaved pixels, from channel `c` as eight even and then eight odd pixels; or nothing.
 */
#define FROM(c, at) ((at) % 3 == (c) ? (at) / 6 + (at) / 3 % 2 * 8 : -1)
#define FROM_4(c, at) FROM(c, at), FROM(c, (at) + 1), FROM(c, (at) + 2), FROM(c, (at) + 3)
#define FROM_16(c, at) FROM_4(c, at), FROM_4(c, (at) + 4), FROM_4(c, (at) + 8), FROM_4(c, (at) + 12)
#define FROM_48(c) FROM_16(c, 0), FROM_16(c, 16), FROM_16(c, 32)
static const int8_t weaves[3][48] = {{FROM_48(0)}, {FROM_48(1)}, {FROM_48(2)}};

INLINE void store_woven(uint8_t *dst, const __m256i channels[3])
{
    UNROLL
    for (int at = 0; at < 48; at += 16) {
        __m256i woven = _mm256_setzero_si256();
        UNROLL
        for (int c = 0; c < 3; c++)
            woven |= _mm256_shuffle_epi8(channels[c], _mm256_broadcastsi128_si256(load_128(&weaves[c][at])));
        store_128(dst + at, _mm256_castsi256_si128(woven));
        store_128(dst + 48 + at, _mm256_extracti128_si256(woven, 1));
    }
}

INLINE void convert(uint8_t *dst, struct jpeg_row row, size_t count, uint32_t across)
{
    for (size_t x = 0; x < count; x += JPEG_PIXEL_GROUP) {
        __m256i cb[2], cr[2], red[2], green[2], blue[2], lumas = load_256(row.luma + x);
        load_chroma(cb, &row, 0, x, across);
        load_chroma(cr, &row, 1, x, across);
        UNROLL
        for (int i = 0; i < 2; i++) {
            __m256i luma = every_other(lumas, i);
            red[i] = ADD(ADD(luma, cr[i]), _mm256_mulhrs_epi16(cr[i], _mm256_set1_epi16(RED_BY_CR)));
            blue[i] = ADD(ADD(luma, cb[i]), _mm256_mulhrs_epi16(cb[i], _mm256_set1_epi16(BLUE_BY_CB)));
            green[i] = ADD(SUBTRACT(luma, cr[i]), _mm256_packs_epi32(green_fraction(cb[i], cr[i], 0),
                                                                     green_fraction(cb[i], cr[i], 1)));
        }
        store_woven(dst + 3 * x,
                    (__m256i[]){_mm256_packus_epi16(red[0], red[1]), _mm256_packus_epi16(green[0], green[1]),
                                _mm256_packus_epi16(blue[0], blue[1])});
    }
}

static AVX2 void to_rgb(uint8_t *dst, const struct jpeg_row *row, size_t count)
{
    if (row->across == 1)
        convert(dst, *row, count, 1);
    else
        convert(dst, *row, count, 2);
}

const struct jpeg_kernels jpeg_kernels_avx2 = {transform, to_rgb};
#endif
