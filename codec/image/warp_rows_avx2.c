#include "codec/image/warp_rows.h"
#include "codec/kernels/avx2.h"

#ifdef __x86_64__

/* Of c - b, b - a and c - d. */
struct weights {
    __m256i share, early, late;
};

INLINE struct weights weights_of(__m256i share)
{
    __m256i bend = _mm256_sub_epi16(share, _mm256_mulhrs_epi16(share, share));
    __m256i late = _mm256_mulhrs_epi16(bend, share);
    return (struct weights){share, _mm256_sub_epi16(bend, late), late};
}

INLINE __m256i weigh_difference(__m256i a, __m256i b, __m256i weight)
{
    return _mm256_mulhrs_epi16(_mm256_sub_epi16(a, b), weight);
}

INLINE __m256i line(__m256i b, __m256i c, __m256i share)
{
    return _mm256_add_epi16(b, weigh_difference(c, b, share));
}

INLINE __m256i curve(__m256i a, __m256i b, __m256i c, __m256i d, struct weights by)
{
    __m256i bend = _mm256_add_epi16(weigh_difference(b, a, by.early), weigh_difference(c, d, by.late));
    return _mm256_add_epi16(line(b, c, by.share), bend);
}

INLINE __m256i to_bytes(__m256i a, __m256i b)
{
    return _mm256_packus_epi16(_mm256_srai_epi16(a, LEVEL_BITS), _mm256_srai_epi16(b, LEVEL_BITS));
}

INLINE __m256i load_levels(const uint8_t *at)
{
    return _mm256_slli_epi16(_mm256_cvtepu8_epi16(load_128(at)), LEVEL_BITS);
}

INLINE __m256i slide_half(const struct warp_slide *how, size_t at, bool cubic, bool varies)
{
    __m256i share = varies ? load_256(how->shares + at) : _mm256_set1_epi16(how->share);
    __m256i b = load_levels(how->rows[1] + at), c = load_levels(how->rows[2] + at);
    if (!cubic)
        return line(b, c, share);
    return curve(load_levels(how->rows[0] + at), b, c, load_levels(how->rows[3] + at), weights_of(share));
}

INLINE __m256i slide_group(const struct warp_slide *how, size_t at, bool cubic, bool varies)
{
    __m256i bytes = to_bytes(slide_half(how, at, cubic, varies), slide_half(how, at + 16, cubic, varies));
    return _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE void slide_as(uint8_t *dst, struct warp_slide how, size_t count, bool cubic, bool varies)
{
    if (count < SLIDE_GROUP) {
        __m256i group = slide_group(&how, 0, cubic, varies);
        memcpy(dst, &group, count);
        return;
    }
    size_t last = count - SLIDE_GROUP;
    for (size_t at = 0; at < last; at += SLIDE_GROUP)
        store_256(dst + at, slide_group(&how, at, cubic, varies));
    store_256(dst + last, slide_group(&how, last, cubic, varies));
}

static AVX2 void slide(uint8_t *dst, const struct warp_slide *how, size_t count)
{
    if (how->cubic && how->shares)
        slide_as(dst, *how, count, true, true);
    else if (how->cubic)
        slide_as(dst, *how, count, true, false);
    else if (how->shares)
        slide_as(dst, *how, count, false, true);
    else
        slide_as(dst, *how, count, false, false);
}

#define LANE(pixel, lane, channels) ((lane) < (channels) ? (pixel) * (channels) + (lane) : NONE), NONE
#define LANES(pixel, channels)                                                                               \
    LANE(pixel, 0, channels), LANE(pixel, 1, channels), LANE(pixel, 2, channels), LANE(pixel, 3, channels)
#define SPREAD(channels)                                                                                     \
    {                                                                                                        \
        LANES(0, channels), LANES(1, channels), LANES(2, channels), LANES(3, channels)                       \
    }

static AVX2 void widen(int16_t *dst, const uint8_t *src, size_t count, size_t channels)
{
    assert(channels >= 1 && channels <= PATCH_LANES);
    static const int8_t spreads[][32] = {SPREAD(1), SPREAD(2), SPREAD(3), SPREAD(4)};
    __m256i spread = load_256(spreads[channels - 1]);
#pragma GCC unroll 2
    for (size_t x = 0; x < count; x += 4) {
        __m256i bytes = _mm256_broadcastsi128_si256(load_128(src + x * channels));
        store_256(dst + x * PATCH_LANES, _mm256_slli_epi16(_mm256_shuffle_epi8(bytes, spread), LEVEL_BITS));
    }
}

/* Of each place of a walk. A weight is there twice, so that a load alone can spread it over a register. */
struct places {
    uint32_t offsets[WALK_MOST]; /* in pixels, of the one above and left of it */
    int32_t share[WALK_MOST], early[WALK_MOST], late[WALK_MOST]; /* downwards */
    int32_t across[WALK_MOST];
};

INLINE __m256i shares_twice(__m256i places)
{
    __m256i high = _mm256_srli_epi32(_mm256_slli_epi32(places, 32 - PLACE_BITS), 1);
    __m256i doubling =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(2, 3, 2, 3, 6, 7, 6, 7, 10, 11, 10, 11, 14, 15, 14, 15));
    return _mm256_shuffle_epi8(high, doubling);
}

