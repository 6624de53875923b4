/* What random_erase shares with the pass that finishes pictures, which does those at a tensor's end. */
#ifndef FEEDFS_CODEC_STEPS_ERASE_H
#define FEEDFS_CODEC_STEPS_ERASE_H

#include "codec/steps/program.h"

extern const struct step_type step_random_erase;

/* A picture without gaps that may be written. */
struct erasable {
    uint8_t *values;
    struct extent size;
    feedfs_dtype dtype;
    bool flipped, channels_first;
};

draw_function erase_draw;
describe_function erase_describe;

/* Sets the op's `fill`, as a pixel of that dtype. */
feedfs_status erase_compile(struct program *program, struct op *op, feedfs_dtype dtype, feedfs_error *err);

/* Erases as on a picture of `dtype`, and casts the new values to the target's. The two dtypes are equal, or
 * both floats. */
feedfs_status erase_region(const struct op *op, const struct draw *draw, feedfs_dtype dtype,
                           const struct erasable *target, struct run *run);

/* How many of the last steps are erasures that can wait until the pictures have been finished into floats.
 * `dtype` is the result's, or DTYPE_NOT_GIVEN. */
size_t erasures_that_can_wait(const struct step *steps, size_t count, feedfs_dtype dtype);

/* The table of such steps, while the program has `erasures_wait`. Its ops only stand for the draws. */
extern const struct step_type step_waiting_erasure;

/* Does the last `count` erasures that wait before `finish`, an op, to one picture that it has written. */
feedfs_status erasures_finish(const struct op *finish, size_t count, const struct erasable *target,
                              struct run *run);

#endif
