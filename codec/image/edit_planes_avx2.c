#include <assert.h>
#include <math.h>

#include "codec/image/edit_planes.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

#define BYTES(value) _mm256_set1_epi8((char)(value))
#define WORDS(value) _mm256_set1_epi16((short)(value))
#define ZERO _mm256_setzero_si256()

/* For a shuffle: the same sixteen bytes in each half. */
#define SIXTEEN(...) _mm256_broadcastsi128_si256(load_128((const uint8_t[16]){__VA_ARGS__}))
#define EACH_PLACE(f, c)                                                                                     \
    SIXTEEN(f(0, c), f(1, c), f(2, c), f(3, c), f(4, c), f(5, c), f(6, c), f(7, c), f(8, c), f(9, c),        \
            f(10, c), f(11, c), f(12, c), f(13, c), f(14, c), f(15, c))

/* Sixteen RGB pixels fill three vectors, and each place holds another channel in each of them. So blending
 * them gathers a channel, whose pixel i is then at place 3i + c modulo 16. 11 is the inverse of 3. */
#define PLACE_OF_PIXEL(i, c) ((3 * (i) + (c)) % 16)
#define PIXEL_AT_PLACE(i, c) (11 * ((i) + 16 - (c)) % 16)
#define IS_THIRD(i, c) ((i) % 3 == (c) ? 0xff : 0)

/* Places 0, 3, 6 and so on from `a`, the next from `b`, and the others from `c`. */
INLINE __m256i in_turn(__m256i a, __m256i b, __m256i c)
{
    return _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, EACH_PLACE(IS_THIRD, 1)), c, EACH_PLACE(IS_THIRD, 2));
}

/* The last round overlaps the one before it. */
static AVX2 void split(uint8_t *const *planes, const uint8_t *pixels, size_t channels, size_t count)
{
    if (channels != 3 || count < 32) {
        plane_kernels_plain.split(planes, pixels, channels, count);
        return;
    }
    uint8_t *red = planes[0], *green = planes[1], *blue = planes[2];
    for (size_t done = 0; done < count; done += 32) {
        size_t at = min_u64(done, count - 32);
        const uint8_t *from = pixels + 3 * at;
        __m256i a = load_halves(from, from + 48), b = load_halves(from + 16, from + 64),
                c = load_halves(from + 32, from + 80);
        store_256(red + at, _mm256_shuffle_epi8(in_turn(a, c, b), EACH_PLACE(PLACE_OF_PIXEL, 0)));
        store_256(green + at, _mm256_shuffle_epi8(in_turn(b, a, c), EACH_PLACE(PLACE_OF_PIXEL, 1)));
        store_256(blue + at, _mm256_shuffle_epi8(in_turn(c, b, a), EACH_PLACE(PLACE_OF_PIXEL, 2)));
    }
}

static AVX2 void merge(uint8_t *pixels, uint8_t *const *planes, size_t channels, size_t count)
{
    if (channels != 3 || count < 32) {
        plane_kernels_plain.merge(pixels, planes, channels, count);
        return;
    }
    const uint8_t *red = planes[0], *green = planes[1], *blue = planes[2];
    for (size_t done = 0; done < count; done += 32) {
        size_t at = min_u64(done, count - 32);
        __m256i r = _mm256_shuffle_epi8(load_256(red + at), EACH_PLACE(PIXEL_AT_PLACE, 0)),
                g = _mm256_shuffle_epi8(load_256(green + at), EACH_PLACE(PIXEL_AT_PLACE, 1)),
                b = _mm256_shuffle_epi8(load_256(blue + at), EACH_PLACE(PIXEL_AT_PLACE, 2));
        __m256i first = in_turn(r, g, b), second = in_turn(g, b, r), third = in_turn(b, r, g);
        store_256(pixels + 3 * at, _mm256_permute2x128_si256(first, second, 0x20));
        store_256(pixels + 3 * at + 32, _mm256_blend_epi32(third, first, 0xf0));
        store_256(pixels + 3 * at + 64, _mm256_permute2x128_si256(second, third, 0x31));
    }
}

static AVX2 uint64_t sum(const uint8_t *plane, size_t count)
{
    __m256i sums = ZERO;
    size_t at = 0;
    for (; at + 32 <= count; at += 32)
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(load_256(plane + at), ZERO));
    return sums[0] + sums[1] + sums[2] + sums[3] + plane_kernels_plain.sum(plane + at, count - at);
}

