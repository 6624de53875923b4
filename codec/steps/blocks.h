/* The crops as they work with `axes`: on numbers of any shape. */
#ifndef FEEDFS_CODEC_STEPS_BLOCKS_H
#define FEEDFS_CODEC_STEPS_BLOCKS_H

#include "codec/steps/step.h"

extern const struct step_type step_center_crop_on_axes, step_random_crop_on_axes;

#endif
