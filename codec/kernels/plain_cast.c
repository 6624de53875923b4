/* Casts between all pairs of dtypes. */
#include <math.h>

#include "codec/kernels/element.h"
#include "codec/kernels/tables.h"

/* Rounding to odd, for a float that is then rounded to 16 bits: an inexact value is truncated and its last
 * bit set, so that the second rounding sees no false tie. */
SPECIALIZED float double_to_odd_float(double value)
{
    float nearest = (float)value;
    if (nearest == value || isnan(value))
        return nearest;
    return float_from_bits((float_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

SPECIALIZED float integer_to_odd_float(uint64_t size)
{
    if (size >> 24 == 0)
        return (float)(int32_t)size;
    int cut = 40 - __builtin_clzll(size);
    return (float)((size >> cut | (size >> cut << cut != size)) << cut);
}

SPECIALIZED uint64_t float_to_narrow(feedfs_dtype to, float value)
{
    if (to == FEEDFS_FLOAT32)
        return float_bits(value);
    return to == FEEDFS_FLOAT16 ? float_to_float16(value) : float_to_bfloat16(value);
}

/* Each from_ function gives the result's bits, or false if it does not fit. */
SPECIALIZED bool from_unsigned(uint64_t *out, feedfs_dtype to, uint64_t value)
{
    if (to == FEEDFS_FLOAT64)
        *out = double_bits((double)value);
    else if (dtype_is_float(to))
        *out = float_to_narrow(to, to == FEEDFS_FLOAT32 ? (float)value : integer_to_odd_float(value));
    else
        *out = to == FEEDFS_BOOL ? value != 0 : value;
    return dtype_is_float(to) || *out <= dtype_largest(to);
}

SPECIALIZED bool from_signed(uint64_t *out, feedfs_dtype to, int64_t value)
{
    if (to == FEEDFS_FLOAT64) {
        *out = double_bits((double)value);
    } else if (to == FEEDFS_FLOAT32) {
        *out = float_bits((float)value);
    } else if (dtype_is_float(to)) {
        float size = integer_to_odd_float(value < 0 ? -(uint64_t)value : (uint64_t)value);
        *out = float_to_narrow(to, value < 0 ? -size : size);
    } else if (to == FEEDFS_BOOL) {
        *out = value != 0;
    } else {
        *out = (uint64_t)value;
        return value >= dtype_smallest(to) && value <= (int64_t)min_u64(dtype_largest(to), INT64_MAX);
    }
    return true;
}

SPECIALIZED bool from_double(uint64_t *out, feedfs_dtype to, double value)
{
    if (to == FEEDFS_FLOAT64) {
        *out = double_bits(value);
    } else if (dtype_is_float(to)) {
        *out = float_to_narrow(to, to == FEEDFS_FLOAT32 ? (float)value : double_to_odd_float(value));
    } else if (to == FEEDFS_BOOL) {
        *out = value != 0;
    } else {
        double whole = rint(value), limit = 2 * (double)((dtype_largest(to) >> 1) + 1);
        if (!(whole >= (double)dtype_smallest(to) && whole < limit))
            return false;
        *out = to == FEEDFS_UINT64 ? (uint64_t)whole : (uint64_t)(int64_t)whole;
    }
    return true;
}

SPECIALIZED bool from_float(uint64_t *out, feedfs_dtype to, float value)
{
    if (!dtype_is_float(to) || to == FEEDFS_FLOAT64)
        return from_double(out, to, value);
    *out = float_to_narrow(to, value);
    return true;
}

SPECIALIZED bool convert(uint64_t *out, feedfs_dtype to, const uint8_t *at, feedfs_dtype from)
{
    uint64_t bits = 0;
    double wide;
    memcpy(&bits, at, dtype_size(from));
    switch (from) {
    case FEEDFS_BOOL:
        return from_signed(out, to, bits != 0);
    case FEEDFS_INT8:
        return from_signed(out, to, (int8_t)bits);
    case FEEDFS_INT16:
        return from_signed(out, to, (int16_t)bits);
    case FEEDFS_INT32:
        return from_signed(out, to, (int32_t)bits);
    case FEEDFS_UINT64:
        return from_unsigned(out, to, bits);
    case FEEDFS_FLOAT16:
        return from_float(out, to, float_from_float16((uint16_t)bits));
    case FEEDFS_BFLOAT16:
        return from_float(out, to, float_from_bfloat16((uint16_t)bits));
    case FEEDFS_FLOAT32:
        return from_float(out, to, float_from_bits((uint32_t)bits));
    case FEEDFS_FLOAT64:
        memcpy(&wide, at, sizeof wide);
        return from_double(out, to, wide);
    default:
        return from_signed(out, to, (int64_t)bits);
    }
}

SPECIALIZED size_t cast_pair(uint8_t *dst, feedfs_dtype to, const uint8_t *src, feedfs_dtype from,
                             size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        if (UNLIKELY(!convert(&bits, to, src + i * dtype_size(from), from)))
            return i;
        memcpy(dst + i * dtype_size(to), &bits, dtype_size(to));
    }
    return count;
}

size_t plain_cast(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count)
{
    assert(arrays_are_valid(dst, to, src, from, count));
    if (to == from && to != FEEDFS_BOOL && count > 0) {
        memmove(dst, src, count * dtype_size(to));
        return count;
    }
    WITH_DTYPE(source, from, WITH_DTYPE(target, to, return cast_pair(dst, target, src, source, count)));
    return 0;
}
