#include "codec/image/outline.h"

#include <assert.h>

struct affine affine_invert(struct affine map)
{
    double area = map.xx * map.yy - map.xy * map.yx;
    struct affine back = {map.yy / area, -map.xy / area, 0, -map.yx / area, map.xx / area, 0};
    return affine_join((struct affine){1, 0, -map.x0, 0, 1, -map.y0}, back);
}

static struct place_xy affine_apply(struct affine map, struct place_xy place)
{
    return (struct place_xy){map.xx * place.x + map.xy * place.y + map.x0,
                             map.yx * place.x + map.yy * place.y + map.y0};
}

struct affine affine_join(struct affine first, struct affine second)
{
    struct place_xy origin = affine_apply(second, (struct place_xy){first.x0, first.y0});
    return (struct affine){
        second.xx * first.xx + second.xy * first.yx, second.xx * first.xy + second.xy * first.yy, origin.x,
        second.yx * first.xx + second.yy * first.yx, second.yx * first.xy + second.yy * first.yy, origin.y};
}

static struct affine map_of(const struct motion *motion, struct extent size)
{
    switch (motion->kind) {
    case MOTION_CROP:
        return (struct affine){1, 0, -(double)motion->region.left, 0, 1, -(double)motion->region.top};
    case MOTION_RESIZE:
        return affine_stretch(size, motion_size_after(motion, size));
    case MOTION_MIRROR:
        return (struct affine){-1, 0, (double)size.width, 0, 1, 0};
    case MOTION_UPEND:
        return (struct affine){1, 0, 0, 0, -1, (double)size.height};
    case MOTION_TRANSPOSE:
        return (struct affine){0, 1, 0, 1, 0, 0};
    default:
        return affine_invert(motion->to_source);
    }
}

void route_start(struct route *route, struct extent size)
{
    route->count = 0;
    route->sizes[0] = size;
}

void route_add(struct route *route, const struct motion *motion)
{
    assert(route->count < MOST_ROUTE_MOTIONS);
    struct extent size = route_end(route);
    route->maps[route->count] = map_of(motion, size);
    route->motions[route->count++] = *motion;
    route->sizes[route->count] = motion_size_after(motion, size);
}

size_t route_count(const struct route *route, enum motion_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < route->count; i++)
        count += route->motions[i].kind == kind &&
                 (kind != MOTION_RESIZE || !extent_equal(route->sizes[i], route->sizes[i + 1]));
    return count;
}

struct affine route_map(const struct route *route)
{
    struct affine map = {.xx = 1, .yy = 1};
    for (size_t i = 0; i < route->count; i++)
        map = affine_join(map, route->maps[i]);
    return map;
}

static bool is_within(struct place_xy place, struct extent size, double margin)
{
    return place.x >= -margin && place.x <= (double)size.width + margin && place.y >= -margin &&
           place.y <= (double)size.height + margin;
}

bool route_move_place(const struct route *route, struct place_xy *place, double margin)
{
    bool stays = is_within(*place, route->sizes[0], margin);
    for (size_t i = 0; i < route->count; i++) {
        *place = affine_apply(route->maps[i], *place);
        stays &= is_within(*place, route->sizes[i + 1], margin);
    }
    return stays;
}

/* Keeps the part where a * x + b * y + c is not negative. */
static void cut(struct outline *outline, double a, double b, double c)
{
    struct place_xy kept[COUNT_OF(outline->corners)];
    size_t count = 0;
    /* Rounding can dent an outline that has almost no area, which could then gain more corners. */
    for (size_t i = 0; i < outline->count && count + 2 <= COUNT_OF(kept); i++) {
        struct place_xy from = outline->corners[i], to = outline->corners[(i + 1) % outline->count];
        double here = a * from.x + b * from.y + c, next = a * to.x + b * to.y + c;
        if (here >= 0)
            kept[count++] = from;
        if ((here > 0 && next < 0) || (here < 0 && next > 0)) {
            double share = here / (here - next);
            kept[count++] =
                (struct place_xy){from.x + share * (to.x - from.x), from.y + share * (to.y - from.y)};
        }
    }
    memcpy(outline->corners, kept, count * sizeof *kept);
    outline->count = count;
}

static double clamp(double place, int64_t side)
{
    return place > 0 ? fmin(place, (double)side) : 0;
}

static struct box box_clamp(struct box box, struct extent size)
{
    double left = clamp(box.left, size.width), top = clamp(box.top, size.height);
    return (struct box){left, top, fmax(left, clamp(box.right, size.width)),
                        fmax(top, clamp(box.bottom, size.height))};
}

