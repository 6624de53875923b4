#include "codec/steps/operations.h"

#include "codec/image/warp.h"
#include "codec/steps/motions.h"

static struct affine map_of(const struct operation *operation, struct extent size)
{
    double amount = operation->amount;
    switch (operation->kind) {
    case OPERATION_SHEAR_X:
        return (struct affine){1, amount, 0, 0, 1, 0};
    case OPERATION_SHEAR_Y:
        return (struct affine){1, 0, 0, amount, 1, 0};
    case OPERATION_SHIFT_X:
        return (struct affine){1, 0, amount, 0, 1, 0};
    case OPERATION_SHIFT_Y:
        return (struct affine){1, 0, 0, 0, 1, amount};
    default:
        return affine_rotation(amount, size);
    }
}

feedfs_status operations_apply(const struct op *op, const struct operation *operations, size_t count,
                               struct picture *picture, struct run *run)
{
    assert(count <= MOST_OPERATIONS);
    struct edit edits[MOST_OPERATIONS]; /* held back, so that neighbours are made in one pass */
    size_t held = 0;
    for (const struct operation *next = operations; next < operations + count; next++) {
        if (next->kind == OPERATION_EDIT) {
            edits[held++] = (struct edit){next->edit, next->amount};
        } else if (operation_moves(next->kind) && next->amount != 0) {
            TRY(edits_apply(op, edits, held, picture, run));
            held = 0;
            struct motion warp = {MOTION_WARP, .to_source = map_of(next, picture_extent(picture)),
                                  .method = next->method};
            TRY(motions_apply(op, &warp, 1, picture, run));
        }
    }
    return edits_apply(op, edits, held, picture, run);
}
