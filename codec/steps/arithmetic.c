/* add, mod and clip: exact on integers, and rounded once on floats. */
#include <inttypes.h>
#include <math.h>

#include "codec/steps/cast.h"
#include "codec/steps/program.h"

/* The widest type of the input's sort, in which the work is done. */
static feedfs_dtype working_dtype(const struct op *op)
{
    if (dtype_is_float(op->out.dtype))
        return FEEDFS_FLOAT64;
    return op->in.dtype == FEEDFS_UINT64 ? FEEDFS_UINT64 : FEEDFS_INT64;
}

/* A clip bound that is infinite leaves that side open. */
static __int128 integer_operand(const struct spec_number *number)
{
    if (number->is_integer)
        return number->integer;
    return fabs(number->real) < 0x1p65 ? (__int128)number->real
                                       : (number->real < 0 ? -1 : 1) * ((__int128)1 << 65);
}

static feedfs_status on_integers(const struct spec_step *step, int64_t *items, size_t count, bool is_unsigned,
                                 struct run *run)
{
    const struct spec_numbers *operands = &step->numbers;
    __int128 least = is_unsigned ? 0 : INT64_MIN, most = is_unsigned ? UINT64_MAX : (uint64_t)INT64_MAX;
    __int128 low = integer_operand(&operands->items[0]);
    __int128 high = integer_operand(&operands->items[operands->count - 1]);
    for (size_t i = 0, at = 0; i < count; i++, at = at + 1 == operands->count ? 0 : at + 1) {
        __int128 x = is_unsigned ? (__int128)(uint64_t)items[i] : items[i];
        if (step->kind == STEP_CLIP) {
            x = x < low ? low : x > high ? high : x;
        } else if (step->kind == STEP_ADD) {
            x += integer_operand(&operands->items[at]);
        } else {
            __int128 divisor = integer_operand(&operands->items[at]);
            x %= divisor;
            x += x != 0 && (x < 0) != (divisor < 0) ? divisor : 0;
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

/* The sum or remainder of two float32s, done in float64 and rounded, is what float32 itself gives. */
static void on_reals(const struct spec_step *step, double *items, size_t count, feedfs_dtype dtype)
{
    const struct spec_numbers *operands = &step->numbers;
    double low = real_operand(&operands->items[0], dtype);
    double high = real_operand(&operands->items[operands->count - 1], dtype);
    for (size_t i = 0, at = 0; i < count; i++, at = at + 1 == operands->count ? 0 : at + 1) {
        double x = items[i], operand = real_operand(&operands->items[at], dtype);
        if (step->kind == STEP_CLIP) {
            x = x < low ? low : x > high ? high : x;
        } else if (step->kind == STEP_ADD) {
            x += operand;
        } else {
            x = fmod(x, operand);
            x = x == 0 ? copysign(0, operand) : (x < 0) != (operand < 0) ? x + operand : x;
        }
        items[i] = isnan(x) ? NAN : x; /* CPUs disagree on a NaN's sign */
    }
}

static feedfs_status run_arithmetic(const struct op *op, struct value *value, struct run *run)
{
    feedfs_dtype working = working_dtype(op);
    void *items, *out;
    TRY(cast_to_scratch(&items, working, value, op->in.dtype, run));
    if (working == FEEDFS_FLOAT64)
        on_reals(op->step, items, value->count, op->out.dtype);
    else
        TRY(on_integers(op->step, items, value->count, working == FEEDFS_UINT64, run));
    value->items = items;
    if (op->out.dtype == working)
        return FEEDFS_OK;
    TRY(op_output(run, value->count, dtype_size(op->out.dtype), &out));
    value->items = out;
    return cast_checked(out, op->out.dtype, items, working, value->count, run);
}

static bool all_whole(const struct spec_step *step)
{
    for (size_t i = 0; i < step->numbers.count; i++) {
        const struct spec_number *number = &step->numbers.items[i];
        bool exact =
            number->real == floor(number->real) && (step->kind == STEP_CLIP || fabs(number->real) <= 0x1p53);
        if (!number->is_integer && !exact)
            return false;
    }
    return true;
}

static feedfs_dtype result_dtype(const struct spec_step *step, feedfs_dtype in)
{
    if (in == FEEDFS_FLOAT64)
        return in;
    if (dtype_is_float(in) || !all_whole(step))
        return FEEDFS_FLOAT32;
    return in != FEEDFS_UINT64 && (step->kind == STEP_ADD || in == FEEDFS_BOOL) ? FEEDFS_INT64 : in;
}

feedfs_status compile_arithmetic(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    if (step->kind != STEP_CLIP)
        TRY(check_last_axis(&step->numbers, type_last_dim(&program->type), err));
    struct type out = program->type;
    out.dtype = result_dtype(step, out.dtype);
    program_add(program, step, run_arithmetic, NULL, &out, OP_SAME_SHAPE | step_lane_flag(step),
                STAGE_TRANSFORM);
    return FEEDFS_OK;
}
