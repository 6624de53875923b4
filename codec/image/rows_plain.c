#include "codec/image/rows.h"

/* The compiler vectorizes a loop of fixed length, even for the baseline instruction set. */
#define BLOCK 16

static ALWAYS_INLINE void blend_rows(int16_t *dst, const struct row_blend *blend, size_t count, bool bytes)
{
    assert(blend->pairs > 0);
    int shift = bytes ? WEIGHT_BITS - LEVEL_BITS : WEIGHT_BITS;
    for (size_t at = 0; at < count; at += BLOCK) {
        int32_t sums[BLOCK] = {0};
        for (size_t tap = 0; tap < 2 * blend->pairs; tap++) {
            const void *row = blend->rows[tap];
            for (size_t i = 0; i < BLOCK; i++)
                sums[i] += blend->weights[tap] *
                           (bytes ? ((const uint8_t *)row)[at + i] : ((const int16_t *)row)[at + i]);
        }
        for (size_t i = 0; i < BLOCK; i++)
            dst[at + i] = (int16_t)rounded_shift(sums[i], shift);
    }
}

static void blend_bytes(int16_t *dst, const struct row_blend *blend, size_t count)
{
    blend_rows(dst, blend, count, true);
}

static void blend_levels(int16_t *dst, const struct row_blend *blend, size_t count)
{
    blend_rows(dst, blend, count, false);
}

static void clip_row(int16_t *row, size_t count)
{
    for (size_t at = 0; at < count; at += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            row[at + i] = (int16_t)clip_to(row[at + i], LEVEL_MAX);
}

static ALWAYS_INLINE void filter_channels(int16_t *dst, const int16_t *src, const struct row_filter *filter,
                                          size_t channels)
{
    for (size_t x = 0; x < filter->width; x++) {
        const int16_t *inputs = src + filter->starts[x], *weights = filter->weights + 2 * x;
        int32_t sums[4] = {0};
        for (size_t pair = 0; pair < filter->pairs;
             pair++, inputs += 2 * channels, weights += 2 * filter->width) {
#pragma GCC unroll 4
            for (size_t c = 0; c < channels; c++)
                sums[c] += weights[0] * inputs[c] + weights[1] * inputs[channels + c];
        }
#pragma GCC unroll 4
        for (size_t c = 0; c < channels; c++)
            *dst++ = (int16_t)clip_to(rounded_shift(sums[c], WEIGHT_BITS), LEVEL_MAX);
    }
}

static void filter_row(int16_t *dst, const int16_t *src, const struct row_filter *filter)
{
    assert(row_filter_is_valid(filter) && dst != src);
    if (filter->channels == 1)
        filter_channels(dst, src, filter, 1);
    else if (filter->channels == 2)
        filter_channels(dst, src, filter, 2);
    else if (filter->channels == 3)
        filter_channels(dst, src, filter, 3);
    else
        filter_channels(dst, src, filter, 4);
}

static void narrow(uint8_t *restrict dst, const int16_t *restrict src, size_t count)
{
    assert(!ranges_overlap(dst, count, src, count * sizeof *src));
    for (size_t at = 0; at < count; at += BLOCK) {
        uint8_t block[BLOCK];
        for (size_t i = 0; i < BLOCK; i++)
            block[i] = clip_to(rounded_shift(src[at + i], LEVEL_BITS), UINT8_MAX);
        if (count - at >= BLOCK)
            memcpy(dst + at, block, BLOCK);
        else
            memcpy(dst + at, block, count - at);
    }
}

static ALWAYS_INLINE void gather_sized(uint8_t *dst, const uint8_t *src, ptrdiff_t step, size_t count,
                                       size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(dst + i * size, src + (ptrdiff_t)i * step, size);
}

/* Takes `size` bytes from each pixel. */
static void gather(uint8_t *dst, const uint8_t *src, size_t width, size_t pixel_size, size_t size,
                   bool flipped)
{
    ptrdiff_t step = flipped ? -(ptrdiff_t)pixel_size : (ptrdiff_t)pixel_size;
    if (flipped && width)
        src += (width - 1) * pixel_size;
    switch (size) {
    case 1:
        gather_sized(dst, src, step, width, 1);
        break;
    case 2:
        gather_sized(dst, src, step, width, 2);
        break;
    case 3:
        gather_sized(dst, src, step, width, 3);
        break;
    case 4:
        gather_sized(dst, src, step, width, 4);
        break;
    case 12:
        gather_sized(dst, src, step, width, 12);
        break;
    default:
        gather_sized(dst, src, step, width, size);
    }
}

static void mirror(uint8_t *dst, const uint8_t *src, size_t width, size_t pixel_size)
{
    assert(!ranges_overlap(dst, width * pixel_size, src, width * pixel_size));
    gather(dst, src, width, pixel_size, pixel_size, true);
}

static void split(uint8_t *dst, size_t plane_stride, const uint8_t *src, size_t width, size_t channels,
                  size_t value_size, bool flipped)
{
    assert(plane_stride >= width * value_size);
    for (size_t c = 0; c < channels; c++)
        gather(dst + c * plane_stride, src + c * value_size, width, channels * value_size, value_size,
               flipped);
}

static void plan_picks(struct row_picks *picks)
{
    picks->loads = 0;
}

static ALWAYS_INLINE void pick_sized(uint8_t *dst, const uint8_t *src, struct row_picks picks, size_t size)
{
    for (size_t x = 0; x < picks.width; x++)
        memcpy(dst + x * size, src + picks.columns[x] * size, size);
}

static void pick(uint8_t *dst, const uint8_t *src, const struct row_picks *picks)
{
    if (picks->pixel_size == 1)
        pick_sized(dst, src, *picks, 1);
    else if (picks->pixel_size == 3)
        pick_sized(dst, src, *picks, 3);
    else if (picks->pixel_size == 4)
        pick_sized(dst, src, *picks, 4);
    else
        pick_sized(dst, src, *picks, picks->pixel_size);
}

static void noise(uint8_t *dst, struct rng rng, size_t count)
{
    for (size_t i = 0; i < count; i++)
        store_u64(dst + 8 * i, rng_next(&rng));
}

const struct row_kernels row_kernels_plain = {blend_bytes, blend_levels, clip_row,   filter_row, narrow,
                                              mirror,      split,        plan_picks, pick,       noise};
