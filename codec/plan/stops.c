/* Chooses how far a tensor's ops are run for the sample cache, the record table and a packed row. */
#include "codec/plan/blend.h"
#include "codec/plan/compile.h"
#include "codec/steps/follow.h"

/* A cache sits after all that is costly, and then as late before op `end` as keeps it small. */
static size_t choose_place(const struct plan_tensor *tensor, size_t end)
{
    size_t best = 0;
    for (size_t i = 0; i < end; i++) {
        if (tensor->ops[i].flags & OP_COSTLY || tensor->ops[i].in.form == FORM_STRINGS)
            best = i + 1;
    }
    for (size_t i = best; i < end && !(tensor->ops[i].flags & OP_EXPANDS); i++) {
        if (dtype_size(tensor->ops[i].out.dtype) <= dtype_size(tensor_type_after(tensor, best)->dtype))
            best = i + 1;
    }
    return best;
}

static size_t choose_cached_ops(const struct plan_tensor *tensor)
{
    size_t end = min_u64(tensor->fixed_ops, blend_uncast_ops(tensor));
    /* A view for the GPU leaves its last op out, as the plain view does, so that the two share samples. */
    size_t own_ops = tensor->has_copies ? tensor->op_count - 1 : tensor->op_count; /* those of one copy */
    if (tensor->deferred && own_ops > 0 && tensor->ops[own_ops - 1].in.form == FORM_PICTURES)
        end = min_u64(end, own_ops - 1);
    return choose_place(tensor, end);
}

static size_t choose_frame_ops(const struct plan_tensor *tensor)
{
    const struct op *take = tensor->ops + tensor->fixed_ops;
    size_t decoding = tensor->fixed_ops + 1, end = decoding;
    if (decoding >= tensor->op_count || !(take->flags & OP_BY_STEP) || take->in.form != FORM_STRINGS ||
        take->in.rank != 1)
        return 0;
    for (; end + 1 < tensor->op_count; end++) {
        const struct op *op = &tensor->ops[end];
        bool picks_again = op->flags & OP_SELECTS && op->step != take->step;
        if (op->out.form != FORM_PICTURES || op->flags & OP_VARIES || picks_again || step_follow(op->step))
            break;
    }
    return end > decoding ? choose_place(tensor, end) : 0;
}

static bool works_on_pieces(const struct op *op)
{
    bool runs_along_first_axis = op->flags & OP_BY_LANE && op->in.rank == 1;
    return op->flags & OP_SAME_SHAPE && op->in.form == FORM_NUMBERS && !runs_along_first_axis;
}

void tensor_choose_stops(struct plan_tensor *tensor)
{
    tensor->cached_ops = tensor->whole_ops = choose_cached_ops(tensor);
    tensor->frame_ops = choose_frame_ops(tensor);
    for (size_t i = 0; i < tensor->op_count; i++) {
        const struct op *op = &tensor->ops[i];
        bool picks_lengths = (op->flags & OP_SELECTS || op->axes.count) && type_ragged_axes(&op->out) > 0;
        bool copies_lengths = tensor->has_copies && type_ragged_axes(&op->out) > 0;
        if (tensor->learned_shape || picks_lengths || copies_lengths ||
            type_ragged_axes(&op->in) != type_ragged_axes(&op->out))
            tensor->shape_ops = i + 1;
        if (!works_on_pieces(op))
            tensor->whole_ops = max_u64(tensor->whole_ops, i + 1);
    }
}