INLINE __m256i first_places(int32_t start, int32_t step)
{
    __m256i counts = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_add_epi32(_mm256_set1_epi32(start), _mm256_mullo_epi32(counts, _mm256_set1_epi32(step)));
}

INLINE void find_places(struct places *places, const struct warp_walk *how, size_t count, bool cubic)
{
    __m256i x = first_places(how->x, how->dx), dx = _mm256_set1_epi32(how->dx * WALK_GROUP);
    __m256i y = first_places(how->y, how->dy), dy = _mm256_set1_epi32(how->dy * WALK_GROUP);
    __m256i stride = _mm256_set1_epi32((int)how->stride);
    for (size_t at = 0; at < count; at += WALK_GROUP) {
        __m256i rows = _mm256_madd_epi16(_mm256_srli_epi32(y, PLACE_BITS), stride);
        store_256(places->offsets + at, _mm256_add_epi32(rows, _mm256_srli_epi32(x, PLACE_BITS)));
        store_256(places->across + at, shares_twice(x));
        struct weights down = weights_of(shares_twice(y));
        store_256(places->share + at, down.share);
        if (cubic) {
            store_256(places->early + at, down.early);
            store_256(places->late + at, down.late);
        }
        x = _mm256_add_epi32(x, dx);
        y = _mm256_add_epi32(y, dy);
    }
}

/* The four columns around one place, each blended downwards. `rows` point at the first of those columns for
 * an offset of 0. */
INLINE __m256i curve_down(const struct places *places, size_t at, const int16_t *const rows[4])
{
    size_t offset = (size_t)places->offsets[at] * PATCH_LANES;
    struct weights by = {_mm256_set1_epi32(places->share[at]), _mm256_set1_epi32(places->early[at]),
                         _mm256_set1_epi32(places->late[at])};
    return curve(load_256(rows[0] + offset), load_256(rows[1] + offset), load_256(rows[2] + offset),
                 load_256(rows[3] + offset), by);
}

/* This and the next give the pixels of places 0, 1, 4 and 5 from `at`. */
INLINE __m256i four_curves(const struct places *places, size_t at, const int16_t *const rows[4],
                           __m256i across)
{
    __m256i p0 = curve_down(places, at, rows), p1 = curve_down(places, at + 1, rows);
    __m256i ac_low = _mm256_unpacklo_epi64(p0, p1), bd_low = _mm256_unpackhi_epi64(p0, p1);
    __m256i p4 = curve_down(places, at + 4, rows), p5 = curve_down(places, at + 5, rows);
    __m256i ac_high = _mm256_unpacklo_epi64(p4, p5), bd_high = _mm256_unpackhi_epi64(p4, p5);
    return curve(_mm256_permute2x128_si256(ac_low, ac_high, 0x20),
                 _mm256_permute2x128_si256(bd_low, bd_high, 0x20),
                 _mm256_permute2x128_si256(ac_low, ac_high, 0x31),
                 _mm256_permute2x128_si256(bd_low, bd_high, 0x31), weights_of(across));
}

INLINE __m256i load_pair(const struct places *places, size_t at, const int16_t *row)
{
    return load_halves(row + (size_t)places->offsets[at] * PATCH_LANES,
                       row + (size_t)places->offsets[at + 4] * PATCH_LANES);
}

INLINE __m256i four_lines(const struct places *places, size_t at, const int16_t *const rows[4],
                          __m256i across, __m256i down)
{
    __m256i top0 = load_pair(places, at, rows[1]), top1 = load_pair(places, at + 1, rows[1]);
    __m256i low0 = load_pair(places, at, rows[2]), low1 = load_pair(places, at + 1, rows[2]);
    __m256i p0 = line(top0, low0, _mm256_unpacklo_epi64(down, down));
    __m256i p1 = line(top1, low1, _mm256_unpackhi_epi64(down, down));
    return line(_mm256_unpacklo_epi64(p0, p1), _mm256_unpackhi_epi64(p0, p1), across);
}