static AVX2 struct byte_range range(const uint8_t *plane, size_t count)
{
    if (count < 32)
        return plane_kernels_plain.range(plane, count);
    __m256i low = load_256(plane + count - 32), high = low;
    for (size_t at = 0; at + 32 < count; at += 32) {
        low = _mm256_min_epu8(low, load_256(plane + at));
        high = _mm256_max_epu8(high, load_256(plane + at));
    }
    uint8_t ends[64];
    store_256(ends, low);
    store_256(ends + 32, high);
    return plane_kernels_plain.range(ends, sizeof ends);
}

/* A shuffle looks up sixteen entries, and gives 0 for an index below 0. Each sixteen are stored as their
 * difference from those before, so the shuffles up to a value's own add up to its entry. */
static AVX2 void look_up(uint8_t *plane, const uint8_t table[256], size_t count)
{
    __m256i parts[16];
    for (size_t i = 0; i < 16; i++) {
        __m128i before = i % 8 ? load_128(table + 16 * (i - 1)) : _mm_setzero_si128();
        parts[i] = _mm256_broadcastsi128_si256(_mm_xor_si128(load_128(table + 16 * i), before));
    }
    for (size_t at = 0; at < count; at += 32) {
        __m256i values = load_256(plane + at), index = values & BYTES(127), low = ZERO, high = ZERO;
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            low ^= _mm256_shuffle_epi8(parts[i], index);
            high ^= _mm256_shuffle_epi8(parts[8 + i], index);
            index = _mm256_subs_epi8(index, BYTES(16));
        }
        store_256(plane + at, _mm256_blendv_epi8(low, high, values));
    }
}

/* Widening takes the low or the high part of each half of a vector, and packing puts them back in order. */
INLINE __m256i zip_bytes(__m256i a, __m256i b, bool high)
{
    return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
}

INLINE __m256i zip_words(__m256i a, __m256i b, bool high)
{
    return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
}

INLINE __m256i words_of(__m256i bytes, bool high)
{
    return zip_bytes(bytes, ZERO, high);
}

INLINE __m256 floats_of(__m256i words, bool high)
{
    return _mm256_cvtepi32_ps(zip_words(words, ZERO, high));
}

/* a - b, as words. */
INLINE __m256i difference(__m256i a, __m256i b, bool high)
{
    return _mm256_maddubs_epi16(zip_bytes(a, b, high), WORDS(0xff01));
}

INLINE __m256i mix_floats(__m256 values, __m256 base, __m256 factor)
{
    return _mm256_cvttps_epi32(base + factor * (values - base));
}

INLINE __m256i mix_words(__m256i values, __m256i base, __m256 factor)
{
    return _mm256_packs_epi32(mix_floats(floats_of(values, false), floats_of(base, false), factor),
                              mix_floats(floats_of(values, true), floats_of(base, true), factor));
}

static AVX2 void mix(uint8_t *plane, const uint8_t *base, float factor, size_t count)
{
    assert(fabsf(factor) <= LARGEST_MIX_FACTOR);
    __m256 factors = _mm256_set1_ps(factor);
    for (size_t at = 0; at < count; at += 32) {
        __m256i values = load_256(plane + at), bases = load_256(base + at);
        store_256(plane + at,
                  _mm256_packus_epi16(mix_words(words_of(values, false), words_of(bases, false), factors),
                                      mix_words(words_of(values, true), words_of(bases, true), factors)));
    }
}

INLINE __m256i weigh_pairs(__m256i pairs)
{
    __m256i sums = _mm256_madd_epi16(pairs, _mm256_set1_epi32(GREY_OF_BLUE << 16 | GREY_OF_RED));
    return _mm256_srai_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(0x8000)), 16);
}

/* Green's weight fits no signed word, so this weighs how far the others are from green. */
INLINE __m256i grey_words(__m256i red, __m256i green, __m256i blue, bool high)
{
    __m256i r = difference(red, green, high), b = difference(blue, green, high);
    __m256i offsets =
        _mm256_packs_epi32(weigh_pairs(zip_words(r, b, false)), weigh_pairs(zip_words(r, b, true)));
    return _mm256_add_epi16(offsets, words_of(green, high));
}

static AVX2 void grey(uint8_t *dst, uint8_t *const rgb[3], size_t count)
{
    const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t at = 0; at < count; at += 32) {
        __m256i r = load_256(red + at), g = load_256(green + at), b = load_256(blue + at);
        store_256(dst + at, _mm256_packus_epi16(grey_words(r, g, b, false), grey_words(r, g, b, true)));
    }
}

