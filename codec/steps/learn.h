/* Learns the sizes of variable axes by taking the view's first records through the ops so far. */
#ifndef FEEDFS_CODEC_STEPS_LEARN_H
#define FEEDFS_CODEC_STEPS_LEARN_H

#include "codec/steps/program.h"

/* Calls `visit` with each first record's value after that many ops, which may be empty. Numbers have lengths
 * but no contents, and bad records are passed over. Fails only for want of memory. */
typedef void example_visitor(void *state, const struct value *value);
feedfs_status program_visit_examples(const struct program *program, size_t ops, example_visitor *visit,
                                     void *state, feedfs_error *err);

/* The same with contents. */
feedfs_status program_visit_values(const struct program *program, size_t ops, example_visitor *visit,
                                   void *state, feedfs_error *err);

/* For each axis of the program's type. */
struct usual_shape {
    int64_t dims[MAX_RANK]; /* the commonest size; 0 if no example tells */
    bool varies[MAX_RANK];  /* among the examples, or no example tells */
};

feedfs_status program_learn_shape(const struct program *program, struct usual_shape *shape,
                                  feedfs_error *err);

/* For the last op, which has given the program its last `axes` axes. If they end in a few channels that all
 * examples agree on, it makes that axis fixed, which spares a length for each pixel. The op must check it. */
feedfs_status program_learn_channels(struct program *program, int axes, feedfs_error *err);

/* If the axis is variable, adds the op that holds it to its usual size. Other records are bad. */
feedfs_status program_fix_axis(struct program *program, int axis, const struct step *step, feedfs_error *err);

/* Adds the op that fixes the open axes from `first` on, where the examples agree. Other records fail the
 * mount. */
feedfs_status program_settle_axes(struct program *program, int first, feedfs_error *err);

#endif