INLINE void walk_as(uint8_t *dst, const struct warp_walk *how, size_t count, bool cubic)
{
    static const int8_t packings[][16] = {{0, 4, 8, 12},
                                          {0, 1, 4, 5, 8, 9, 12, 13},
                                          {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
                                          {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
    struct places places;
    find_places(&places, how, count, cubic);
    size_t channels = how->channels, stride = (size_t)how->stride * PATCH_LANES;
    const int16_t *start = how->patch - (cubic ? PATCH_LANES : 0);
    const int16_t *const rows[4] = {start - stride, start, start + stride, start + 2 * stride};
    __m256i packing = _mm256_broadcastsi128_si256(load_128(packings[channels - 1]));
    for (size_t at = 0; at < count; at += WALK_GROUP, dst += WALK_GROUP * channels) {
        __m256i across = load_256(places.across + at), down = load_256(places.share + at);
        __m256i across0 = _mm256_unpacklo_epi32(across, across),
                across2 = _mm256_unpackhi_epi32(across, across);
        __m256i bytes =
            cubic ? to_bytes(four_curves(&places, at, rows, across0),
                             four_curves(&places, at + 2, rows, across2))
                  : to_bytes(four_lines(&places, at, rows, across0, _mm256_unpacklo_epi32(down, down)),
                             four_lines(&places, at + 2, rows, across2, _mm256_unpackhi_epi32(down, down)));
        bytes = _mm256_shuffle_epi8(bytes, packing);
        store_128(dst, _mm256_castsi256_si128(bytes));
        store_128(dst + 4 * channels, _mm256_extracti128_si256(bytes, 1));
    }
}

static AVX2 void walk(uint8_t *dst, const struct warp_walk *how, size_t count)
{
    assert(count % WALK_GROUP == 0 && count <= WALK_MOST);
    if (how->cubic)
        walk_as(dst, how, count, true);
    else
        walk_as(dst, how, count, false);
}

#define PICKS_AT_ONCE 256

_Static_assert(PICK_BITS == 16, "the upper half of a place is its pixel");

/* Only the offsets are found in vectors, since a gather is slower than single loads. Pixels of three bytes
 * move as four, but for the last. */
INLINE void pick_sized(uint8_t *dst, struct warp_picks picks, size_t count, size_t size)
{
    __m256i x = first_places((int)picks.x, (int)picks.dx), dx = _mm256_set1_epi32((int)(8 * picks.dx));
    __m256i y = first_places((int)picks.y, (int)picks.dy), dy = _mm256_set1_epi32((int)(8 * picks.dy));
    __m256i weights = _mm256_set1_epi32((int)(picks.stride << 16 | size));
    uint32_t offsets[PICKS_AT_ONCE];
    for (size_t done = 0; done < count; done += PICKS_AT_ONCE) {
        size_t last = min_u64(PICKS_AT_ONCE, count - done) - 1;
        for (size_t i = 0; i <= last; i += 8) {
            __m256i pairs = _mm256_blend_epi16(_mm256_srli_epi32(x, PICK_BITS), y, 0xaa);
            store_256(offsets + i, _mm256_madd_epi16(pairs, weights));
            x = _mm256_add_epi32(x, dx);
            y = _mm256_add_epi32(y, dy);
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < last; i++)
            memcpy(dst + (done + i) * size, picks.pixels + offsets[i], size == 3 ? 4 : size);
        memcpy(dst + (done + last) * size, picks.pixels + offsets[last], size);
    }
}

static AVX2 void pick(uint8_t *dst, const struct warp_picks *picks, size_t count)
{
    assert(count > 0);
    /* The stride, the rows and the columns must fit int16, and a column is below the stride. */
    int64_t last_y = picks->y + (int64_t)(count - 1) * picks->dy;
    bool fits = picks->stride <= INT16_MAX && picks->y <= INT32_MAX && last_y <= INT32_MAX;
    if (fits && picks->pixel_size == 1)
        pick_sized(dst, *picks, count, 1);
    else if (fits && picks->pixel_size == 3)
        pick_sized(dst, *picks, count, 3);
    else if (fits && picks->pixel_size == 4)
        pick_sized(dst, *picks, count, 4);
    else
        warp_kernels_plain.pick(dst, picks, count);
}

const struct warp_kernels warp_kernels_avx2 = {slide, widen, walk, pick};

#endif
