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

/* As NumPy and the spec write it: "float32". */
const char *dtype_name(feedfs_dtype dtype);
bool dtype_from_name(const char *name, feedfs_dtype *dtype);

/* As safetensors writes it: "F32". */
const char *dtype_code(feedfs_dtype dtype);
bool dtype_from_code(const char *code, feedfs_dtype *dtype);

#endif
