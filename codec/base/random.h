/* Random draws and permutations as pure functions of a key. They are part of the batch format: any change
 * here changes what a seed gives. */
#ifndef FEEDFS_CODEC_BASE_RANDOM_H
#define FEEDFS_CODEC_BASE_RANDOM_H

#include "codec/base/base.h"

#define RANDOM_GAMMA UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's output function. */
static inline uint64_t random_mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* The key for one part of what `key` stands for, such as an epoch of a seed. */
static inline uint64_t random_derive(uint64_t key, uint64_t part)
{
    return random_mix(random_mix(key + RANDOM_GAMMA) ^ part);
}

/* A stream of draws; its state starts as a key. */
struct rng {
    uint64_t state;
};

static inline uint64_t rng_next(struct rng *rng)
{
    return random_mix(rng->state += RANDOM_GAMMA);
}

/* In [0, bound). */
static inline uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return (uint64_t)((unsigned __int128)rng_next(rng) * bound >> 64);
}

/* In [0, 1). */
static inline double rng_unit(struct rng *rng)
{
    return (double)(rng_next(rng) >> 11) * 0x1p-53;
}

static inline double rng_between(struct rng *rng, const double bounds[2])
{
    return bounds[0] + (bounds[1] - bounds[0]) * rng_unit(rng);
}

#define PERMUTATION_MAX_ROUNDS 24

/* A keyed permutation of [0, size), computed for each index on its own: a Feistel network on the index
 * written as two digits. */
struct permutation {
    uint64_t size;
    uint32_t left, right; /* the two digits' ranges: left * right >= size */
    int rounds;
    uint64_t keys[PERMUTATION_MAX_ROUNDS];
};

void permutation_init(struct permutation *permutation, uint64_t size, uint64_t key);

/* Replaces each index, which must be below the size, by its image. */
void permutation_apply(const struct permutation *permutation, uint64_t *indexes, size_t count);

struct lone_index {
    uint64_t size, key, index;
};

/* The same for indexes that each have a permutation of their own. Faster than one at a time. */
void permutation_apply_apart(struct lone_index *lone, size_t count);

#endif
