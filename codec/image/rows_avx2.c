#include "codec/image/rows.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

INLINE __m256i add_products(__m256i sums, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}

INLINE __m256i pack_shifted(__m256i a, __m256i b, int shift)
{
    return _mm256_packs_epi32(_mm256_srai_epi32(a, shift), _mm256_srai_epi32(b, shift));
}

INLINE __m256i load_values(const void *row, size_t at, bool bytes)
{
    return bytes ? _mm256_cvtepu8_epi16(load_128((const uint8_t *)row + at))
                 : load_256((const int16_t *)row + at);
}

INLINE void blend_pairs(int16_t *dst, const void *const *restrict rows, const int16_t *restrict weights,
                        size_t pairs, size_t count, bool bytes)
{
    assert(pairs > 0);
    int shift = bytes ? WEIGHT_BITS - LEVEL_BITS : WEIGHT_BITS;
    for (size_t at = 0; at < count; at += 16) {
        __m256i low = _mm256_set1_epi32(1 << (shift - 1)), high = low;
#pragma GCC unroll 2
        for (size_t pair = 0; pair < pairs; pair++) {
            __m256i both = _mm256_set1_epi32((int)load_u32(weights + 2 * pair));
            __m256i a = load_values(rows[2 * pair], at, bytes),
                    b = load_values(rows[2 * pair + 1], at, bytes);
            low = add_products(low, _mm256_unpacklo_epi16(a, b), both);
            high = add_products(high, _mm256_unpackhi_epi16(a, b), both);
        }
        store_256(dst + at, pack_shifted(low, high, shift));
    }
}

static AVX2 void blend_bytes(int16_t *dst, const struct row_blend *blend, size_t count)
{
    if (blend->pairs == 1)
        blend_pairs(dst, blend->rows, blend->weights, 1, count, true);
    else if (blend->pairs == 2)
        blend_pairs(dst, blend->rows, blend->weights, 2, count, true);
    else
        blend_pairs(dst, blend->rows, blend->weights, blend->pairs, count, true);
}

static AVX2 void blend_levels(int16_t *dst, const struct row_blend *blend, size_t count)
{
    blend_pairs(dst, blend->rows, blend->weights, blend->pairs, count, false);
}

static AVX2 void clip_row(int16_t *row, size_t count)
{
    for (size_t at = 0; at < count; at += 16) {
        __m256i raised = _mm256_max_epi16(load_256(row + at), _mm256_setzero_si256());
        store_256(row + at, _mm256_min_epi16(raised, _mm256_set1_epi16(LEVEL_MAX)));
    }
}

INLINE __m256i clip_levels(__m256i a, __m256i b)
{
    __m256i packed =
        _mm256_packus_epi32(_mm256_srai_epi32(a, WEIGHT_BITS), _mm256_srai_epi32(b, WEIGHT_BITS));
    return _mm256_min_epu16(packed, _mm256_set1_epi16(LEVEL_MAX));
}

static AVX2 void filter_grey(int16_t *dst, const int16_t *src, struct row_filter filter)
{
    for (size_t x = 0; x < filter.width; x += 8) {
        const uint32_t *starts = filter.starts + x;
        __m256i sums = _mm256_set1_epi32(WEIGHT_ONE / 2);
        for (size_t pair = 0; pair < filter.pairs; pair++) {
#define PAIR(i) (int)load_u32(src + 2 * pair + starts[i])
            __m256i pairs =
                _mm256_setr_epi32(PAIR(0), PAIR(1), PAIR(2), PAIR(3), PAIR(4), PAIR(5), PAIR(6), PAIR(7));
#undef PAIR
            sums = add_products(sums, pairs, load_256(filter.weights + 2 * (pair * filter.width + x)));
        }
        __m256i levels = _mm256_permute4x64_epi64(clip_levels(sums, sums), 0x08);
        store_128(dst + x, _mm256_castsi256_si128(levels));
    }
}

/* A shuffle that takes these eight int16s from each half. */
INLINE __m256i word_order(int a, int b, int c, int d, int e, int f, int g, int h)
{
    __m256i words = _mm256_broadcastsi128_si256(_mm_setr_epi16(a, b, c, d, e, f, g, h));
    return _mm256_add_epi16(_mm256_mullo_epi16(words, _mm256_set1_epi16(0x0202)), _mm256_set1_epi16(0x0100));
}

