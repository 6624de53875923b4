/* Element types and their names. */
#ifndef FEEDFS_CODEC_BASE_DTYPE_H
#define FEEDFS_CODEC_BASE_DTYPE_H

#include "codec/base/base.h"
#include "feedfs_types.h"

#define DTYPE_COUNT (FEEDFS_FLOAT64 + 1)

static inline size_t dtype_size(feedfs_dtype dtype)
{
    static const uint8_t sizes[DTYPE_COUNT] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
    return sizes[dtype];
}

static inline bool dtype_is_float(feedfs_dtype dtype)
{
    return dtype >= FEEDFS_FLOAT16;
}

static inline bool dtype_is_signed(feedfs_dtype integer)
{
    return integer == FEEDFS_INT8 || integer == FEEDFS_INT16 || integer == FEEDFS_INT32 ||
           integer == FEEDFS_INT64;
}

/* The range of an integer dtype, or of bool. */
static inline uint64_t dtype_largest(feedfs_dtype integer)
{
    size_t value_bits = dtype_is_signed(integer) ? 8 * dtype_size(integer) - 1 : 8 * dtype_size(integer);
    return integer == FEEDFS_BOOL ? 1 : UINT64_MAX >> (64 - value_bits);
}

static inline int64_t dtype_smallest(feedfs_dtype integer)
{
    return dtype_is_signed(integer) ? -(int64_t)dtype_largest(integer) - 1 : 0;
}

/* As NumPy and the spec write it: "float32". */
const char *dtype_name(feedfs_dtype dtype);
bool dtype_from_name(const char *name, feedfs_dtype *dtype);

/* As safetensors writes it: "F32". */
const char *dtype_code(feedfs_dtype dtype);
bool dtype_from_code(const char *code, feedfs_dtype *dtype);

#endif
