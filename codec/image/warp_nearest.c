/* Where a place falls on the border of two pixels, rounding decides. So this follows each of Pillow's three
 * ways to add places up. */
#include "codec/image/warp_rows.h"
#include "codec/image/warp_ways.h"

#define FIXED_ONE (1 << PICK_BITS)
#define FIXED_LIMIT 32768

static bool fits_fixed(const struct affine *map, double x, double y)
{
    return fabs(x * map->xx + y * map->xy + map->x0) < FIXED_LIMIT &&
           fabs(x * map->yx + y * map->yy + map->y0) < FIXED_LIMIT;
}

static double fixed(double value)
{
    return floor(value * FIXED_ONE + 0.5) / FIXED_ONE;
}

/* Sums of these numbers round nothing, so doubles and integers give the same places. */
static struct affine fixed_map(const struct affine *map)
{
    struct affine out = {
        .xx = fixed(map->xx), .xy = fixed(map->xy), .yx = fixed(map->yx), .yy = fixed(map->yy)};
    out.x0 = fixed(map->x0 + map->xx * 0.5 + map->xy * 0.5) - (out.xx + out.xy) / 2;
    out.y0 = fixed(map->y0 + map->yx * 0.5 + map->yy * 0.5) - (out.yx + out.yy) / 2;
    return out;
}

static void in_fixed_point(const struct warp_job *job, struct warp_span *spans)
{
    const struct warp_kernels *kernels = warp_kernels_at(job->kernels->level);
    struct affine map = fixed_map(&job->to_source);
    struct warp_picks picks = {job->source.pixels, job->source.stride, warp_pixel_size(job),
                               .dx = (int64_t)(map.xx * FIXED_ONE), .dy = (int64_t)(map.yx * FIXED_ONE)};
    warp_find_spans(job, &map, spans);
    for (int64_t row = 0; row < job->size.height; row++) {
        size_t count = spans[row].end - spans[row].begin;
        if (count == 0)
            continue;
        uint8_t *dst = warp_result_at(job, row, spans[row].begin);
        picks.x = (int64_t)(warp_source_x(&map, row, spans[row].begin) * FIXED_ONE);
        picks.y = (int64_t)(warp_source_y(&map, row, spans[row].begin) * FIXED_ONE);
        if (picks.dx == FIXED_ONE && picks.dy == 0)
            memcpy(dst, warp_picked(&picks, picks.pixel_size), count * picks.pixel_size);
        else
            kernels->pick(dst, &picks, count);
    }
}

/* The pixels that one row of the result takes. */
struct picks {
    size_t *offsets; /* in the source, by column */
    struct warp_span span;
    bool adjoin;
};

static void find_picks(const struct warp_job *job, double x, double y, struct picks *picks)
{
    size_t size = warp_pixel_size(job);
    *picks = (struct picks){picks->offsets, .adjoin = true};
    for (uint32_t column = 0; column < job->size.width; column++) {
        if (x >= 0 && x < job->source.width && y >= 0 && y < job->source.height) {
            picks->offsets[column] = (size_t)y * job->source.stride + (size_t)x * size;
            if (picks->span.end == 0)
                picks->span.begin = column;
            else if (picks->offsets[column] != picks->offsets[column - 1] + size)
                picks->adjoin = false;
            picks->span.end = column + 1;
        }
        x += job->to_source.xx;
        y += job->to_source.yx;
    }
}

static struct warp_span copy_picks(const struct warp_job *job, int64_t row, const uint8_t *pixels,
                                   const struct picks *picks)
{
    size_t size = warp_pixel_size(job), together = picks->adjoin ? picks->span.end - picks->span.begin : 1;
    for (size_t column = picks->span.begin; column < picks->span.end; column += together)
        memcpy(warp_result_at(job, row, column), pixels + picks->offsets[column], together * size);
    return picks->span;
}

feedfs_status warp_nearest(const struct warp_job *job, struct warp_span *spans, feedfs_error *err)
{
    const struct affine *map = &job->to_source;
    double width = (double)job->size.width, height = (double)job->size.height;
    bool rows_are_alike = map->xy == 0 && map->yx == 0;
    if (!rows_are_alike && fits_fixed(map, 0, 0) && fits_fixed(map, width, 0) && fits_fixed(map, 0, height) &&
        fits_fixed(map, width, height)) {
        in_fixed_point(job, spans);
        return FEEDFS_OK;
    }
    struct picks picks = {.offsets = warp_allocate(job, job->size.width, sizeof(size_t))};
    if (!picks.offsets)
        return error_nomem(err);
    double x = map->x0 + map->xy * 0.5 + map->xx * 0.5, y = map->y0 + map->yy * 0.5 + map->yx * 0.5;
    if (rows_are_alike)
        find_picks(job, x, 0, &picks);
    for (int64_t row = 0; row < job->size.height; row++) {
        spans[row] = (struct warp_span){0};
        if (!rows_are_alike) {
            find_picks(job, x, y, &picks);
            spans[row] = copy_picks(job, row, job->source.pixels, &picks);
        } else if (y >= 0 && y < job->source.height) {
            spans[row] = copy_picks(job, row, warp_source_row(job, (int64_t)y), &picks);
        }
        x += map->xy;
        y += map->yy;
    }
    return FEEDFS_OK;
}
