#include "codec/steps/program.h"

#include <assert.h>
#include <float.h>
#include <math.h>

#include "codec/steps/finish.h"
#include "codec/steps/gates.h"
#include "codec/steps/learn.h"
#include "codec/steps/pictures.h"
#include "codec/steps/take.h"

struct op *program_add_op(struct program *program, const struct step_type *type, const struct step *step)
{
    assert(program->op_count < MAX_OPS);
    struct type now = *program_type(program);
    struct op *op = &program->ops[program->op_count++];
    *op = (struct op){.run = type->apply ? type->apply : pictures_apply,
                      .type = type,
                      .step = step,
                      .in = now,
                      .out = now,
                      .flags = type->flags,
                      .stage = type->stage ? type->stage : STAGE_TRANSFORM};
    return op;
}

static feedfs_status check_input(const struct type *in, enum takes takes, feedfs_error *err)
{
    if (takes == TAKES_LISTS && in->rank == 0)
        return error_set(err, FEEDFS_ERR_SPEC, "it picks from a list, and gets one %s; try `shape: [-1]`",
                         in->form == FORM_STRINGS ? "string" : "number");
    if (takes == TAKES_LISTS)
        return FEEDFS_OK;
    if (takes == TAKES_COMBINATIONS && (in->form == FORM_STRINGS || dtype_is_float(in->dtype) || !in->rank))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it combines the strings or integers of a `from` list, as its first step, or else a "
                         "last axis of integers; for floats, put bucketize before it");
    if (in->form == FORM_STRINGS) {
        if (takes == TAKES_STRINGS || takes == TAKES_STRINGS_OR_INTEGERS)
            return FEEDFS_OK;
        return error_set(err, FEEDFS_ERR_SPEC, "it gets byte strings; put %s before it",
                         takes == TAKES_PICTURES ? "decode_image or decode_raw"
                                                 : "decode_raw, hash or lookup");
    }
    const char *dtype = dtype_name(in->dtype);
    if (takes == TAKES_STRINGS)
        return error_set(err, FEEDFS_ERR_SPEC, "it takes byte strings, and gets %s numbers", dtype);
    if (takes == TAKES_INTEGERS && dtype_is_float(in->dtype))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "classes must be integers, and these are %s; try bucketize first", dtype);
    if (takes == TAKES_STRINGS_OR_INTEGERS && dtype_is_float(in->dtype))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it takes strings or integers, and these are %s; try bucketize", dtype);
    return FEEDFS_OK;
}

bool program_is_followed_by(const struct program *program, const struct step *step, unsigned flags)
{
    while (program->steps_end && ++step < program->steps_end) {
        if (step_flags(step) & flags && !step_is_gated(step))
            return true;
    }
    return false;
}

static feedfs_status prepare_input(struct program *program, const struct step *step,
                                   const struct step_type *type, feedfs_error *err)
{
    const struct type *in = program_type(program);
    if (type->takes == TAKES_ANYTHING)
        return FEEDFS_OK;
    const struct axes *axes = type->picture_axes ? type->picture_axes(step->args) : &(struct axes){0};
    bool keeps_pictures =
        type->takes == TAKES_PICTURES ? axes->count == 0 : type->takes == TAKES_LISTS && in->rank > 0;
    if (in->form == FORM_PICTURES && !keeps_pictures) {
        bool gets_size = (step_flags(step) & OP_GIVES_SIZE && !step_is_gated(step)) ||
                         program_is_followed_by(program, step, OP_GIVES_SIZE);
        TRY(program_add_finish(program, &(struct picture_finish){.dtype = in->dtype, .any_size = gets_size},
                               err));
    }
    TRY(check_input(program_type(program), type->takes, err));
    return type->takes == TAKES_PICTURES ? program_take_pictures(program, step, axes, err) : FEEDFS_OK;
}

static feedfs_status add_own_op(struct program *program, const struct step *step,
                                const struct step_type *type, feedfs_error *err)
{
    struct op *op = program_add_op(program, type, step);
    if (!(op->args = arena_copy(program->memory, step->args, step->type->args_size)))
        return error_nomem(err);
    op->flags = step_flags(step);
    op->draw_part = step->draw_part;
    if (op->flags & OP_CROPS && op > program->ops)
        op[-1].run_for_next = op[-1].type->apply_before_crop;
    if (type->gives) {
        op->out.form = FORM_NUMBERS;
        op->out.dtype = *type->gives;
    }
    return type->compile ? type->compile(program, op, err) : FEEDFS_OK;
}

