/* The inner loops, in plain C and per instruction set. Every table gives the same bytes for the same input,
 * NaNs included. No pointer needs alignment, and nothing is written past `count` elements. Input and output
 * may overlap only where a kernel says so. */
#ifndef FEEDFS_CODEC_KERNELS_H
#define FEEDFS_CODEC_KERNELS_H

#include <assert.h>

#include "codec/base/dtype.h"

/* For the kernels' assertions. An empty range overlaps nothing. */
static inline bool ranges_overlap(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return max_u64((uintptr_t)a, (uintptr_t)b) < min_u64((uintptr_t)a + a_size, (uintptr_t)b + b_size);
}

enum simd_level { SIMD_NONE, SIMD_AVX2, SIMD_NEON, SIMD_LEVELS };

/* In float32: x * factor, or (x - mean) / std. Element i uses entry i % period. */
struct rescale {
    bool normalize;
    size_t period;
    const float *operand; /* the factors or the means */
    const float *divisor; /* the stds; NULL for factors */
};

/* Both arrays of a rescale hold period + RESCALE_REPEAT entries: the period over and over, for vector loads.
 */
#define RESCALE_REPEAT 32

struct kernels {
    enum simd_level level;
    const char *name; /* "none", "avx2" or "neon" */

    /* Of the whole input, with the usual inversions and before TFRecord's masking. */
    uint32_t (*crc32c)(const void *bytes, size_t size);

    /* The bytes without a continuation bit. May read READ_SLACK bytes past the end. */
    size_t (*count_varints)(const uint8_t *bytes, size_t size);

    /* `count` is what count_varints gave. False if the last varint is cut or one has over ten bytes.
     * May read READ_SLACK bytes past the end. */
    bool (*decode_varints)(int64_t *dst, size_t count, const uint8_t *bytes, size_t size);

    /* Returns `count`, or the index of the first value that does not fit an integer `to`. Floats round to
     * nearest even, once, also to integers. To bool is "not zero"; from bool, any byte but 0 is 1.
     * `dst` may be `src` when the dtypes are equal. */
    size_t (*cast)(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count);

    /* Casts to float32, then rescales. `dst` may be `src` when that is float32. */
    void (*rescale)(void *dst, const void *src, feedfs_dtype from, size_t count, const struct rescale *how);

    /* float32 to float32, without libm. `dst` may be `src`. */
    void (*log1p)(void *dst, const void *src, size_t count);

    /* memcpy for a large destination that this thread will not read. */
    void (*copy_away)(void *dst, const void *src, size_t size);
};

/* The best table that this CPU runs, or the plain one under FEEDFS_SIMD=none. Not for inner loops. */
const struct kernels *kernels_best(void);

/* NULL if this CPU or build lacks the level. */
const struct kernels *kernels_at(enum simd_level level);

#endif
