/* The loops have fixed lengths, so that compilers make vector code of them. */
#include "codec/image/warp_rows.h"

static ALWAYS_INLINE int16_t weigh(int16_t value, int16_t share)
{
    return (int16_t)(((value * share >> (SHARE_BITS - 1)) + 1) >> 1);
}

static ALWAYS_INLINE int16_t interpolate(int16_t a, int16_t b, int16_t c, int16_t d, int16_t share,
                                         bool cubic)
{
    int16_t line = (int16_t)(b + weigh((int16_t)(c - b), share));
    if (!cubic)
        return line;
    int16_t bend = (int16_t)(share - weigh(share, share)), late = weigh(bend, share);
    return (int16_t)(line + weigh((int16_t)(b - a), (int16_t)(bend - late)) + weigh((int16_t)(c - d), late));
}

static ALWAYS_INLINE int16_t to_level(uint8_t byte)
{
    return (int16_t)(byte << LEVEL_BITS);
}

static ALWAYS_INLINE uint8_t to_byte(int16_t level)
{
    int16_t whole = (int16_t)(level >> LEVEL_BITS), raised = (int16_t)(whole < 0 ? 0 : whole);
    return (uint8_t)(raised > UINT8_MAX ? UINT8_MAX : raised);
}

static ALWAYS_INLINE void slide_as(uint8_t *dst, const struct warp_slide *how, size_t count, bool cubic)
{
    const uint8_t *a = how->rows[cubic ? 0 : 1], *b = how->rows[1], *c = how->rows[2],
                  *d = how->rows[cubic ? 3 : 2];
    int16_t same[SLIDE_GROUP];
    for (size_t i = 0; i < SLIDE_GROUP; i++)
        same[i] = how->share;
    for (size_t at = 0; at < count; at += SLIDE_GROUP) {
        const int16_t *shares = how->shares ? how->shares + at : same;
        uint8_t group[SLIDE_GROUP];
        for (size_t i = 0; i < SLIDE_GROUP; i++)
            group[i] = to_byte(interpolate(to_level(a[at + i]), to_level(b[at + i]), to_level(c[at + i]),
                                           to_level(d[at + i]), shares[i], cubic));
        memcpy(dst + at, group, min_u64(SLIDE_GROUP, count - at));
    }
}

static void slide(uint8_t *dst, const struct warp_slide *how, size_t count)
{
    if (how->cubic)
        slide_as(dst, how, count, true);
    else
        slide_as(dst, how, count, false);
}

static void widen(int16_t *restrict dst, const uint8_t *restrict src, size_t count, size_t channels)
{
    assert(channels >= 1 && channels <= PATCH_LANES);
    for (size_t x = 0; x < count; x++) {
        uint64_t lanes = load_u32(src + x * channels) & UINT32_MAX >> 8 * (PATCH_LANES - channels);
        lanes = (lanes | lanes << 16) & 0x0000ffff0000ffff;
        lanes = (lanes | lanes << 8) & 0x00ff00ff00ff00ff;
        store_u64(dst + x * PATCH_LANES, lanes << LEVEL_BITS);
    }
}

static ALWAYS_INLINE int16_t share_of(int32_t place)
{
    return (int16_t)(place >> (PLACE_BITS - SHARE_BITS) & SHARE_MASK);
}

/* Blends the four columns around one place downwards. A line needs only the middle two. */
static ALWAYS_INLINE void blend_down(int16_t *restrict columns, const struct warp_walk *how, int32_t x,
                                     int32_t y, bool cubic)
{
    size_t stride = (size_t)how->stride * PATCH_LANES, skipped = cubic ? 0 : PATCH_LANES;
    const int16_t *b = how->patch + (y >> PLACE_BITS) * stride + (size_t)(x >> PLACE_BITS) * PATCH_LANES +
                       skipped - PATCH_LANES;
    const int16_t *c = b + stride, *a = cubic ? b - stride : b, *d = cubic ? c + stride : c;
    int16_t share = share_of(y);
    for (size_t lane = 0; lane < (size_t)4 * PATCH_LANES - 2 * skipped; lane++)
        columns[skipped + lane] = interpolate(a[lane], b[lane], c[lane], d[lane], share, cubic);
}

static ALWAYS_INLINE void walk_as(uint8_t *restrict dst, const struct warp_walk *how, size_t count,
                                  bool cubic)
{
    enum { LANES = WALK_GROUP * PATCH_LANES };
    for (size_t at = 0; at < count; at += WALK_GROUP) {
        int16_t taps[4][LANES], shares[LANES];
        for (size_t i = 0; i < WALK_GROUP; i++) {
            int32_t x = how->x + (int32_t)(at + i) * how->dx, y = how->y + (int32_t)(at + i) * how->dy;
            int16_t columns[4 * PATCH_LANES] = {0};
            blend_down(columns, how, x, y, cubic);
#pragma GCC unroll 4
            for (size_t tap = 0; tap < 4; tap++)
                store_u64(taps[tap] + i * PATCH_LANES, load_u64(columns + tap * PATCH_LANES));
            for (size_t lane = 0; lane < PATCH_LANES; lane++)
                shares[i * PATCH_LANES + lane] = share_of(x);
        }
        uint8_t bytes[LANES];
        for (size_t i = 0; i < LANES; i++)
            bytes[i] = to_byte(interpolate(taps[0][i], taps[1][i], taps[2][i], taps[3][i], shares[i], cubic));
        for (size_t i = 0; i < WALK_GROUP; i++)
            store_u32(dst + (at + i) * how->channels, load_u32(bytes + i * PATCH_LANES));
    }
}

static void walk(uint8_t *dst, const struct warp_walk *how, size_t count)
{
    assert(count % WALK_GROUP == 0 && count <= WALK_MOST);
    if (how->cubic)
        walk_as(dst, how, count, true);
    else
        walk_as(dst, how, count, false);
}

/* Pixels of three bytes move faster as four. The next pixel overwrites the fourth. */
static ALWAYS_INLINE void pick_sized(uint8_t *dst, struct warp_picks at, size_t count, size_t size)
{
#pragma GCC unroll 4
    for (; count > 1; count--, dst += size, at.x += at.dx, at.y += at.dy)
        memcpy(dst, warp_picked(&at, size), size == 3 ? 4 : size);
    memcpy(dst, warp_picked(&at, size), size);
}

static void pick(uint8_t *dst, const struct warp_picks *picks, size_t count)
{
    assert(count > 0);
    if (picks->pixel_size == 1)
        pick_sized(dst, *picks, count, 1);
    else if (picks->pixel_size == 3)
        pick_sized(dst, *picks, count, 3);
    else if (picks->pixel_size == 4)
        pick_sized(dst, *picks, count, 4);
    else
        pick_sized(dst, *picks, count, picks->pixel_size);
}

const struct warp_kernels warp_kernels_plain = {slide, widen, walk, pick};