feedfs_status program_add_step(struct program *program, const struct step *step, feedfs_error *err)
{
    const struct step_type *type =
        step->type->choose_table ? step->type->choose_table(program, step) : step->type;
    TRY(prepare_input(program, step, type, err));
    bool must_keep_size =
        step_is_gated(step) && step_flags(step) & OP_GIVES_SIZE && type->takes == TAKES_PICTURES;
    if (must_keep_size || (type->needs_known_size && type->needs_known_size(program, step)))
        TRY(program_hold_picture_size(program, step, err));
    size_t before = program->op_count;
    struct type in = *program_type(program);
    feedfs_status status = add_own_op(program, step, type, err);
    /* Many steps need to know the last axis, so one that refuses an open one gets it fixed. */
    if (status == FEEDFS_ERR_SPEC && type_is_open(&in, in.rank - 1)) {
        program->op_count = before;
        TRY(program_fix_axis(program, in.rank - 1, step, err));
        status = add_own_op(program, step, type, err);
    }
    TRY(status);
    if (step_is_gated(step))
        TRY(program_gate_step(program, step, before, err));
    if (program_type(program)->form == FORM_PICTURES && extent_check(program->usual_size, NULL) != FEEDFS_OK)
        return error_set(err, FEEDFS_ERR_SPEC, "the result is past the limit of %" PRIu64 " pixels",
                         MAX_PICTURE_PIXELS);
    program_add_owed_blanks(program);
    return FEEDFS_OK;
}

feedfs_status type_append(struct type *type, const struct spec_shape *shape, feedfs_error *err)
{
    if (type->rank + shape->rank > MAX_RANK)
        return error_set(err, FEEDFS_ERR_SPEC, "a row would have %d axes, and the limit is %d",
                         type->rank + shape->rank, MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++) {
        type->is_open[type->rank] = false;
        type->dims[type->rank++] = shape->dims[axis];
    }
    if (type_ragged_axes(type) <= MAX_RAGGED)
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_SPEC,
                     "a row would have %d variable axes, and the limit is %d; give a size",
                     type_ragged_axes(type), MAX_RAGGED);
}

feedfs_status type_make_numbers(struct type *type, feedfs_dtype dtype, const struct spec_shape *shape,
                                feedfs_error *err)
{
    type->form = FORM_NUMBERS;
    type->dtype = dtype;
    type->item_rank = shape->rank;
    return type_append(type, shape, err);
}

feedfs_status op_take_lanes(struct op *op, const struct spec_numbers *numbers, int64_t last_dim,
                            feedfs_error *err)
{
    if (numbers->count == 1)
        return FEEDFS_OK;
    if (last_dim == DIM_RAGGED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "%zu values cannot run along a last axis whose size varies; give one value, or a "
                         "shape such as [-1, %zu]",
                         numbers->count, numbers->count);
    if ((int64_t)numbers->count != last_dim)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "%zu values do not fit a last axis of %" PRId64 "; give one, or one for each",
                         numbers->count, last_dim);
    op->flags |= OP_BY_LANE;
    return FEEDFS_OK;
}

bool number_store(void *item, feedfs_dtype dtype, const struct spec_number *number)
{
    if (number->is_integer)
        return kernels_best()->cast(item, dtype, &number->integer, FEEDFS_INT64, 1);
    bool fits = dtype_is_float(dtype) || number->real == floor(number->real);
    return fits && kernels_best()->cast(item, dtype, &number->real, FEEDFS_FLOAT64, 1);
}

const char *numbers_check_finite(const void *spec_numbers)
{
    const struct spec_numbers *numbers = spec_numbers;
    for (size_t i = 0; i < numbers->count; i++)
        if (fabs(numbers->items[i].real) > FLT_MAX)
            return "its numbers must be finite in float32";
    return NULL;
}

bool numbers_hold_zero(const struct spec_numbers *numbers)
{
    for (size_t i = 0; i < numbers->count; i++)
        if ((float)numbers->items[i].real == 0)
            return true;
    return false;
}
