#include "codec/base/random.h"

/* A small range has narrow digits, which mix slowly. It gets more rounds, which cost little for so few. */
#define FEW_RECORDS 4096
#define ROUNDS_FOR_MANY 8

/* At least 1. The float only gives a start, so its rounding does not matter. */
static uint64_t square_root_up(uint64_t value)
{
    uint64_t root = max_u64((uint64_t)__builtin_sqrt((double)value), 2) - 1;
    while (saturating_product(root, root) < value)
        root++;
    return root;
}

static inline void choose_digits(struct permutation *permutation, uint64_t size)
{
    permutation->size = size;
    permutation->left = square_root_up(size);
    permutation->right = max_u64(1, divide_up(size, permutation->left));
    permutation->rounds = size < FEW_RECORDS ? PERMUTATION_MAX_ROUNDS : ROUNDS_FOR_MANY;
}

void permutation_init(struct permutation *permutation, uint64_t size, uint64_t key)
{
    choose_digits(permutation, size);
    struct rng rng = {key};
    for (int round = 0; round < permutation->rounds; round++)
        permutation->keys[round] = rng_next(&rng);
}

/* Adds a keyed hash of one digit to the other, modulo that one's range. */
static inline uint64_t feistel_round(uint64_t digit, uint64_t range, uint64_t other, uint64_t key)
{
    uint64_t hash = (other ^ key) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 32) * UINT64_C(0x94d049bb133111eb);
    uint64_t sum = digit + ((hash >> 32) * range >> 32);
    return min_u64(sum, sum - range);
}

/* Indexes enciphered side by side: each round of one index must wait for the round before. */
#define LANES 8

static inline void encipher(const struct permutation *permutation, uint64_t *indexes, size_t count)
{
    uint64_t left = permutation->left, right = permutation->right, high[LANES], low[LANES];
    for (size_t i = 0; i < count; i++) {
        high[i] = indexes[i] / right;
        low[i] = indexes[i] % right;
    }
    for (int round = 0; round < permutation->rounds; round += 2) {
        for (size_t i = 0; i < count; i++)
            high[i] = feistel_round(high[i], left, low[i], permutation->keys[round]);
        for (size_t i = 0; i < count; i++)
            low[i] = feistel_round(low[i], right, high[i], permutation->keys[round + 1]);
    }
    for (size_t i = 0; i < count; i++)
        indexes[i] = high[i] * right + low[i];
}

void permutation_apply(const struct permutation *permutation, uint64_t *indexes, size_t count)
{
    for (size_t at = 0; at < count; at += LANES)
        encipher(permutation, indexes + at, min_u64(LANES, count - at));
    /* Cycle walking: a result past the size is enciphered again until it is below the size. */
    for (size_t i = 0; i < count; i++) {
        while (UNLIKELY(indexes[i] >= permutation->size))
            encipher(permutation, &indexes[i], 1);
    }
}

static void encipher_apart(struct lone_index *lone, size_t count)
{
    struct permutation each[LANES];
    struct rng rngs[LANES];
    uint64_t high[LANES], low[LANES];
    int most_rounds = 0;
    for (size_t i = 0; i < count; i++) {
        choose_digits(&each[i], lone[i].size);
        rngs[i].state = lone[i].key;
        high[i] = lone[i].index / each[i].right;
        low[i] = lone[i].index % each[i].right;
        most_rounds = each[i].rounds > most_rounds ? each[i].rounds : most_rounds;
    }
    for (int round = 0; round < most_rounds; round += 2) {
        for (size_t i = 0; i < count; i++) {
            if (round < each[i].rounds)
                high[i] = feistel_round(high[i], each[i].left, low[i], rng_next(&rngs[i]));
        }
        for (size_t i = 0; i < count; i++) {
            if (round < each[i].rounds)
                low[i] = feistel_round(low[i], each[i].right, high[i], rng_next(&rngs[i]));
        }
    }
    for (size_t i = 0; i < count; i++)
        lone[i].index = high[i] * each[i].right + low[i];
}

void permutation_apply_apart(struct lone_index *lone, size_t count)
{
    for (size_t at = 0; at < count; at += LANES)
        encipher_apart(lone + at, min_u64(LANES, count - at));
    for (size_t i = 0; i < count; i++) {
        while (UNLIKELY(lone[i].index >= lone[i].size))
            encipher_apart(&lone[i], 1);
    }
}
