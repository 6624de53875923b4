#include "codec/steps/program.h"

#include <assert.h>

struct op *program_add(struct program *program, const struct spec_step *step, op_function *run,
                       const void *args, const struct type *out, unsigned flags, enum stage stage)
{
    assert(program->op_count < MAX_OPS);
    struct op *op = &program->ops[program->op_count++];
    *op = (struct op){.run = run,
                      .args = args,
                      .step = step,
                      .in = program->type,
                      .out = *out,
                      .flags = flags,
                      .stage = stage};
    program->type = op->out;
    return op;
}

feedfs_status type_append(struct type *type, const struct spec_shape *shape, feedfs_error *err)
{
    if (type->rank + shape->rank > MAX_RANK)
        return error_set(err, FEEDFS_ERR_SPEC, "a row would have %d axes, and the limit is %d",
                         type->rank + shape->rank, MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++)
        type->dims[type->rank++] = shape->dims[axis];
    return FEEDFS_OK;
}

feedfs_status check_last_axis(const struct spec_numbers *numbers, int64_t last_dim, feedfs_error *err)
{
    if (numbers->count == 1 || (int64_t)numbers->count == last_dim)
        return FEEDFS_OK;
    if (last_dim == DIM_RAGGED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "%zu values cannot run along a last axis whose size varies; give one value, or a "
                         "shape such as [-1, %zu]",
                         numbers->count, numbers->count);
    return error_set(err, FEEDFS_ERR_SPEC,
                     "%zu values do not fit a last axis of %lld; give one, or one for each", numbers->count,
                     (long long)last_dim);
}
