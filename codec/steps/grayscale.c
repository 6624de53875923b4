/* grayscale: makes each color channel Pillow's grey. */
#include "codec/steps/edits.h"

static size_t list_edits(const struct op *op, const struct draw *draw, struct edit *edits)
{
    (void)draw;
    edits[0] = (struct edit){.kind = EDIT_GREY};
    return op->in.picture.channels >= 3;
}

const struct step_type step_grayscale = {
    .name = "grayscale",
    EDITING_STEP(list_edits),
    .flags = OP_SAME_SHAPE,
};
