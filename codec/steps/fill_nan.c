/* fill_nan, as np.nan_to_num: NaN becomes the argument, and an infinity the largest number of its sign. */
#include <math.h>

#include "codec/steps/program.h"

/* Floats of every width are handled as their bits. */
struct fill_bits {
    uint64_t sign, infinity, fill;
};

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct spec_number *fill = op->args;
    feedfs_dtype dtype = dtype_is_float(op->in.dtype) ? op->in.dtype : FEEDFS_FLOAT64;
    struct fill_bits bits = {.sign = UINT64_C(1) << (8 * dtype_size(dtype) - 1)};
    kernels_best()->cast(&bits.infinity, dtype, &(double){INFINITY}, FEEDFS_FLOAT64, 1);
    kernels_best()->cast(&bits.fill, dtype, &fill->real, FEEDFS_FLOAT64, 1);
    if ((bits.fill & ~bits.sign) >= bits.infinity)
        return error_set(err, FEEDFS_ERR_SPEC, "the value must be finite in %s", dtype_name(dtype));
    op->args = arena_copy(program->memory, &bits, sizeof bits);
    return op->args ? FEEDFS_OK : error_nomem(err);
}

static inline void fill_all(uint8_t *dst, const uint8_t *src, size_t count, size_t size,
                            struct fill_bits bits)
{
    for (size_t at = 0; at < count * size; at += size) {
        uint64_t x = 0;
        memcpy(&x, src + at, size);
        uint64_t magnitude = x & ~bits.sign;
        if (magnitude >= bits.infinity)
            x = magnitude == bits.infinity ? x - 1 : bits.fill;
        memcpy(dst + at, &x, size);
    }
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    const struct fill_bits *bits = op->args;
    size_t size = dtype_size(op->in.dtype);
    uint8_t *out;
    if (!dtype_is_float(op->in.dtype))
        return FEEDFS_OK;
    TRY(op_output(run, value->count, size, &out));
    if (size == sizeof(float)) /* a constant size makes the copies plain loads */
        fill_all(out, value->items, value->count, sizeof(float), *bits);
    else
        fill_all(out, value->items, value->count, size, *bits);
    value->items = out;
    return FEEDFS_OK;
}

const struct step_type step_fill_nan = {
    .name = "fill_nan",
    .keys = (const struct field[]){{.name = "fill_nan", .type = &value_number}, {0}},
    STEP_ARGS(struct spec_number, 0),
    .example = "0",
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .compile = compile,
    .apply = apply,
};
