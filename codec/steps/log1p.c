/* log1p, in float32. */
#include "codec/steps/program.h"

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    void *out;
    TRY(op_output(run, value->count, sizeof(float), &out));
    if (op->in.dtype != FEEDFS_FLOAT32) {
        TRY(cast_checked(out, FEEDFS_FLOAT32, value->items, op->in.dtype, value->count, run));
        value->items = out;
    }
    run->kernels->log1p(out, value->items, value->count);
    value->items = out;
    return FEEDFS_OK;
}

const struct step_type step_log1p = {
    .name = "log1p",
    GIVES(FEEDFS_FLOAT32),
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .apply = apply,
};
