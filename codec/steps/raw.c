/* decode_raw, and strings left as bytes, which is the same thing. */
#include <inttypes.h>

#include "codec/steps/program.h"

struct raw_args {
    uint64_t unit; /* bytes of a whole string, or of one place along its variable axis */
    int ragged;    /* which ragged axis the strings become, or -1 */
};

static feedfs_status wrong_size(const struct op *op, size_t size, struct run *run)
{
    const struct raw_args *args = op->args;
    return error_set(run->err, FEEDFS_ERR_DATA, "%zu bytes, where this shape of %s needs %s%" PRIu64, size,
                     dtype_name(op->out.dtype), args->ragged < 0 ? "" : "a multiple of ", args->unit);
}

static feedfs_status run_raw(const struct op *op, struct value *value, struct run *run)
{
    const struct raw_args *args = op->args;
    const struct slice *strings = value->items;
    size_t count = value->count, total = 0;
    uint32_t *lengths = NULL;
    if (args->ragged >= 0) {
        TRY(op_allocate(run, count, sizeof *lengths, &lengths));
        value->ragged[args->ragged] = (struct ragged){lengths, count};
    }
    for (size_t i = 0; i < count; i++) {
        size_t size = strings[i].size;
        if (lengths)
            lengths[i] = args->unit == 1 ? size : size / args->unit;
        if (size != (lengths ? lengths[i] : 1) * args->unit)
            return wrong_size(op, size, run);
        total += size;
    }
    value->count = total / dtype_size(op->out.dtype);
    if (count == 1) {
        value->items = strings[0].data;
        return FEEDFS_OK;
    }
    uint8_t *joined;
    TRY(op_output(run, total, 1, &joined));
    value->items = joined;
    for (size_t i = 0; i < count && !run->shapes_only; joined += strings[i++].size)
        memcpy(joined, strings[i].data, strings[i].size);
    return FEEDFS_OK;
}

static feedfs_status add_raw(struct program *program, const struct spec_step *step, feedfs_dtype dtype,
                             const struct spec_shape *shape, feedfs_error *err)
{
    struct raw_args *args = arena_alloc(program->memory, sizeof *args);
    if (!args)
        return error_nomem(err);
    struct type out = program->type;
    out.form = FORM_NUMBERS;
    out.dtype = dtype;
    out.item_rank = shape->rank;
    TRY(type_append(&out, shape, err));
    args->unit = saturating_product(type_items_from(&out, program->type.rank), dtype_size(dtype));
    args->ragged = shape->rank > 0 && shape->dims[0] == DIM_RAGGED ? type_ragged_axes(&program->type) : -1;
    if (args->unit >= MAX_VALUE_BYTES)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the shape is past the limit of %" PRIu64 " GiB for one record",
                         MAX_VALUE_BYTES >> 30);
    program_add(program, step, run_raw, args, &out, 0, STAGE_PARSE);
    return FEEDFS_OK;
}

static const struct spec_shape any_length = {.rank = 1, .dims = {DIM_RAGGED}};

feedfs_status compile_decode_raw(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    feedfs_dtype dtype = step->has_dtype ? step->dtype : FEEDFS_UINT8;
    TRY(add_raw(program, step, dtype, step->has_shape ? &step->shape : &any_length, err));
    if (dtype == FEEDFS_BOOL) /* readers assume that a bool is 0 or 1 */
        compile_cast(program, step, FEEDFS_BOOL);
    return FEEDFS_OK;
}

feedfs_status compile_string_bytes(struct program *program, feedfs_error *err)
{
    return add_raw(program, NULL, FEEDFS_UINT8, &any_length, err);
}
