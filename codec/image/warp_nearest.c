/* Where a place falls on the border of two pixels, rounding decides. So this follows each of Pillow's three
 * ways to add places up. */
#include "codec/image/warp_ways.h"

#define FIXED_ONE 65536
#define FIXED_LIMIT 32768

static void pick(const struct warp_job *job, int64_t row, int64_t column, double x, double y)
{
    const struct picture *source = &job->source;
    if (!(x >= 0 && x < source->width && y >= 0 && y < source->height))
        return;
    size_t size = warp_pixel_size(job), at = source->flipped ? source->width - 1 - (size_t)x : (size_t)x;
    memcpy(job->pixels + (row * job->size.width + column) * size,
           source->pixels + (size_t)y * source->stride + at * size, size);
}

static bool fits_fixed(const struct affine *map, double x, double y)
{
    return fabs(x * map->xx + y * map->xy + map->x0) < FIXED_LIMIT &&
           fabs(x * map->yx + y * map->yy + map->y0) < FIXED_LIMIT;
}

static double as_fixed(double value)
{
    return floor(value * FIXED_ONE + 0.5) / FIXED_ONE;
}

feedfs_status warp_nearest(const struct warp_job *job, feedfs_error *err)
{
    (void)err;
    struct affine map = job->to_source;
    double width = (double)job->size.width, height = (double)job->size.height;
    if ((map.xy != 0 || map.yx != 0) && fits_fixed(&map, 0, 0) && fits_fixed(&map, width, 0) &&
        fits_fixed(&map, 0, height) && fits_fixed(&map, width, height)) {
        map = (struct affine){
            as_fixed(map.xx), as_fixed(map.xy), as_fixed(map.x0 + map.xx * 0.5 + map.xy * 0.5),
            as_fixed(map.yx), as_fixed(map.yy), as_fixed(map.y0 + map.yx * 0.5 + map.yy * 0.5)};
    } else {
        map.x0 = map.x0 + map.xy * 0.5 + map.xx * 0.5;
        map.y0 = map.y0 + map.yy * 0.5 + map.yx * 0.5;
    }
    warp_fill(job);
    for (int64_t row = 0; row < job->size.height; row++) {
        double x = map.x0, y = map.y0;
        for (int64_t column = 0; column < job->size.width; column++) {
            pick(job, row, column, x, y);
            x += map.xx;
            y += map.yx;
        }
        map.x0 += map.xy;
        map.y0 += map.yy;
    }
    return FEEDFS_OK;
}
