/* The few ways in which a step moves a picture's pixels. All are in the direction in which the picture is
 * read. A pixel is a unit square, so the first one's center is at (0.5, 0.5). */
#ifndef FEEDFS_CODEC_IMAGE_MOTION_H
#define FEEDFS_CODEC_IMAGE_MOTION_H

#include "codec/image/filter_axis.h"
#include "codec/image/picture.h"

#define MOST_MOTIONS 2 /* of one step */

/* Takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0), in the order of Pillow's six numbers. */
struct affine {
    double xx, xy, x0, yx, yy, y0;
};

enum motion_kind {
    MOTION_CROP,      /* to `region`; what lies outside the picture is filled */
    MOTION_RESIZE,    /* to the height and width of `region` */
    MOTION_MIRROR,    /* swaps left and right */
    MOTION_UPEND,     /* swaps top and bottom */
    MOTION_TRANSPOSE, /* swaps rows and columns */
    MOTION_WARP,      /* keeps the size, and fills what comes from outside the picture */
};

struct motion {
    enum motion_kind kind;
    struct region region;
    struct affine to_source;   /* of a warp: where a place of the result comes from */
    enum resize_method method; /* of a resize or a warp */
    bool antialias;
};

struct motions {
    struct motion of[MOST_MOTIONS];
    size_t count;
};

static inline struct motion motion_resize(struct extent size, enum resize_method method, bool antialias)
{
    return (struct motion){
        MOTION_RESIZE, {0, 0, size.height, size.width}, .method = method, .antialias = antialias};
}

static inline struct extent motion_size_after(const struct motion *motion, struct extent size)
{
    if (motion->kind == MOTION_CROP || motion->kind == MOTION_RESIZE)
        return (struct extent){motion->region.height, motion->region.width};
    return motion->kind == MOTION_TRANSPOSE ? (struct extent){size.width, size.height} : size;
}

#endif