/* Sum k holds the `n` channels of pixel k in its low half, and those of pixel k + 4 in its high half. */
INLINE void filter_color(int16_t *dst, const int16_t *src, struct row_filter filter, int n, size_t pairs)
{
    __m256i interleave = word_order(0, n, 1, n + 1, 2, n + 2, 3, n + 3);
    __m256i close_gaps = n == 2   ? word_order(0, 1, 4, 5, 0, 0, 0, 0)
                         : n == 3 ? word_order(0, 1, 2, 4, 5, 6, 0, 0)
                                  : word_order(0, 1, 2, 3, 4, 5, 6, 7);
    size_t two_pixels = 2 * (size_t)n;
    for (size_t x = 0; x < filter.width; x += 8, dst += 4 * two_pixels) {
        const uint32_t *starts = filter.starts + x;
        __m256i sum0 = _mm256_set1_epi32(WEIGHT_ONE / 2), sum1 = sum0, sum2 = sum0, sum3 = sum0;
#pragma GCC unroll 4
        for (size_t pair = 0; pair < pairs; pair++) {
            const int16_t *inputs = src + pair * two_pixels;
            __m256i weights = load_256(filter.weights + 2 * (pair * filter.width + x));
#define ADD_PAIR(sum, k)                                                                                     \
    sum = add_products(                                                                                      \
        sum, _mm256_shuffle_epi8(load_halves(inputs + starts[k], inputs + starts[(k) + 4]), interleave),     \
        _mm256_shuffle_epi32(weights, 0x55 * (k)))
            ADD_PAIR(sum0, 0);
            ADD_PAIR(sum1, 1);
            ADD_PAIR(sum2, 2);
            ADD_PAIR(sum3, 3);
#undef ADD_PAIR
        }
        __m256i front = _mm256_shuffle_epi8(clip_levels(sum0, sum1), close_gaps);
        __m256i back = _mm256_shuffle_epi8(clip_levels(sum2, sum3), close_gaps);
        store_128(dst, _mm256_castsi256_si128(front));
        store_128(dst + two_pixels, _mm256_castsi256_si128(back));
        store_128(dst + 2 * two_pixels, _mm256_extracti128_si256(front, 1));
        store_128(dst + 3 * two_pixels, _mm256_extracti128_si256(back, 1));
    }
}

static AVX2 void filter_row(int16_t *dst, const int16_t *src, const struct row_filter *filter)
{
    assert(row_filter_is_valid(filter) && dst != src);
    if (filter->channels == 1)
        filter_grey(dst, src, *filter);
    else if (filter->channels != 3)
        filter_color(dst, src, *filter, (int)filter->channels, filter->pairs);
    else if (filter->pairs == 1)
        filter_color(dst, src, *filter, 3, 1);
    else if (filter->pairs == 2)
        filter_color(dst, src, *filter, 3, 2);
    else if (filter->pairs == 3)
        filter_color(dst, src, *filter, 3, 3);
    else if (filter->pairs == 4)
        filter_color(dst, src, *filter, 3, 4);
    else
        filter_color(dst, src, *filter, 3, filter->pairs);
}

static AVX2 void narrow(uint8_t *dst, const int16_t *src, size_t count)
{
    assert(!ranges_overlap(dst, count, src, count * sizeof *src));
    __m256i factor = _mm256_set1_epi16(1 << (15 - LEVEL_BITS)); /* a rounding shift */
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i bytes = _mm256_packus_epi16(_mm256_mulhrs_epi16(load_256(src + at), factor),
                                            _mm256_mulhrs_epi16(load_256(src + at + 16), factor));
        store_256(dst + at, _mm256_permute4x64_epi64(bytes, 0xd8));
    }
    if (at < count)
        row_kernels_plain.narrow(dst + at, src + at, count - at);
}

/* Each round moves `pixels` pixels, and writes 16 bytes. Returns how many were moved. */
INLINE size_t mirror_blocks(uint8_t *dst, const uint8_t *src, size_t width, size_t pixel_size, __m128i order)
{
    size_t pixels = 16 / pixel_size, done = 0;
    for (; (width - done) * pixel_size >= 16; done += pixels) {
        __m128i block = load_128(src + (width - done - pixels) * pixel_size);
        store_128(dst + done * pixel_size, _mm_shuffle_epi8(block, order));
    }
    return done;
}

