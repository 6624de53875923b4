/* Chooses how far a tensor's ops are run for the sample cache, and for the record table. */
#include "codec/plan/compile.h"

static void number_draws(struct plan_tensor *tensor)
{
    struct digest name = {0};
    struct slice owner =
        tensor->spec->draws_like.data ? tensor->spec->draws_like : slice_of(tensor->spec->name);
    digest_add(&name, owner.data, owner.size);
    const struct step *last = NULL;
    uint64_t random_steps = 0;
    for (size_t i = 0; i < tensor->op_count; i++) {
        struct op *op = &tensor->ops[i];
        if (!(op->flags & OP_RANDOM))
            continue;
        random_steps += op->step != last;
        last = op->step;
        op->draw_part = random_derive(name.low, random_steps);
    }
}

/* Before the first draw, after all that is costly, and there where the value is smallest. */
static size_t choose_cached_ops(const struct plan_tensor *tensor)
{
    /* A view for the GPU stops where the plain one does, so that they share their samples. */
    size_t ops = tensor->op_count, end = 0, best = 0;
    ops -= tensor->deferred && tensor->ops[ops - 1].in.form == FORM_PICTURES;
    for (; end < ops && !(tensor->ops[end].flags & OP_RANDOM); end++) {
        if (tensor->ops[end].flags & OP_COSTLY || tensor->ops[end].in.form == FORM_STRINGS)
            best = end + 1;
    }
    for (size_t i = best; i < end; i++) {
        const struct op *op = &tensor->ops[i];
        if (op->flags & OP_EXPANDS)
            break;
        if (dtype_size(op->out.dtype) <= dtype_size(tensor_type_after(tensor, best)->dtype))
            best = i + 1;
    }
    return best;
}

static size_t choose_shape_ops(const struct plan_tensor *tensor)
{
    size_t count = 0;
    for (size_t i = 0; i < tensor->op_count; i++) {
        const struct op *op = &tensor->ops[i];
        if (tensor->learned_shape || type_ragged_axes(&op->in) != type_ragged_axes(&op->out))
            count = i + 1;
    }
    return count;
}

void tensor_choose_stops(struct plan_tensor *tensor)
{
    number_draws(tensor);
    tensor->cached_ops = choose_cached_ops(tensor);
    tensor->shape_ops = choose_shape_ops(tensor);
}