static void outline_of(struct outline *outline, struct box box)
{
    const struct place_xy corners[] = {
        {box.left, box.top}, {box.right, box.top}, {box.right, box.bottom}, {box.left, box.bottom}};
    memcpy(outline->corners, corners, sizeof corners);
    outline->count = COUNT_OF(corners);
}

static void outline_move(struct outline *outline, struct affine map)
{
    for (size_t i = 0; i < outline->count; i++)
        outline->corners[i] = affine_apply(map, outline->corners[i]);
}

static struct box box_around(const struct outline *outline, struct extent size)
{
    struct box box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (const struct place_xy *at = outline->corners; at < outline->corners + outline->count; at++)
        box = (struct box){fmin(box.left, at->x), fmin(box.top, at->y), fmax(box.right, at->x),
                           fmax(box.bottom, at->y)};
    return box_clamp(box, size);
}

void route_move_area(const struct route *route, struct box box, struct outline *outline)
{
    box = box_clamp(box, route->sizes[0]);
    outline_of(outline, box);
    outline->count = box.right > box.left && box.bottom > box.top ? outline->count : 0;
    for (size_t i = 0; i < route->count; i++) {
        outline_move(outline, route->maps[i]);
        if (route->motions[i].kind != MOTION_CROP && route->motions[i].kind != MOTION_WARP)
            continue;
        cut(outline, 1, 0, 0);
        cut(outline, 0, 1, 0);
        cut(outline, -1, 0, (double)route->sizes[i + 1].width);
        cut(outline, 0, -1, (double)route->sizes[i + 1].height);
    }
}

void outline_pixels(const struct outline *outline, double y, double pixel_width, int64_t width,
                    int64_t pixels[2])
{
    double left = INFINITY, right = -INFINITY;
    for (size_t i = 0; i < outline->count; i++) {
        struct place_xy from = outline->corners[i], to = outline->corners[(i + 1) % outline->count];
        if ((from.y <= y) == (to.y <= y))
            continue;
        double x = from.x + (y - from.y) / (to.y - from.y) * (to.x - from.x);
        left = fmin(left, x);
        right = fmax(right, x);
    }
    pixels[0] = (int64_t)clamp(ceil(left / pixel_width - 0.5), width);
    pixels[1] = (int64_t)fmax(clamp(ceil(right / pixel_width - 0.5), width), (double)pixels[0]);
}

static bool row_has_pixels(const struct outline *outline, int64_t row, int64_t width)
{
    int64_t pixels[2];
    outline_pixels(outline, (double)row + 0.5, 1, width, pixels);
    return pixels[1] > pixels[0];
}

/* Brings the top and the bottom to within a pixel of the rows where the outline holds a pixel's center. False
 * if there is no such row. */
static bool trim_tips(const struct outline *outline, int64_t width, double *top, double *bottom)
{
    int64_t first = (int64_t)*top, end = (int64_t)ceil(*bottom);
    while (first < end && !row_has_pixels(outline, first, width))
        first++;
    while (first < end && !row_has_pixels(outline, end - 1, width))
        end--;
    if (first == end)
        return false;
    *top = fmax(*top, (double)(first - 1));
    *bottom = fmin(*bottom, (double)(end + 1));
    return true;
}

/* A box around a turned box grows with every turn, and a crop does not shrink it. So there the area is
 * followed. A crop can leave a sliver of that, most of which no pixel shows. */
struct box route_move_box(const struct route *route, struct box box)
{
    struct outline outline;
    struct extent size = route_end(route);
    struct box moved = box_clamp(box, route->sizes[0]);
    for (size_t i = 0; i < route->count; i++) {
        outline_of(&outline, moved);
        outline_move(&outline, route->maps[i]);
        moved = box_around(&outline, route->sizes[i + 1]);
    }
    if (!route_count(route, MOTION_WARP))
        return moved;
    route_move_area(route, box, &outline);
    bool is_seen = outline.count >= 3;
    if (is_seen) {
        moved = box_around(&outline, size);
        is_seen = trim_tips(&outline, size.width, &moved.top, &moved.bottom);
        outline_move(&outline, map_of(&(struct motion){.kind = MOTION_TRANSPOSE}, size));
        is_seen = (is_seen && trim_tips(&outline, size.height, &moved.left, &moved.right)) ||
                  fmin(moved.right - moved.left, moved.bottom - moved.top) <= 1;
    }
    return is_seen ? moved : (struct box){moved.left, moved.top, moved.left, moved.top};
}
