/* How a recipe reads a feature as pictures of [height, width, channels], and normalizes them. */
#ifndef FEEDFS_FS_INFER_RECIPES_PICTURES_H
#define FEEDFS_FS_INFER_RECIPES_PICTURES_H

#include "fs/infer/recipes/roles.h"

enum picture_use {
    AS_NUMBERS, /* of any dtype, with any channels */
    AS_PHOTO,   /* uint8, in grey or color */
    AS_CLASSES, /* a mask's stored numbers */
};

struct picture_reading {
    struct choice *choice;
    enum picture_use use;
    const char *from;     /* YAML */
    const char *shape;    /* YAML: a list of sizes, or "" */
    const char *decoding; /* YAML: steps, or "" */
    const char *comment;
    const char *layout; /* YAML: the line that puts their channels first */
    struct size_stats heights, widths;
    uint64_t channels;
    feedfs_dtype dtype;
};

/* The picture that a model is given. */
struct input {
    struct picture_reading main;
    uint64_t size;         /* of the square that it is brought to */
    const char *normalize; /* the step */
    const char *fill;      /* YAML: the mean, as a pixel */
};

/* Picks and reads it. Its size is `usual_size`, or less if all pictures are smaller. */
feedfs_status input_pick(struct draft *draft, enum picture_use use, uint64_t usual_size, struct input *input,
                         feedfs_error *err);

/* Adds the tensor `image`: scaled by a factor within `scale` and cropped to train on, or whole to evaluate
 * on. `picture` becomes the view's reading. */
feedfs_status input_add_scaled(struct draft *draft, struct draft_view *view, const struct input *input,
                               const char *scale, struct picture_reading *picture, feedfs_error *err);

/* The key of `follows` that brings a mask to its picture's resolution, after a comma; or "" if it has that.
 */
const char *mask_scale(const struct picture_reading *mask, const struct picture_reading *picture);

/* Whether picture_read may accept the choice. */
bool may_hold_picture(const struct draft *draft, const struct choice *choice);

/* A usage error if the feature cannot serve. `like` has the height and width that flat numbers may have, or
 * is NULL. */
feedfs_status picture_read(struct draft *draft, const struct schema *schema, struct choice *choice,
                           enum picture_use use, const struct picture_reading *like,
                           struct picture_reading *out, feedfs_error *err);

/* The view's own reading of the main view's pictures. If it has none that are alike, it is left out. */
feedfs_status picture_read_in(struct draft *draft, struct draft_view *view,
                              const struct picture_reading *main, struct picture_reading *out,
                              feedfs_error *err);

/* Adds a tensor of the pictures with more `steps`, which are lines that start with "- ", and more `keys`. */
void picture_add(struct draft *draft, struct draft_view *view, const char *name,
                 const struct picture_reading *picture, const char *steps, const char *keys);

/* Whether so many raw bytes are a square picture, by how alike its neighbouring values are. If not, `shape`
 * is of rank 0. */
feedfs_status find_square(const struct inference *inference, const struct schema *schema,
                          const struct choice *choice, uint64_t bytes, struct spec_shape *shape,
                          feedfs_error *err);

/* The whole number whose square this is, or 0. */
uint64_t square_side(uint64_t area);

#endif