static AVX2 void mirror(uint8_t *dst, const uint8_t *src, size_t width, size_t pixel_size)
{
    assert(!ranges_overlap(dst, width * pixel_size, src, width * pixel_size));
    size_t done = 0;
    if (pixel_size == 1)
        done = mirror_blocks(dst, src, width, 1,
                             _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0));
    else if (pixel_size == 3)
        done = mirror_blocks(dst, src, width, 3,
                             _mm_setr_epi8(12, 13, 14, 9, 10, 11, 6, 7, 8, 3, 4, 5, 0, 1, 2, NONE));
    else if (pixel_size == 4)
        done = mirror_blocks(dst, src, width, 4,
                             _mm_setr_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3));
    row_kernels_plain.mirror(dst + done * pixel_size, src, width - done, pixel_size);
}

/* 32 pixels a round. Sixteen take three vectors, of which exactly one has a given channel at each place, so
 * two blends gather that channel and one shuffle sorts it. */
static AVX2 size_t split_rgb_wide(uint8_t *dst, size_t plane_stride, const uint8_t *src, size_t width,
                                  bool flipped)
{
    __m256i thirds =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0));
    __m256i reds = _mm256_broadcastsi128_si256(
        flipped ? _mm_setr_epi8(45, 42, 39, 36, 33, 30, 27, 24, 21, 18, 15, 12, 9, 6, 3, 0)
                : _mm_setr_epi8(0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45));
    size_t x = 0;
    for (; x + 32 <= width; x += 32) {
        const uint8_t *first = src + 3 * (flipped ? width - x - 16 : x),
                      *second = flipped ? first - 48 : first + 48;
        __m256i a = load_halves(first, second), b = load_halves(first + 16, second + 16),
                c = load_halves(first + 32, second + 32);
#pragma GCC unroll 3
        for (int channel = 0; channel < 3; channel++) {
            __m256i in_a = _mm256_cmpeq_epi8(thirds, _mm256_set1_epi8((char)channel));
            __m256i in_b = _mm256_cmpeq_epi8(thirds, _mm256_set1_epi8((char)((channel + 2) % 3)));
            __m256i values = _mm256_blendv_epi8(_mm256_blendv_epi8(c, b, in_b), a, in_a);
            __m256i order = _mm256_add_epi8(reds, _mm256_set1_epi8((char)channel)); /* taken modulo 16 */
            store_256(dst + channel * plane_stride + x, _mm256_shuffle_epi8(values, order));
        }
    }
    return x;
}

/* Eight pixels a round: each half sorts four by channel, and then the halves are zipped. */
static AVX2 size_t split_rgb(uint8_t *dst, size_t plane_stride, const uint8_t *src, size_t width,
                             bool flipped)
{
    __m256i by_channel = _mm256_broadcastsi128_si256(
        flipped ? _mm_setr_epi8(9, 6, 3, 0, 10, 7, 4, 1, 11, 8, 5, 2, NONE, NONE, NONE, NONE)
                : _mm_setr_epi8(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, NONE, NONE, NONE, NONE));
    size_t x = split_rgb_wide(dst, plane_stride, src, width, flipped);
    for (; x + 8 <= width; x += 8) {
        const uint8_t *first = src + 3 * (flipped ? width - x - 4 : x),
                      *second = flipped ? first - 12 : first + 12;
        __m256i sorted = _mm256_shuffle_epi8(load_halves(first, second), by_channel);
        __m128i low = _mm256_castsi256_si128(sorted), high = _mm256_extracti128_si256(sorted, 1);
        __m128i red_green = _mm_unpacklo_epi32(low, high);
        _mm_storel_epi64((void *)(dst + x), red_green);
        _mm_storel_epi64((void *)(dst + plane_stride + x), _mm_unpackhi_epi64(red_green, red_green));
        _mm_storel_epi64((void *)(dst + 2 * plane_stride + x), _mm_unpackhi_epi32(low, high));
    }
    return x;
}

static AVX2 void split(uint8_t *dst, size_t plane_stride, const uint8_t *src, size_t width, size_t channels,
                       size_t value_size, bool flipped)
{
    assert(plane_stride >= width * value_size);
    size_t done = channels == 3 && value_size == 1 ? split_rgb(dst, plane_stride, src, width, flipped) : 0;
    if (done < width)
        row_kernels_plain.split(dst + done, plane_stride, flipped ? src : src + 3 * done, width - done,
                                channels, value_size, flipped);
}