/* Each word gets the sum of its two bytes, with these weights. */
INLINE __m256i weigh_bytes(const uint8_t *at, int first, int second)
{
    return _mm256_maddubs_epi16(load_256(at), WORDS(second << 8 | first));
}

INLINE __m256i thirteenth(__m256i words)
{
    return _mm256_mulhi_epu16(_mm256_add_epi16(words, WORDS(6)), WORDS(65536 / 13 + 1));
}

/* Even and odd places are summed apart. */
static AVX2 void smooth(uint8_t *dst, const uint8_t *src, size_t width, size_t count)
{
    for (size_t at = 0; at < count; at += 32) {
        __m256i even = ZERO, odd = ZERO;
#pragma GCC unroll 3
        for (size_t y = 0; y < 3; y++) {
            const uint8_t *left = src + at - width - 1 + y * width;
            int middle = y == 1 ? 5 : 1;
            even = _mm256_add_epi16(
                even, _mm256_add_epi16(weigh_bytes(left, 1, middle), weigh_bytes(left + 2, 1, 0)));
            odd = _mm256_add_epi16(
                odd, _mm256_add_epi16(weigh_bytes(left, 0, 1), weigh_bytes(left + 2, middle, 1)));
        }
        store_256(dst + at, thirteenth(even) | _mm256_slli_epi16(thirteenth(odd), 8));
    }
}

/* Rounds down. With words, no quotient in float32 rounds up to a whole number. */
INLINE __m256i divide_words(__m256i a, __m256i b)
{
    return _mm256_packus_epi32(_mm256_cvttps_epi32(floats_of(a, false) / floats_of(b, false)),
                               _mm256_cvttps_epi32(floats_of(a, true) / floats_of(b, true)));
}

INLINE __m256i divide_by_255(__m256i words)
{
    return _mm256_srli_epi16(_mm256_mulhi_epu16(words, WORDS(0x8081)), 7);
}

INLINE __m256i round_by_255(__m256i words)
{
    return divide_by_255(_mm256_add_epi16(words, WORDS(255 / 2)));
}

INLINE __m256i remainder_by_255(__m256i words, __m256i quotients)
{
    return _mm256_add_epi16(words, quotients) & WORDS(255);
}

/* A third of a turn, plus the hue's distance from that of its greatest channel. */
INLINE __m256i hue_offset(__m256i ahead, __m256i behind, __m256i spread, bool high, __m256i *is_whole)
{
    __m256i twice = _mm256_slli_epi16(words_of(spread, high), 1);
    __m256i scaled = _mm256_mullo_epi16(_mm256_add_epi16(difference(ahead, behind, high), twice), WORDS(85));
    __m256i offset = divide_words(scaled, twice);
    *is_whole = _mm256_cmpeq_epi16(_mm256_mullo_epi16(offset, twice), scaled);
    return offset;
}

INLINE __m256i falls_short(__m256i hue)
{
    __m256i byte = _mm256_srli_epi16(hue, 3) & BYTES(15);
    __m256i low = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(hues_that_fall_short)), byte);
    __m256i high =
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(hues_that_fall_short + 16)), byte);
    __m256i bit = _mm256_shuffle_epi8(SIXTEEN(1, 2, 4, 8, 16, 32, 64, 128), hue & BYTES(7));
    return _mm256_cmpeq_epi8(_mm256_blendv_epi8(low, high, hue) & bit, bit);
}

/* `spread` is at least 1. */
INLINE __m256i hue_of(__m256i red, __m256i green, __m256i blue, __m256i value, __m256i spread)
{
    __m256i is_red = _mm256_cmpeq_epi8(red, value), is_green = _mm256_cmpeq_epi8(green, value), whole[2];
    __m256i ahead = _mm256_blendv_epi8(_mm256_blendv_epi8(red, blue, is_green), green, is_red);
    __m256i behind = _mm256_blendv_epi8(_mm256_blendv_epi8(green, red, is_green), blue, is_red);
    __m256i offset = _mm256_packus_epi16(hue_offset(ahead, behind, spread, false, &whole[0]),
                                         hue_offset(ahead, behind, spread, true, &whole[1]));
    /* Red's hue is 255 for the offsets below it, and 0 for the others. */
    __m256i red_start = _mm256_add_epi8(BYTES(-85), _mm256_cmpgt_epi8(BYTES(85), offset));
    __m256i hue = _mm256_add_epi8(offset, _mm256_blendv_epi8(~is_green & BYTES(85), red_start, is_red));
    return _mm256_add_epi8(hue, _mm256_packs_epi16(whole[0], whole[1]) & falls_short(hue));
}

