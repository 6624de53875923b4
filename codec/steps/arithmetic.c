/* add, mod and clip: exact on integers, and rounded once on floats. */
#include <math.h>

#include "codec/steps/program.h"

enum operation { ADD, MOD, CLIP };

/* Clamps to 2^65 on each side, so that the infinite bound of an open clip fits too. */
static __int128 integer_operand(const struct spec_number *number)
{
    return number->is_integer ? number->integer : (__int128)fmax(-0x1p65, fmin(number->real, 0x1p65));
}

static feedfs_status on_integers(enum operation operation, const struct spec_numbers *operands,
                                 int64_t *items, size_t count, bool is_unsigned, struct run *run)
{
    __int128 least = is_unsigned ? 0 : INT64_MIN, most = is_unsigned ? UINT64_MAX : (uint64_t)INT64_MAX;
    __int128 low = integer_operand(&operands->items[0]);
    __int128 high = integer_operand(&operands->items[operands->count - 1]);
    for (size_t i = 0, lane = 0; i < count; i++, lane = next_lane(lane, operands->count)) {
        __int128 x = is_unsigned ? (__int128)(uint64_t)items[i] : items[i];
        if (operation == CLIP) {
            if (x < low || x > high)
                x = x < low ? low : high;
        } else if (operation == ADD) {
            x += integer_operand(&operands->items[lane]);
        } else {
            __int128 divisor = integer_operand(&operands->items[lane]);
            x %= divisor;
            if (x != 0 && (x < 0) != (divisor < 0))
                x += divisor;
        }
        if (UNLIKELY(x < least || x > most))
            return error_set(run->err, FEEDFS_ERR_DATA, "the result does not fit %s",
                             is_unsigned ? "uint64" : "int64");
        items[i] = (int64_t)x;
    }
    return FEEDFS_OK;
}

static double real_operand(const struct spec_number *number, feedfs_dtype dtype)
{
    return dtype == FEEDFS_FLOAT64 ? number->real : (float)number->real;
}

