/* Pictures in memory, and rectangles in them. */
#ifndef FEEDFS_CODEC_IMAGE_PICTURE_H
#define FEEDFS_CODEC_IMAGE_PICTURE_H

#include <inttypes.h>

#include "codec/base/bounds.h"
#include "codec/base/error.h"

/* A window on pixels of interleaved channels, at any alignment. Crops and flips only move the window. */
struct picture {
    const uint8_t *pixels; /* the window's top left corner as stored; NULL where only sizes are wanted */
    size_t stride;         /* bytes from one row to the next */
    uint32_t height, width;
    bool flipped; /* to be read from right to left */
};

struct extent {
    int64_t height, width;
};

/* A rectangle as the picture is read, which may reach outside it. */
struct region {
    int64_t top, left, height, width;
};

static inline struct extent picture_extent(const struct picture *picture)
{
    return (struct extent){picture->height, picture->width};
}

static inline bool extent_equal(struct extent a, struct extent b)
{
    return a.height == b.height && a.width == b.width;
}

/* A bad record past MAX_PICTURE_PIXELS. */
static inline feedfs_status extent_check(struct extent size, feedfs_error *err)
{
    if (saturating_product(size.height, size.width) > MAX_PICTURE_PIXELS)
        return error_set(err, FEEDFS_ERR_DATA,
                         "a picture of [%" PRId64 ", %" PRId64 "] is past the limit of %" PRIu64 " pixels",
                         size.height, size.width, MAX_PICTURE_PIXELS);
    return FEEDFS_OK;
}

static inline int64_t clamp_to_side(int64_t place, int64_t side)
{
    return place < 0 ? 0 : (int64_t)min_u64(place, side);
}

/* The part of `region` inside a picture of that size. With none, its height or width is 0. */
static inline struct region region_inside(struct region region, struct extent size)
{
    int64_t top = clamp_to_side(region.top, size.height), left = clamp_to_side(region.left, size.width);
    return (struct region){top, left, clamp_to_side(region.top + region.height, size.height) - top,
                           clamp_to_side(region.left + region.width, size.width) - left};
}

#endif
