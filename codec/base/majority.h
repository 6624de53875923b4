/* Finds the commonest of a few values, for steps that learn a shape from the first records. */
#ifndef FEEDFS_CODEC_BASE_MAJORITY_H
#define FEEDFS_CODEC_BASE_MAJORITY_H

#include "codec/base/base.h"

#define MAJORITY_VOTES 256 /* later ones are ignored */

/* Starts as {0}. */
struct majority {
    uint64_t votes[MAJORITY_VOTES];
    size_t count;
};

static inline void majority_vote(struct majority *majority, uint64_t value)
{
    if (majority->count < MAJORITY_VOTES)
        majority->votes[majority->count++] = value;
}

/* The earliest of the commonest, or `fallback` if nobody voted. */
static inline uint64_t majority_winner(const struct majority *majority, uint64_t fallback)
{
    uint64_t winner = fallback;
    size_t most = 0;
    for (size_t i = 0; i < majority->count; i++) {
        size_t same = 0;
        for (size_t j = i; j < majority->count; j++)
            same += majority->votes[j] == majority->votes[i];
        if (same > most) {
            most = same;
            winner = majority->votes[i];
        }
    }
    return winner;
}

#endif
