/* The count, sum, extremes and common divisor of a set of sizes. */
#ifndef FEEDFS_FS_INFER_SIZE_STATS_H
#define FEEDFS_FS_INFER_SIZE_STATS_H

#include "codec/base/base.h"

/* Starts as {0}. */
struct size_stats {
    uint64_t count;
    uint64_t low, high;
    uint64_t at_low, at_high; /* how many have those values */
    uint64_t divisor;         /* the greatest common one */
    uint64_t sum;
};

static inline void size_stats_merge(struct size_stats *stats, struct size_stats other)
{
    if (stats->count == 0 || other.count == 0) {
        *stats = stats->count ? *stats : other;
        return;
    }
    uint64_t low = min_u64(stats->low, other.low), high = max_u64(stats->high, other.high);
    stats->at_low = (stats->low == low ? stats->at_low : 0) + (other.low == low ? other.at_low : 0);
    stats->at_high = (stats->high == high ? stats->at_high : 0) + (other.high == high ? other.at_high : 0);
    stats->low = low;
    stats->high = high;
    stats->count += other.count;
    stats->sum += other.sum;
    while (stats->divisor != 1 && other.divisor != 0 && other.divisor != stats->divisor) {
        uint64_t rest = stats->divisor % other.divisor;
        stats->divisor = other.divisor;
        other.divisor = rest;
    }
}

static inline void size_stats_add(struct size_stats *stats, uint64_t value)
{
    size_stats_merge(stats, (struct size_stats){1, value, value, 1, 1, value, value});
}

static inline bool sizes_are_equal(const struct size_stats *stats)
{
    return stats->count > 0 && stats->low == stats->high;
}

#endif
