/* Blending in float64, for what the fixed-point ways do not cover. */
#include "codec/image/blended.h"
#include "codec/image/warp_ways.h"

#define GROUP 16 /* pixels that are converted together */

/* Of `taps` values that are `stride` apart, between the middle two. Right on a value it is that one alone, so
 * that a NaN or an infinity spreads no further than it must. */
static double interpolate(const double *values, size_t stride, size_t taps, double share)
{
    if (share == 0)
        return values[(taps / 2 - 1) * stride];
    if (taps == 2)
        return values[0] * (1 - share) + values[stride] * share;
    double a = values[0], b = values[stride], c = values[2 * stride], d = values[3 * stride];
    return b + share * (c - a + share * (2 * (a - b) + c - d + share * (b - a - c + d)));
}

struct blend {
    const struct warp_job *job;
    size_t taps;
    uint8_t *squares; /* for each pixel of a group, the taps * taps that it is made of */
    double *values, *results;
};

static void copy_square(const struct blend *blend, uint8_t *square, int64_t top, int64_t left)
{
    size_t size = warp_pixel_size(blend->job);
    int64_t taps = (int64_t)blend->taps, width = blend->job->source.width;
    for (int64_t y = 0; y < taps; y++, square += taps * size) {
        const uint8_t *row = warp_source_row(blend->job, top + y);
        if (left >= 0 && left + taps <= width)
            memcpy(square, row + left * size, taps * size);
        else
            for (int64_t x = 0; x < taps; x++)
                memcpy(square + x * size, row + clamp_to_side(left + x, width - 1) * size, size);
    }
}

static void blend_group(const struct blend *blend, int64_t row, int64_t column, size_t count)
{
    const struct warp_job *job = blend->job;
    size_t taps = blend->taps, channels = job->channels, area = taps * taps;
    int64_t before = (int64_t)taps / 2 - 1;
    double across[GROUP], down[GROUP];
    for (size_t i = 0; i < count; i++) {
        double x = warp_source_x(&job->to_source, row, column + (int64_t)i) - 0.5, left = floor(x);
        double y = warp_source_y(&job->to_source, row, column + (int64_t)i) - 0.5, top = floor(y);
        across[i] = x - left;
        down[i] = y - top;
        copy_square(blend, blend->squares + i * area * warp_pixel_size(job), (int64_t)top - before,
                    (int64_t)left - before);
    }
    job->kernels->cast(blend->values, FEEDFS_FLOAT64, blend->squares, job->dtype, count * area * channels);
    for (size_t i = 0; i < count; i++) {
        for (size_t c = 0; c < channels; c++) {
            double rows[4] = {0};
            for (size_t y = 0; y < taps; y++)
                rows[y] = interpolate(blend->values + (i * area + y * taps) * channels + c, channels, taps,
                                      across[i]);
            blend->results[i * channels + c] = interpolate(rows, 1, taps, down[i]);
        }
    }
    blended_store(warp_result_at(job, row, column), job->dtype, blend->results, count * channels,
                  job->kernels);
}

feedfs_status warp_doubles(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err)
{
    size_t taps = job->method == RESIZE_BICUBIC ? 4 : 2, pixels = GROUP * taps * taps;
    struct blend blend = {job, taps, warp_allocate(job, pixels, warp_pixel_size(job)),
                          warp_allocate(job, pixels * job->channels, sizeof(double)),
                          warp_allocate(job, GROUP * job->channels, sizeof(double))};
    if (!blend.squares || !blend.values || !blend.results)
        return error_nomem(err);
    for (int64_t row = 0; row < job->size.height; row++)
        for (int64_t column = spans[row].begin; column < spans[row].end; column += GROUP)
            blend_group(&blend, row, column, min_u64(GROUP, spans[row].end - column));
    return FEEDFS_OK;
}
