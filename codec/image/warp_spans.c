#include "codec/image/warp_ways.h"

typedef double source_place(const struct affine *map, int64_t row, int64_t column);

/* The first column at which the place has crossed `level`, or the width. Rounding keeps places in order along
 * a row, so the search may start from any `column`. */
static ALWAYS_INLINE int64_t crossing(const struct affine *map, source_place *place, bool rises, double level,
                                      int64_t row, int64_t column, int64_t width)
{
    while (column > 0 && (place(map, row, column - 1) >= level) == rises)
        column--;
    while (column < width && (place(map, row, column) >= level) != rises)
        column++;
    return column;
}

/* `ends` start as those of the row above, from which they seldom move far. */
static ALWAYS_INLINE void follow_side(const struct affine *map, source_place *place, bool rises, double side,
                                      int64_t row, int64_t ends[2], int64_t width)
{
    ends[0] = crossing(map, place, rises, rises ? 0 : side, row, ends[0], width);
    ends[1] = crossing(map, place, rises, rises ? side : 0, row, ends[1], width);
}

void warp_find_spans(const struct warp_job *job, const struct affine *map, struct warp_span *spans)
{
    int64_t width = job->size.width, by_x[2] = {0, width}, by_y[2] = {0, width};
    for (int64_t row = 0; row < job->size.height; row++) {
        follow_side(map, warp_source_x, map->xx >= 0, job->source.width, row, by_x, width);
        follow_side(map, warp_source_y, map->yx >= 0, job->source.height, row, by_y, width);
        uint32_t begin = max_u64(by_x[0], by_y[0]), end = min_u64(by_x[1], by_y[1]);
        spans[row] = begin < end ? (struct warp_span){begin, end} : (struct warp_span){0};
    }
}
