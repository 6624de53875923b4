/* What a set of sizes has in common. */
#ifndef FEEDFS_FS_INFER_SPAN_H
#define FEEDFS_FS_INFER_SPAN_H

#include "codec/base/base.h"

/* Starts as {0}. */
struct size_span {
    uint64_t count;
    uint64_t low, high;
    uint64_t at_low, at_high; /* how many have those values */
    uint64_t divisor;         /* the greatest common one */
};

static inline void span_merge(struct size_span *span, struct size_span other)
{
    if (span->count == 0 || other.count == 0) {
        *span = span->count ? *span : other;
        return;
    }
    uint64_t low = min_u64(span->low, other.low), high = max_u64(span->high, other.high);
    span->at_low = (span->low == low ? span->at_low : 0) + (other.low == low ? other.at_low : 0);
    span->at_high = (span->high == high ? span->at_high : 0) + (other.high == high ? other.at_high : 0);
    span->low = low;
    span->high = high;
    span->count += other.count;
    while (span->divisor != 1 && other.divisor != 0 && other.divisor != span->divisor) {
        uint64_t rest = span->divisor % other.divisor;
        span->divisor = other.divisor;
        other.divisor = rest;
    }
}

static inline void span_add(struct size_span *span, uint64_t value)
{
    span_merge(span, (struct size_span){1, value, value, 1, 1, value});
}

static inline bool span_is_constant(const struct size_span *span)
{
    return span->count > 0 && span->low == span->high;
}

#endif
