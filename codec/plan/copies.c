#include "codec/plan/copies.h"

#include "codec/steps/arrays.h"

/* Copy I is `copies[I * step]`. A copy that already lies in its place in the destination stays there. */
static feedfs_status stack(const struct op *op, const struct value *copies, size_t step, struct value *value,
                           struct run *run)
{
    size_t count = op->out.dims[0], size = dtype_size(op->out.dtype);
    struct value all = {0};
    for (int level = 0; level < type_ragged_axes(&op->in); level++) {
        uint32_t *lengths;
        for (size_t i = 0; i < count; i++)
            all.ragged[level].count += copies[i * step].ragged[level].count;
        TRY(op_allocate(run, all.ragged[level].count, sizeof *lengths, &lengths));
        all.ragged[level].lengths = lengths;
        for (size_t i = 0; i < count; i++) {
            struct ragged own = copies[i * step].ragged[level];
            lengths = own.count ? mempcpy(lengths, own.lengths, own.count * sizeof *lengths) : lengths;
        }
    }
    for (size_t i = 0; i < count; i++)
        all.count += copies[i * step].count;
    uint8_t *to = NULL;
    if (!run->shapes_only)
        TRY(op_output(run, all.count, size, &to));
    all.items = to;
    for (size_t i = 0; to && i < count; i++) {
        const struct value *copy = &copies[i * step];
        if (copy->count && copy->items != to)
            memcpy(to, copy->items, copy->count * size);
        to += copy->count * size;
    }
    *value = all;
    return FEEDFS_OK;
}

static feedfs_status repeat(const struct op *op, struct value *value, struct run *run)
{
    return stack(op, value, 0, value, run);
}

feedfs_status copies_compile(struct plan_tensor *tensor, struct program *program, feedfs_error *err)
{
    static const struct step_type stacking = {.effect = EFFECT_MOVES, .flags = OP_EXPANDS, .apply = repeat};
    const struct type *one = program_type(program);
    struct type all = {
        .dtype = one->dtype, .rank = 1, .dims = {(int64_t)tensor->spec->copies}, .item_rank = one->item_rank};
    struct spec_shape shape = {.rank = one->rank};
    memcpy(shape.dims, one->dims, sizeof shape.dims);
    TRY(type_append(&all, &shape, err));

    size_t first = 0;
    while (first < program->op_count &&
           (program->ops[first].flags & (OP_RANDOM | OP_BY_COPY)) != (OP_RANDOM | OP_BY_COPY))
        first++;
    tensor->has_copies = true;
    tensor->copied_ops = first;
    if (first > 0)
        program->ops[first - 1].run_for_next = NULL; /* each copy reads another part of its result */
    program_add_op(program, &stacking, NULL)->out = all;
    return FEEDFS_OK;
}

feedfs_status copies_make(const struct plan_tensor *tensor, void *destination, struct value *value,
                          struct run *run)
{
    const struct op *last = &tensor->ops[tensor->op_count - 1];
    size_t count = tensor->spec->copies, room = run->destination_size;
    size_t size = saturating_product(type_items_from(&last->in, 0), dtype_size(last->in.dtype));
    bool in_place = destination && type_ragged_axes(&last->in) == 0 && size <= room / count;
    struct value *copies;
    feedfs_status status = op_allocate(run, count, sizeof *copies, &copies);
    run->destination_size = size;
    for (run->copy = 0; run->copy < count && status == FEEDFS_OK; run->copy++) {
        copies[run->copy] = *value;
        status = tensor_run_ops(tensor, tensor->copied_ops, tensor->op_count - 1,
                                in_place ? (uint8_t *)destination + run->copy * size : NULL,
                                &copies[run->copy], run);
    }
    run->copy = 0;
    run->destination = destination;
    run->destination_size = room;
    TRY(status);
    status = stack(last, copies, 1, value, run);
    return status == FEEDFS_OK ? status : tensor_blame(tensor, status, run->err);
}
