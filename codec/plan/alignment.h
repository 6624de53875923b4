/* Whether a tensor with `draws_like` shows the same part of its picture as its model does. Equal draws give
 * that only with the same random steps, on pictures of one size. */
#ifndef FEEDFS_CODEC_PLAN_ALIGNMENT_H
#define FEEDFS_CODEC_PLAN_ALIGNMENT_H

#include "codec/plan/plan.h"

bool tensor_has_random_steps(const struct spec_tensor *tensor);

/* Appends to `fault` how the random steps differ, if they do. */
void alignment_compare_steps(const struct spec_tensor *tensor, const struct spec_tensor *model,
                             struct text *fault);

/* For a tensor with `follows`: appends to `fault` if it and its leader each take items by draws of their own.
 */
void alignment_compare_takes(const struct spec_view *view, const struct spec_tensor *follower,
                             struct text *fault);

/* For tensors whose steps agree: appends to `fault` how this record's picture sizes make them show different
 * parts, if they do. It reads only the pictures' headers, and reports nothing for a bad record. */
feedfs_status alignment_compare_sizes(const struct plan_tensor *tensor, const struct plan_tensor *model,
                                      const struct feature *found, struct run *run, struct text *fault);

#endif
