/* The ways to warp. Each takes a source that is not flipped, and writes the span of each row of the result.
 * What lies outside the spans is filled afterwards. */
#ifndef FEEDFS_CODEC_IMAGE_WARP_WAYS_H
#define FEEDFS_CODEC_IMAGE_WARP_WAYS_H

#include "codec/image/warp.h"

/* The columns of one row that come from inside the source. With none, both are 0. */
struct warp_span {
    uint32_t begin, end;
};

/* The spans of the pixels whose centers `map` takes into the source. */
void warp_find_spans(const struct warp_job *job, const struct affine *map, struct warp_span *spans);

/* This one finds its own spans. */
feedfs_status warp_nearest(const struct warp_job *job, struct warp_span *spans, feedfs_error *err);

typedef feedfs_status warp_way(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err);

/* For uint8, where the size stays and each row, or each column, only slides along itself. */
warp_way warp_slide_rows, warp_slide_columns;

/* For one to four channels of uint8, where neighbours come from at most this far apart along each axis. */
#define WARP_TILES_LONGEST_STEP 3
warp_way warp_tiles;

/* For everything. */
warp_way warp_doubles;

static inline size_t warp_pixel_size(const struct warp_job *job)
{
    return job->channels * dtype_size(job->dtype);
}

static inline uint8_t *warp_result_at(const struct warp_job *job, size_t row, size_t column)
{
    return job->pixels + (row * job->size.width + column) * warp_pixel_size(job);
}

/* Past the top or the bottom, that is the first or the last row. */
static inline const uint8_t *warp_source_row(const struct warp_job *job, int64_t row)
{
    return job->source.pixels + clamp_to_side(row, job->source.height - 1) * job->source.stride;
}

/* NULL only when memory runs out. */
static inline void *warp_allocate(const struct warp_job *job, size_t count, size_t size)
{
    return arena_alloc(job->temporary, count * size);
}

/* Where a pixel's center comes from, with the roundings of Pillow's sums. */
static inline double warp_source_x(const struct affine *map, int64_t row, int64_t column)
{
    return map->xx * ((double)column + 0.5) + map->xy * ((double)row + 0.5) + map->x0;
}

static inline double warp_source_y(const struct affine *map, int64_t row, int64_t column)
{
    return map->yx * ((double)column + 0.5) + map->yy * ((double)row + 0.5) + map->y0;
}

#endif
