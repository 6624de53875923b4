/* The one pass from pictures to numbers: flip, transpose, rescale and cast. */
#ifndef FEEDFS_CODEC_STEPS_FINISH_H
#define FEEDFS_CODEC_STEPS_FINISH_H

#include "codec/steps/program.h"

struct picture_finish {
    const struct step *rescales; /* steps that have step_rescale_terms */
    size_t rescale_count;
    size_t erasures; /* that wait in the program's ops; see erase.h */
    bool channels_first;
    bool any_size; /* a later step gives the pictures one size */
    feedfs_dtype dtype;
};

/* Adds the op from FORM_PICTURES to FORM_NUMBERS. Pictures that nothing gives one size, or pads, must all
 * have the examples' size. Given numbers, it first takes their last axes as pictures. */
feedfs_status program_add_finish(struct program *program, const struct picture_finish *finish,
                                 feedfs_error *err);

/* Whether that op would leave the pictures' height and width variable, for `pad`. */
feedfs_status program_pads_pictures(struct program *program, bool *pads, feedfs_error *err);

bool finish_puts_channels_first(const struct op *op);

/* What that op does to each value, on a flat list of them that starts at a pixel, or at a row where there is
 * no axis of channels. */
op_function finish_values;

#endif
