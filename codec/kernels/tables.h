/* What the tables are made of. Each plain function is also the fallback of its faster twins. */
#ifndef FEEDFS_CODEC_TABLES_H
#define FEEDFS_CODEC_TABLES_H

#include "codec/kernels/kernels.h"

/* For a loop that is written once and compiled for each constant dtype. Inlining is not forced in unoptimized
 * or sanitized builds, where so many copies would take minutes to compile. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SPECIALIZED static ALWAYS_INLINE
#else
#define SPECIALIZED static inline
#endif

/* Runs a statement that is compiled once for each dtype, in which `name` is a constant equal to `dtype`. */
/* clang-format off */
#define WITH_DTYPE(name, dtype, ...) switch (dtype) { \
    DTYPE_CASE(name, FEEDFS_BOOL, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_UINT8, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_INT8, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_UINT16, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_INT16, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_UINT32, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_INT32, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_UINT64, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_INT64, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_FLOAT16, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_BFLOAT16, __VA_ARGS__) DTYPE_CASE(name, FEEDFS_FLOAT32, __VA_ARGS__) \
    DTYPE_CASE(name, FEEDFS_FLOAT64, __VA_ARGS__) }
#define DTYPE_CASE(name, value, ...) case value: { const feedfs_dtype name = value; __VA_ARGS__; break; }
/* clang-format on */

#define VARINT_MAX_BYTES 10

/* What cast, rescale and log1p assert. Short arrays pass unchecked: they come once for each feature of each
 * record, and the check would add half to their work. */
static inline bool arrays_are_valid(const void *dst, feedfs_dtype to, const void *src, feedfs_dtype from,
                                    size_t count)
{
    if (count < 64)
        return true;
    bool in_place = dst == src && to == from;
    return to < DTYPE_COUNT && from < DTYPE_COUNT &&
           (in_place || !ranges_overlap(dst, count * dtype_size(to), src, count * dtype_size(from)));
}

uint32_t plain_crc32c(const void *bytes, size_t size);
size_t plain_count_varints(const uint8_t *bytes, size_t size);
bool plain_decode_varints(int64_t *dst, size_t count, const uint8_t *bytes, size_t size);
size_t plain_cast(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count);
void plain_rescale(void *dst, const void *src, feedfs_dtype from, size_t count, const struct rescale *how);
void plain_log1p(void *dst, const void *src, size_t count);
void plain_copy_away(void *dst, const void *src, size_t size);

#endif