/* It has the divisor's sign, as in Python. */
static double remainder_of(double x, double divisor)
{
    double rest = fmod(x, divisor);
    if (rest == 0)
        return copysign(0, divisor);
    return (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/* The sum or remainder of two float32s, done in float64 and rounded, is what float32 itself gives. */
static void on_reals(enum operation operation, const struct spec_numbers *operands, double *items,
                     size_t count, feedfs_dtype dtype)
{
    double low = real_operand(&operands->items[0], dtype);
    double high = real_operand(&operands->items[operands->count - 1], dtype);
    for (size_t i = 0, lane = 0; i < count; i++, lane = next_lane(lane, operands->count)) {
        double x = items[i], operand = real_operand(&operands->items[lane], dtype);
        if (operation == ADD)
            x += operand;
        else if (operation == MOD)
            x = remainder_of(x, operand);
        else if (x < low || x > high)
            x = x < low ? low : high;
        items[i] = isnan(x) ? NAN : x; /* CPUs disagree on a NaN's sign */
    }
}

static feedfs_status apply(enum operation operation, const struct op *op, struct value *value,
                           struct run *run)
{
    feedfs_dtype working = dtype_widest(op->out.dtype);
    void *items, *out;
    TRY(cast_to_scratch(&items, working, value, op->in.dtype, run));
    if (working == FEEDFS_FLOAT64)
        on_reals(operation, op->args, items, value->count, op->out.dtype);
    else
        TRY(on_integers(operation, op->args, items, value->count, working == FEEDFS_UINT64, run));
    value->items = items;
    if (op->out.dtype == working)
        return FEEDFS_OK;
    TRY(op_output(run, value->count, dtype_size(op->out.dtype), &out));
    value->items = out;
    return cast_checked(out, op->out.dtype, items, working, value->count, run);
}

/* Integers stay so if every operand is whole, and either written as an integer or at most `largest`. */
static void settle_dtype(struct op *op, double largest)
{
    const struct spec_numbers *operands = op->args;
    bool whole = !dtype_is_float(op->in.dtype);
    for (const struct spec_number *x = operands->items; x < operands->items + operands->count; x++)
        whole &= x->is_integer || (x->real == floor(x->real) && fabs(x->real) <= largest);
    if (!whole && op->in.dtype != FEEDFS_FLOAT64)
        op->out.dtype = FEEDFS_FLOAT32;
    else if (op->in.dtype == FEEDFS_BOOL)
        op->out.dtype = FEEDFS_INT64;
}

static const char *check_mod(const void *args)
{
    return numbers_check_finite(args) ?: (numbers_hold_zero(args) ? "the divisor must not be 0" : NULL);
}

static feedfs_status compile_mod(struct program *program, struct op *op, feedfs_error *err)
{
    (void)program;
    settle_dtype(op, 0x1p53);
    return op_take_lanes(op, op->args, type_last_dim(&op->in), err);
}

static feedfs_status apply_mod(const struct op *op, struct value *value, struct run *run)
{
    return apply(MOD, op, value, run);
}

static feedfs_status bound_mod(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    const struct spec_numbers *divisors = op->args;
    const struct spec_number *divisor = &divisors->items[lane % divisors->count];
    double range[2];
    run->kernels->cast(range, FEEDFS_FLOAT64, ends->items, ends->dtype, 2);
    if (range[0] >= 0 && (float)range[1] < (float)divisor->real)
        return FEEDFS_OK; /* every value stays as it is */
    ends->items[0].natural = ends->items[2].natural = 0;
    if (dtype_is_float(op->out.dtype)) {
        ends->dtype = FEEDFS_FLOAT64;
        ends->items[1].real = divisor->real;
        ends->items[2].real = isinf(range[0]) || isinf(range[1]) ? NAN : 0;
    } else {
        int64_t whole = (int64_t)integer_operand(divisor);
        ends->dtype = FEEDFS_INT64;
        ends->items[1].integer = whole < 0 ? whole + 1 : whole - 1;
    }
    return FEEDFS_OK;
}

const struct step_type step_mod = {
    .name = "mod",
    STEP_LIST_KEY("mod"),
    .example = "1000",
    .check = check_mod,
    .effect = EFFECT_SCATTERS,
    .flags = OP_SAME_SHAPE,
    .compile = compile_mod,
    .apply = apply_mod,
    .bound = bound_mod,
};

/* A sum may outgrow a narrow integer. */
static feedfs_status compile_add(struct program *program, struct op *op, feedfs_error *err)
{
    TRY(compile_mod(program, op, err));
    if (!dtype_is_float(op->out.dtype))
        op->out.dtype = dtype_widest(op->out.dtype);
    return FEEDFS_OK;
}

static feedfs_status apply_add(const struct op *op, struct value *value, struct run *run)
{
    return apply(ADD, op, value, run);
}

const struct step_type step_add = {
    .name = "add",
    STEP_LIST_KEY("add"),
    .example = "-1",
    .check = numbers_check_finite,
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .compile = compile_add,
    .apply = apply_add,
};

static const char *check_clip(const void *args)
{
    const struct spec_numbers *bounds = args;
    if (bounds->count != 2 || number_is_below(bounds->items[1], bounds->items[0]))
        return "write [LOW, HIGH], the lower one first; -.inf or .inf leaves a side open";
    return NULL;
}

static feedfs_status compile_clip(struct program *program, struct op *op, feedfs_error *err)
{
    (void)program, (void)err;
    settle_dtype(op, INFINITY);
    return FEEDFS_OK;
}

static feedfs_status apply_clip(const struct op *op, struct value *value, struct run *run)
{
    return apply(CLIP, op, value, run);
}

const struct step_type step_clip = {
    .name = "clip",
    STEP_LIST_KEY("clip"),
    .example = "[0, 100]",
    .check = check_clip,
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .compile = compile_clip,
    .apply = apply_clip,
};
