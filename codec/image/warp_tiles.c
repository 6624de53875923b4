/* Any warp of uint8, a tile of the result at a time. The part of the source under a tile is first copied to a
 * patch, whose pixels suit the kernels and whose borders need no care. */
#include "codec/image/warp_rows.h"
#include "codec/image/warp_ways.h"

#define TILE WALK_MOST
#define BEFORE 1 /* pixels that a cubic reads before the one at or left of its place */
#define AFTER 2
#define PLACE_ONE ((int64_t)1 << PLACE_BITS)
#define SPARE (BEFORE + AFTER + 2) /* on a patch's side, with a pixel at each end for rounding */

_Static_assert((WARP_TILES_LONGEST_STEP * (2 * TILE + WALK_GROUP) + SPARE) * PLACE_ONE <= INT32_MAX,
               "places fit 32 bits");

/* One row of a tile. Its places are on the source, where (0, 0) is the center of the first pixel. */
struct stretch {
    uint8_t *dst;
    size_t count;
    int64_t x, y;
};

struct bounds {
    int64_t low, high;
};

struct tiling {
    const struct warp_job *job;
    const struct warp_kernels *kernels;
    struct warp_walk walk;
    int16_t *patch;
};

static int64_t to_place(double pixels)
{
    return (int64_t)(pixels * PLACE_ONE + (pixels < 0 ? -0.5 : 0.5));
}

/* Widens the bounds to the pixels that a walk of `count` reads. */
static void cover(struct bounds *bounds, int64_t first, int64_t step, size_t count)
{
    int64_t last = first + step * ((int64_t)round_up(count, WALK_GROUP) - 1);
    int64_t low = ((step < 0 ? last : first) >> PLACE_BITS) - BEFORE;
    int64_t high = ((step < 0 ? first : last) >> PLACE_BITS) + AFTER;
    bounds->low = low < bounds->low ? low : bounds->low;
    bounds->high = high > bounds->high ? high : bounds->high;
}

/* Past the source's borders, its outermost pixels repeat. Some of the columns are inside it. */
static void copy_patch(const struct tiling *tiling, struct bounds rows, struct bounds columns)
{
    const struct warp_job *job = tiling->job;
    int64_t first = clamp_to_side(columns.low, job->source.width - 1);
    int64_t last = clamp_to_side(columns.high, job->source.width - 1);
    size_t before = first - columns.low, inside = last - first + 1, after = columns.high - last;
    int16_t *dst = tiling->patch;
    for (int64_t row = rows.low; row <= rows.high; row++, dst += (size_t)tiling->walk.stride * PATCH_LANES) {
        int16_t *left = dst + before * PATCH_LANES, *right = left + (inside - 1) * PATCH_LANES;
        tiling->kernels->widen(left, warp_source_row(job, row) + first * job->channels, inside,
                               job->channels);
        for (size_t x = 0; x < before; x++)
            store_u64(dst + x * PATCH_LANES, load_u64(left));
        for (size_t x = 1; x <= after; x++)
            store_u64(right + x * PATCH_LANES, load_u64(right));
    }
}

static void warp_tile(const struct tiling *tiling, const struct warp_span *spans, int64_t top, int64_t left)
{
    const struct warp_job *job = tiling->job;
    struct warp_walk walk = tiling->walk;
    struct stretch stretches[TILE], *end = stretches;
    struct bounds rows = {INT64_MAX, INT64_MIN}, columns = rows;
    for (int64_t row = top; row < top + TILE && row < job->size.height; row++) {
        int64_t begin = (int64_t)max_u64(spans[row].begin, left);
        size_t count = saturating_difference(min_u64(spans[row].end, left + TILE), begin);
        if (count == 0)
            continue;
        *end = (struct stretch){warp_result_at(job, row, begin), count,
                                to_place(warp_source_x(&job->to_source, row, begin) - 0.5),
                                to_place(warp_source_y(&job->to_source, row, begin) - 0.5)};
        cover(&columns, end->x, walk.dx, count);
        cover(&rows, end->y, walk.dy, count);
        end++;
    }
    if (end == stretches)
        return;
    copy_patch(tiling, rows, columns);
    for (const struct stretch *stretch = stretches; stretch < end; stretch++) {
        uint8_t pixels[TILE * PATCH_LANES + WALK_OVERSHOOT];
        walk.x = (int32_t)(stretch->x - columns.low * PLACE_ONE);
        walk.y = (int32_t)(stretch->y - rows.low * PLACE_ONE);
        tiling->kernels->walk(pixels, &walk, round_up(stretch->count, WALK_GROUP));
        memcpy(stretch->dst, pixels, stretch->count * job->channels);
    }
}

/* The most pixels of a patch along an axis, from the map's steps along it. A walk may pass its tile by less
 * than a group. */
static size_t patch_side(double by_column, double by_row)
{
    return (size_t)(fabs(by_column) * (TILE + WALK_GROUP) + fabs(by_row) * TILE) + SPARE;
}

feedfs_status warp_tiles(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err)
{
    const struct affine *map = &job->to_source;
    size_t stride = patch_side(map->xx, map->xy) + 3; /* for `widen` */
    int16_t *patch = warp_allocate(job, stride * patch_side(map->yx, map->yy), PATCH_LANES * sizeof *patch);
    if (!patch)
        return error_nomem(err);
    struct tiling tiling = {job,
                            warp_kernels_at(job->kernels->level),
                            {patch, stride, .dx = (int32_t)to_place(map->xx),
                             .dy = (int32_t)to_place(map->yx), .channels = job->channels,
                             .cubic = job->method == RESIZE_BICUBIC},
                            patch};
    for (int64_t top = 0; top < job->size.height; top += TILE)
        for (int64_t left = 0; left < job->size.width; left += TILE)
            warp_tile(&tiling, spans, top, left);
    return FEEDFS_OK;
}
