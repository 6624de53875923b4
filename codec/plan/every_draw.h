/* Judges a record for all the draws of a tensor's random steps at once, so that the verdict holds for every
 * seed and epoch. docs/images.md states the rule. */
#ifndef FEEDFS_CODEC_PLAN_EVERY_DRAW_H
#define FEEDFS_CODEC_PLAN_EVERY_DRAW_H

#include "codec/plan/plan.h"

/* `value` is the tensor's after its `drawn_ops`. FEEDFS_ERR_DATA if some draw can fail; the message
 * names the step and the cause. */
feedfs_status check_every_draw(const struct plan_tensor *tensor, const struct value *value, struct run *run);

#endif
