/* What the steps that turn, shear or shift pictures share. */
#ifndef FEEDFS_CODEC_STEPS_WARPS_H
#define FEEDFS_CODEC_STEPS_WARPS_H

#include "codec/image/warp.h"
#include "codec/steps/pictures.h"

/* Points the picture at new pixels of the same size, with the op's `fill`. It uses picture_temporary. */
feedfs_status warps_apply(const struct op *op, struct affine to_source, enum resize_method method,
                          struct picture *picture, struct run *run);

#endif
