#include "codec/steps/cast.h"

#include <inttypes.h>

#include "codec/steps/program.h"

static feedfs_status does_not_fit(const void *element, feedfs_dtype from, feedfs_dtype to, struct run *run)
{
    struct text shown = {0};
    if (dtype_is_float(from)) {
        double real;
        run->kernels->cast(&real, FEEDFS_FLOAT64, element, from, 1);
        text_real(&shown, real, from != FEEDFS_FLOAT64);
    } else if (from == FEEDFS_UINT64) {
        text_printf(&shown, "%" PRIu64, load_u64(element));
    } else {
        int64_t integer;
        run->kernels->cast(&integer, FEEDFS_INT64, element, from, 1);
        text_printf(&shown, "%" PRId64, integer);
    }
    error_format(run->err, FEEDFS_ERR_DATA, 0, "the value %s does not fit %s", text_string(&shown),
                 dtype_name(to));
    text_free(&shown);
    return FEEDFS_ERR_DATA;
}

feedfs_status cast_checked(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count,
                           struct run *run)
{
    size_t done = run->kernels->cast(dst, to, src, from, count);
    if (UNLIKELY(done < count))
        return does_not_fit((const uint8_t *)src + done * dtype_size(from), from, to, run);
    return FEEDFS_OK;
}

feedfs_status cast_to_scratch(void *pointer_out, feedfs_dtype to, const struct value *value,
                              feedfs_dtype from, struct run *run)
{
    void *copy;
    TRY(op_allocate(run, value->count, dtype_size(to), &copy));
    memcpy(pointer_out, &copy, sizeof copy);
    return cast_checked(copy, to, value->items, from, value->count, run);
}

static feedfs_status run_cast(const struct op *op, struct value *value, struct run *run)
{
    const void *items = value->items;
    void *out;
    TRY(op_output(run, value->count, dtype_size(op->out.dtype), &out));
    value->items = out;
    return cast_checked(out, op->out.dtype, items, op->in.dtype, value->count, run);
}

void program_add_cast(struct program *program, const struct step *step, feedfs_dtype dtype)
{
    static const struct step_type cast = {
        .effect = EFFECT_ORDERED, .flags = OP_SAME_SHAPE, .apply = run_cast};
    program_add_op(program, &cast, step)->out.dtype = dtype;
}
