/* Chooses a way to warp, and blends in float64 what the others do not cover. */
#include "codec/base/portable.h"
#include "codec/image/resize.h"
#include "codec/image/warp_ways.h"

/* Pillow keeps 15 decimals. */
static double shortened(double value)
{
    return rint(value * 1e15) / 1e15;
}

struct affine affine_rotation(double degrees, struct extent size)
{
    double cosine = shortened(portable_cos_degrees(degrees)), sine = shortened(portable_sin_degrees(degrees));
    double x = (double)size.width / 2, y = (double)size.height / 2;
    return (struct affine){cosine, -sine,  cosine * -x + sine * y + x,
                           sine,   cosine, sine * -x - cosine * y + y};
}

void warp_fill(const struct warp_job *job)
{
    size_t size = warp_pixel_size(job), count = job->size.height * job->size.width;
    if (!job->fill)
        memset(job->pixels, 0, count * size);
    for (size_t i = 0; job->fill && i < count; i++)
        memcpy(job->pixels + i * size, job->fill, size);
}

/* Between the second and the third of four values, `stride` apart. At the second it is that one alone, so
 * that a NaN or an infinity spreads no further than it must. */
static double interpolate(const double *values, size_t stride, double share, bool cubic)
{
    double a = values[0], b = values[stride], c = values[2 * stride], d = values[3 * stride];
    if (share == 0)
        return b;
    if (!cubic)
        return b + (c - b) * share;
    return b + share * (c - a + share * (2 * (a - b) + c - d + share * (b - a - c + d)));
}

/* `values` has room for 16 pixels, and gets the result in its first. */
static void blend_at(const struct warp_job *job, const double *source, double x, double y, double *values)
{
    size_t channels = job->channels;
    int64_t width = job->source.width, height = job->source.height;
    double left = floor(x - 0.5), top = floor(y - 0.5);
    bool cubic = job->method == RESIZE_BICUBIC;
    for (int64_t i = 0; i < 16; i++) {
        int64_t row = clamp_to_side((int64_t)top - 1 + i / 4, height - 1);
        int64_t column = clamp_to_side((int64_t)left - 1 + i % 4, width - 1);
        column = job->source.flipped ? width - 1 - column : column;
        memcpy(values + i * channels, source + (row * width + column) * channels, channels * sizeof *values);
    }
    for (size_t c = 0; c < channels; c++) {
        double rows[4];
        for (size_t row = 0; row < 4; row++)
            rows[row] = interpolate(values + row * 4 * channels + c, channels, x - 0.5 - left, cubic);
        double value = interpolate(rows, 1, y - 0.5 - top, cubic);
        values[c] = job->dtype == FEEDFS_UINT8 ? floor(value) : value;
    }
}

static feedfs_status warp_doubles(const struct warp_job *job, feedfs_error *err)
{
    const struct affine *map = &job->to_source;
    size_t count = job->source.width * job->channels, size = warp_pixel_size(job);
    double *source = arena_alloc(job->temporary, job->source.height * count * sizeof *source);
    double *values = arena_alloc(job->temporary, 16 * job->channels * sizeof *values);
    if (!source || !values)
        return error_nomem(err);
    for (size_t y = 0; y < job->source.height; y++)
        job->kernels->cast(source + y * count, FEEDFS_FLOAT64, job->source.pixels + y * job->source.stride,
                           job->dtype, count);
    warp_fill(job);
    for (int64_t row = 0; row < job->size.height; row++) {
        for (int64_t column = 0; column < job->size.width; column++) {
            double x = map->xx * ((double)column + 0.5) + map->xy * ((double)row + 0.5) + map->x0;
            double y = map->yx * ((double)column + 0.5) + map->yy * ((double)row + 0.5) + map->y0;
            if (!(x >= 0 && x < job->source.width && y >= 0 && y < job->source.height))
                continue;
            blend_at(job, source, x, y, values);
            resize_saturate(values, job->channels, job->dtype, true);
            job->kernels->cast(job->pixels + (row * job->size.width + column) * size, job->dtype, values,
                               FEEDFS_FLOAT64, job->channels);
        }
    }
    return FEEDFS_OK;
}

feedfs_status warp_picture(const struct warp_job *job, feedfs_error *err)
{
    assert(job->source.height > 0 && job->source.width > 0 && job->size.height > 0 && job->size.width > 0);
    assert(job->source.stride >= job->source.width * warp_pixel_size(job));
    return job->method == RESIZE_NEAREST ? warp_nearest(job, err) : warp_doubles(job, err);
}
