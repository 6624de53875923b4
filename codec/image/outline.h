/* Where motions take places and areas of a picture. */
#ifndef FEEDFS_CODEC_IMAGE_OUTLINE_H
#define FEEDFS_CODEC_IMAGE_OUTLINE_H

#include "codec/image/motion.h"

#define MOST_ROUTE_MOTIONS (MAX_STEPS * MOST_MOTIONS + 2) /* with a batch's cutting and padding */

/* All that happens to one picture. */
struct route {
    size_t count;
    struct extent sizes[MOST_ROUTE_MOTIONS + 1]; /* before each motion, and in the end */
    struct motion motions[MOST_ROUTE_MOTIONS];
    struct affine maps[MOST_ROUTE_MOTIONS]; /* where each takes a place */
};

void route_start(struct route *route, struct extent size);
void route_add(struct route *route, const struct motion *motion);

static inline struct extent route_end(const struct route *route)
{
    return route->sizes[route->count];
}

/* How many of its motions are of that kind, without resizes that keep the size. */
size_t route_count(const struct route *route, enum motion_kind kind);

/* Where the whole route takes a place. */
struct affine route_map(const struct route *route);

struct place_xy {
    double x, y;
};

struct box {
    double left, top, right, bottom;
};

/* A convex area. Each cut by a picture's edge adds at most one corner. */
struct outline {
    size_t count;
    struct place_xy corners[4 + 4 * (MOST_ROUTE_MOTIONS + 1)];
};

/* Moves the place, and says whether it stayed within `margin` of the picture all the way. */
bool route_move_place(const struct route *route, struct place_xy *place, double margin);

/* What is left of a box at the end. It may have no corners. */
void route_move_area(const struct route *route, struct box box, struct outline *outline);

/* The smallest box around that. With nothing left, it has no area and lies within the picture. */
struct box route_move_box(const struct route *route, struct box box);

/* The first pixel whose center the outline holds at the height `y`, and the end of those, in a row of
 * `width`. */
void outline_pixels(const struct outline *outline, double y, double pixel_width, int64_t width,
                    int64_t pixels[2]);

struct affine affine_invert(struct affine map);

/* `first`, and then `second`. */
struct affine affine_join(struct affine first, struct affine second);

/* From a picture of one size to the same picture at another. */
static inline struct affine affine_stretch(struct extent from, struct extent to)
{
    return (struct affine){.xx = (double)to.width / (double)from.width,
                           .yy = (double)to.height / (double)from.height};
}

#endif
