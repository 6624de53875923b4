/* Casts inside ops. */
#ifndef FEEDFS_CODEC_STEPS_CAST_H
#define FEEDFS_CODEC_STEPS_CAST_H

#include "codec/steps/op.h"

/* A value of any dtype, as dtype_widest of that. */
union wide {
    int64_t integer;
    uint64_t natural;
    double real;
};

struct wide_values {
    union wide *items;
    size_t count;
    feedfs_dtype dtype; /* one that dtype_widest gives */
};

static inline feedfs_dtype dtype_widest(feedfs_dtype dtype)
{
    if (dtype_is_float(dtype))
        return FEEDFS_FLOAT64;
    return dtype == FEEDFS_UINT64 ? dtype : FEEDFS_INT64;
}

/* A value that does not fit is a bad record, and the message shows it. */
feedfs_status cast_checked(void *dst, feedfs_dtype to, const void *src, feedfs_dtype from, size_t count,
                           struct run *run);

/* The value's items as `to`, aligned, in scratch memory that the caller may change. */
feedfs_status cast_to_scratch(void *pointer_out, feedfs_dtype to, const struct value *value,
                              feedfs_dtype from, struct run *run);

#endif