/* Columns that fall, or lie too far apart, leave `loads` at 0. */
static void plan_picks(struct row_picks *picks)
{
    const uint32_t *column = picks->columns;
    uint8_t *offset = picks->offsets;
    size_t size = picks->pixel_size, within = 0, furthest = 0;
    picks->loads = 0;
    for (size_t group = 0; group < picks->width * size / PICK_GROUP; group++) {
        size_t start = *column * size;
        for (int i = 0; i < PICK_GROUP; i++) {
            size_t distance = *column * size + within - start;
            furthest = max_u64(furthest, distance);
            *offset++ = (uint8_t)distance;
            if (++within == size)
                within = 0, column++;
        }
        if (furthest / PICK_GROUP >= PICK_MOST_LOADS || start > UINT32_MAX)
            return;
        picks->starts[group] = (uint32_t)start;
    }
    picks->loads = furthest / PICK_GROUP + 1;
}

/* Two groups a round. Returns how many bytes were made. */
INLINE size_t pick_groups(uint8_t *dst, const uint8_t *src, struct row_picks picks, size_t loads)
{
    size_t groups = picks.width * picks.pixel_size / PICK_GROUP / 2 * 2;
    for (size_t group = 0; group < groups; group += 2) {
        const uint8_t *first = src + picks.starts[group], *second = src + picks.starts[group + 1];
        __m256i offsets = load_256(picks.offsets + group * PICK_GROUP), bytes = _mm256_setzero_si256();
#pragma GCC unroll 4
        for (size_t at = 0; at < loads * PICK_GROUP; at += PICK_GROUP) {
            /* An offset outside this load gets its top bit, and so picks a zero. */
            __m256i order = _mm256_adds_epu8(offsets, _mm256_set1_epi8(128 - PICK_GROUP));
            bytes = _mm256_or_si256(bytes, _mm256_shuffle_epi8(load_halves(first + at, second + at), order));
            offsets = _mm256_sub_epi8(offsets, _mm256_set1_epi8(PICK_GROUP));
        }
        store_256(dst + group * PICK_GROUP, bytes);
    }
    return groups * PICK_GROUP;
}

static AVX2 void pick(uint8_t *dst, const uint8_t *src, const struct row_picks *picks)
{
    assert(picks->loads <= PICK_MOST_LOADS);
    size_t size = picks->pixel_size, done = 0;
    if (picks->loads == 1)
        done = pick_groups(dst, src, *picks, 1) / size;
    else if (picks->loads == 2)
        done = pick_groups(dst, src, *picks, 2) / size;
    else if (picks->loads && size < 4) /* larger pixels are as fast one by one */
        done = pick_groups(dst, src, *picks, PICK_MOST_LOADS) / size;
    struct row_picks rest = {
        .columns = picks->columns + done, .width = picks->width - done, .pixel_size = size};
    row_kernels_plain.pick(dst + done * size, src, &rest);
}

/* (x ^ x >> shift) * factor, from products of halves. */
INLINE __m256i mix_round(__m256i x, int shift, uint64_t factor)
{
    __m256i low = _mm256_set1_epi64x((int64_t)factor), high = _mm256_srli_epi64(low, 32);
    x = _mm256_xor_si256(x, _mm256_srli_epi64(x, shift));
    __m256i cross =
        _mm256_add_epi64(_mm256_mul_epu32(_mm256_srli_epi64(x, 32), low), _mm256_mul_epu32(x, high));
    return _mm256_add_epi64(_mm256_mul_epu32(x, low), _mm256_slli_epi64(cross, 32));
}

/* random_mix of four states a round. */
static AVX2 void noise(uint8_t *dst, struct rng rng, size_t count)
{
    static const uint64_t ahead[] = {RANDOM_GAMMA, 2 * RANDOM_GAMMA, 3 * RANDOM_GAMMA, 4 * RANDOM_GAMMA};
    __m256i states = _mm256_add_epi64(_mm256_set1_epi64x((int64_t)rng.state), load_256(ahead));
    size_t done = 0;
    for (; done + 4 <= count; done += 4) {
        __m256i x = mix_round(mix_round(states, 30, 0xbf58476d1ce4e5b9), 27, 0x94d049bb133111eb);
        store_256(dst + 8 * done, _mm256_xor_si256(x, _mm256_srli_epi64(x, 31)));
        states = _mm256_add_epi64(states, _mm256_set1_epi64x((int64_t)ahead[3]));
    }
    row_kernels_plain.noise(dst + 8 * done, (struct rng){rng.state + done * RANDOM_GAMMA}, count - done);
}

const struct row_kernels row_kernels_avx2 = {blend_bytes, blend_levels, clip_row,   filter_row, narrow,
                                             mirror,      split,        plan_picks, pick,       noise};
#endif
