/* The operations from which rand_augment and trivial_augment draw. */
#ifndef FEEDFS_CODEC_STEPS_OPERATIONS_H
#define FEEDFS_CODEC_STEPS_OPERATIONS_H

#include "codec/steps/edits.h"

#define MOST_OPERATIONS MAX_RANK /* in one draw */

/* The comments say what the amount is. */
enum operation_kind {
    OPERATION_NONE,
    OPERATION_EDIT,    /* the edit's */
    OPERATION_ROTATE,  /* degrees, counter-clockwise */
    OPERATION_SHEAR_X, /* how far each row moves left of the one above */
    OPERATION_SHEAR_Y, /* how far each column moves up from the one before */
    OPERATION_SHIFT_X, /* pixels to the left */
    OPERATION_SHIFT_Y, /* pixels up */
};

struct operation {
    enum operation_kind kind;
    enum edit_kind edit;
    double amount;
    enum resize_method method;
};

static inline bool operation_moves(enum operation_kind kind)
{
    return kind >= OPERATION_ROTATE;
}

/* Points the picture at new pixels with the operations made in turn. */
feedfs_status operations_apply(const struct op *op, const struct operation *operations, size_t count,
                               struct picture *picture, struct run *run);

#endif