/* As words: the sixth of a turn, and how far the middle and the least channel lie below the greatest. */
struct falls {
    __m256i sixth, middle, least;
};

INLINE __m256i saturation_of(__m256i value, __m256i spread, bool high)
{
    return divide_words(_mm256_mullo_epi16(words_of(spread, high), WORDS(255)),
                        _mm256_max_epi16(words_of(value, high), WORDS(1)));
}

INLINE struct falls falls_of(__m256i hue, __m256i saturation, __m256i value)
{
    __m256i chroma = _mm256_mullo_epi16(saturation, value);
    __m256i sixths = _mm256_mullo_epi16(hue, WORDS(6)), sixth = divide_by_255(sixths);
    __m256i is_even = _mm256_cmpeq_epi16(sixth & WORDS(1), ZERO);
    __m256i fall = (_mm256_add_epi16(sixths, sixth) ^ is_even) & WORDS(255);
    /* chroma * fall has 24 bits, so chroma is split into two digits of base 255. */
    __m256i high = divide_by_255(chroma), low = remainder_by_255(chroma, high);
    __m256i product =
        _mm256_add_epi16(_mm256_mullo_epi16(high, fall), round_by_255(_mm256_mullo_epi16(low, fall)));
    return (struct falls){sixth, round_by_255(product), round_by_255(chroma)};
}

/* `ranks` has for each sixth 0 where the channel is the greatest, 1 for the middle, and 128 for the least. */
INLINE __m256i channel_of(__m256i value, struct falls falls, __m256i ranks)
{
    __m256i rank = _mm256_shuffle_epi8(ranks, falls.sixth);
    return _mm256_sub_epi8(value,
                           _mm256_blendv_epi8(_mm256_sign_epi8(falls.middle, rank), falls.least, rank));
}

/* The planes then hold the turned hue, the saturation and the value. */
INLINE void to_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, uint8_t turn)
{
    __m256i r = load_256(red), g = load_256(green), b = load_256(blue);
    __m256i value = _mm256_max_epu8(r, _mm256_max_epu8(g, b));
    __m256i spread = _mm256_sub_epi8(value, _mm256_min_epu8(r, _mm256_min_epu8(g, b)));
    store_256(green,
              _mm256_packus_epi16(saturation_of(value, spread, false), saturation_of(value, spread, true)));
    store_256(blue, value);
    store_256(red, _mm256_add_epi8(hue_of(r, g, b, value, _mm256_max_epu8(spread, BYTES(1))), BYTES(turn)));
}

INLINE void from_hsv(uint8_t *red, uint8_t *green, uint8_t *blue)
{
    __m256i hue = load_256(red), saturation = load_256(green), value = load_256(blue);
    struct falls low = falls_of(words_of(hue, false), words_of(saturation, false), words_of(value, false));
    struct falls high = falls_of(words_of(hue, true), words_of(saturation, true), words_of(value, true));
    struct falls falls = {_mm256_packus_epi16(low.sixth, high.sixth),
                          _mm256_packus_epi16(low.middle, high.middle),
                          _mm256_packus_epi16(low.least, high.least)};
    store_256(red, channel_of(value, falls, SIXTEEN(0, 1, 128, 128, 1, 0, 0)));
    store_256(green, channel_of(value, falls, SIXTEEN(1, 0, 0, 1, 128, 128, 1)));
    store_256(blue, channel_of(value, falls, SIXTEEN(128, 128, 1, 0, 0, 1, 128)));
}

/* In one loop, the chain of dependent steps would be too long for the CPU to overlap its rounds. */
static AVX2 void turn_hue(uint8_t *const rgb[3], uint8_t turn, size_t count)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t at = 0; at < count; at += 32)
        to_hsv(red + at, green + at, blue + at, turn);
    for (size_t at = 0; at < count; at += 32)
        from_hsv(red + at, green + at, blue + at);
}

const struct plane_kernels plane_kernels_avx2 = {split, merge, sum,    range,   look_up,
                                                 mix,   grey,  smooth, turn_hue};
#endif
