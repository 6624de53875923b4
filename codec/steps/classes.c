/* Numbers to classes and classes to indicators: bucketize, one_hot and multi_hot. */
#include <math.h>

#include "codec/steps/cast.h"
#include "codec/steps/program.h"

/* As in TensorFlow, float32 values meet bounds rounded to float32, and NaN is below none. */
static bool is_below(union wide x, feedfs_dtype dtype, const struct spec_number *bound)
{
    if (dtype_is_float(dtype))
        return x.real < (dtype == FEEDFS_FLOAT64 ? bound->real : (float)bound->real);
    __int128 whole = dtype == FEEDFS_UINT64 ? (__int128)x.natural : x.integer;
    if (bound->is_integer)
        return whole < bound->integer;
    return fabs(bound->real) < 0x1p65 ? whole < (__int128)ceil(bound->real) : bound->real > 0;
}

static feedfs_status run_bucketize(const struct op *op, struct value *value, struct run *run)
{
    const struct spec_numbers *bounds = &op->step->numbers;
    feedfs_dtype dtype = op->in.dtype;
    union wide *items;
    TRY(cast_to_scratch(&items, dtype_widest(dtype), value, dtype, run));
    for (size_t i = 0; i < value->count; i++) {
        size_t low = 0, high = bounds->count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (is_below(items[i], dtype, &bounds->items[middle]))
                high = middle;
            else
                low = middle + 1;
        }
        items[i].natural = low;
    }
    value->items = items;
    return FEEDFS_OK;
}

feedfs_status compile_bucketize(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    (void)err;
    struct type out = program->type;
    out.dtype = FEEDFS_INT64;
    program_add(program, step, run_bucketize, NULL, &out, OP_SAME_SHAPE, STAGE_TRANSFORM);
    return FEEDFS_OK;
}

/* Each of `groups` rows marks `width` classes, or as many as `lengths` says. */
static feedfs_status mark_classes(const struct op *op, struct value *value, size_t groups, size_t width,
                                  const uint32_t *lengths, struct run *run)
{
    static const float one = 1;
    int64_t classes = op->step->classes, *items;
    if (!run->shapes_only) {
        uint8_t *row;
        TRY(cast_to_scratch(&items, FEEDFS_INT64, value, op->in.dtype, run));
        TRY(op_output(run, saturating_product(groups, classes), sizeof one, &row));
        value->items = memset(row, 0, groups * classes * sizeof one);
        for (size_t group = 0; group < groups; group++, row += classes * sizeof one) {
            for (size_t left = lengths ? lengths[group] : width; left > 0; left--, items++) {
                TRY(check_class(*items, classes, run->err));
                memcpy(row + *items * sizeof one, &one, sizeof one);
            }
        }
    }
    value->count = groups * classes;
    return FEEDFS_OK;
}

static feedfs_status run_one_hot(const struct op *op, struct value *value, struct run *run)
{
    return mark_classes(op, value, value->count, 1, NULL, run);
}

static feedfs_status run_multi_hot(const struct op *op, struct value *value, struct run *run)
{
    int64_t width = type_last_dim(&op->in);
    if (width != DIM_RAGGED)
        return mark_classes(op, value, value->count / width, width, NULL, run);
    struct ragged last = value->ragged[type_ragged_axes(&op->out)];
    return mark_classes(op, value, last.count, 0, last.lengths, run);
}

static feedfs_status add_indicators(struct program *program, const struct spec_step *step, op_function *run,
                                    int kept_axes, feedfs_error *err)
{
    if (dtype_is_float(program->type.dtype))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "classes must be integers, and these are %s; try bucketize first",
                         dtype_name(program->type.dtype));
    struct type out = program->type;
    out.dtype = FEEDFS_FLOAT32;
    out.rank = kept_axes;
    out.item_rank = -1;
    TRY(type_append(&out, &(struct spec_shape){1, {step->classes}}, err));
    program_add(program, step, run, NULL, &out, OP_EXPANDS, STAGE_TRANSFORM);
    program->is_picture = false;
    return FEEDFS_OK;
}

feedfs_status compile_one_hot(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    return add_indicators(program, step, run_one_hot, program->type.rank, err);
}

feedfs_status compile_multi_hot(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    return add_indicators(program, step, run_multi_hot, program->type.rank ? program->type.rank - 1 : 0, err);
}
