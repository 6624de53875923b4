/* What the picture steps share. */
#ifndef FEEDFS_CODEC_IMAGE_PICTURES_H
#define FEEDFS_CODEC_IMAGE_PICTURES_H

#include "codec/steps/program.h"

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

static inline size_t type_pixel_size(const struct type *type)
{
    return (size_t)type->picture.channels * dtype_size(type->dtype);
}

/* The part of `region` inside a picture of that size. With none, its height or width is 0. */
struct region region_inside(struct region region, struct extent size);

/* A bad record past MAX_PICTURE_PIXELS. */
feedfs_status extent_check(struct extent size, feedfs_error *err);

/* Gives `picture` that size and, unless `shapes_only`, uninitialized pixels without gaps. */
feedfs_status picture_allocate(struct picture *picture, uint8_t **pixels, struct extent size,
                               size_t pixel_size, struct run *run);

/* The worker's memory for the work on one picture, emptied of the last one's. NULL if memory ran out. */
struct arena *picture_temporary(struct run *run);

/* If the program's type is numbers, adds the op that takes their last axes as pictures. */
feedfs_status program_take_pictures(struct program *program, const struct spec_step *step, feedfs_error *err);

/* If the last op but one decodes pictures, lets it decode only what the last op, a crop, keeps. */
void program_fuse_crop(struct program *program);

#endif
