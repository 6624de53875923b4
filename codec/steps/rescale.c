/* The steps that work in float32: scale, normalize and log1p. */
#include "codec/steps/cast.h"
#include "codec/steps/program.h"

static const float *cycle_of(const struct spec_numbers *numbers, size_t period, struct arena *memory)
{
    float *cycle = arena_zeroed(memory, period + RESCALE_REPEAT, sizeof *cycle);
    for (size_t i = 0; cycle && i < period + RESCALE_REPEAT; i++)
        cycle[i] = (float)numbers->items[i % numbers->count].real;
    return cycle;
}

feedfs_status rescale_from_step(struct rescale *out, const struct spec_step *step, int64_t last_dim,
                                struct arena *memory, feedfs_error *err)
{
    *out = (struct rescale){.normalize = step->kind == STEP_NORMALIZE, .period = step->numbers.count};
    TRY(check_last_axis(&step->numbers, last_dim, err));
    if (out->normalize) {
        TRY(check_last_axis(&step->std, last_dim, err));
        out->period = max_u64(out->period, step->std.count);
        out->divisor = cycle_of(&step->std, out->period, memory);
    }
    out->operand = cycle_of(&step->numbers, out->period, memory);
    return !out->operand || (out->normalize && !out->divisor) ? error_nomem(err) : FEEDFS_OK;
}

static void add_float_op(struct program *program, const struct spec_step *step, op_function *run,
                         const void *args)
{
    struct type out = program->type;
    out.dtype = FEEDFS_FLOAT32;
    program_add(program, step, run, args, &out, OP_SAME_SHAPE | step_lane_flag(step), STAGE_TRANSFORM);
}

static feedfs_status run_rescale(const struct op *op, struct value *value, struct run *run)
{
    void *out;
    TRY(op_output(run, value->count, sizeof(float), &out));
    run->kernels->rescale(out, value->items, op->in.dtype, value->count, op->args);
    value->items = out;
    return FEEDFS_OK;
}

feedfs_status compile_rescale(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    struct rescale *how = arena_alloc(program->memory, sizeof *how);
    if (!how)
        return error_nomem(err);
    TRY(rescale_from_step(how, step, type_last_dim(&program->type), program->memory, err));
    add_float_op(program, step, run_rescale, how);
    return FEEDFS_OK;
}

static feedfs_status run_log1p(const struct op *op, struct value *value, struct run *run)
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

feedfs_status compile_log1p(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    (void)err;
    add_float_op(program, step, run_log1p, NULL);
    return FEEDFS_OK;
}
