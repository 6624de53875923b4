/* Does motions to pictures of an op's type, with its `fill`. Under `shapes_only` only the sizes change. */
#ifndef FEEDFS_CODEC_STEPS_MOTIONS_H
#define FEEDFS_CODEC_STEPS_MOTIONS_H

#include "codec/steps/op.h"

/* A resize before a crop makes only the pixels that the crop keeps, with the bytes of the two apart. */
feedfs_status motions_apply(const struct op *op, const struct motion *motions, size_t count,
                            struct picture *picture, struct run *run);

/* Resizes a box to `size`, as Pillow's resize(box=) does. The box is top, left, bottom and right as the
 * picture is read, and is not empty. Pixels whose centers fall outside the picture are filled. */
feedfs_status picture_cut(const struct op *op, const double box[4], struct extent size,
                          enum resize_method method, bool antialias, struct picture *picture,
                          struct run *run);

/* Resizes a picture, but is sure to write only the pixels in `needed`, a region as the result is read. */
feedfs_status picture_resize_partly(const struct op *op, const struct motion *resize, struct region needed,
                                    struct picture *picture, struct run *run);

/* Mirrors the pixels of a `flipped` picture, so that it is stored as it is read. */
feedfs_status picture_settle(const struct op *op, struct picture *picture, struct run *run);

/* An `apply_to_picture` for a table that has `motions`. */
feedfs_status picture_move(const struct op *op, const struct draw *draw, struct picture *picture,
                           struct run *run);

#endif
