/* What the steps that change colors share. */
#ifndef FEEDFS_CODEC_STEPS_EDITS_H
#define FEEDFS_CODEC_STEPS_EDITS_H

#include "codec/image/edit.h"
#include "codec/steps/pictures.h"

/* A table's `compile`: a spec error unless the op's pictures are of uint8, with at most four channels. */
feedfs_status edits_check(struct program *program, struct op *op, feedfs_error *err);

/* Points the picture at new pixels with the edits made in turn. Several in one call are faster than apart. It
 * uses picture_temporary. */
feedfs_status edits_apply(const struct op *op, const struct edit *edits, size_t count,
                          struct picture *picture, struct run *run);

/* A table's `bound`, for EFFECT_REPLACES: any byte. */
feedfs_status edits_bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run);

/* A table's `reach`: countless draws if the op draws, and otherwise one. */
struct reach edits_reach(const struct op *op, struct extent size);

#define MOST_STEP_EDITS 4

/* For the table of a step that only makes edits, and whose draw does not depend on the picture's size. Such
 * steps are fused. */
#define EDITING_STEP(list)                                                                                   \
    .takes = TAKES_PICTURES, .effect = EFFECT_REPLACES, .compile = edits_check, .edits = (list),             \
    .apply = edits_run_one, .reach = edits_reach, .bound = edits_bound

op_function edits_run_one;

/* Runs the first op, which is such a step's and happens, and in the same passes over the pixels those that
 * follow it, among `count` in all. Sets *done to how many ops that settled. */
feedfs_status edits_run_fused(const struct op *ops, size_t count, size_t *done, struct value *value,
                              struct run *run);

#endif
