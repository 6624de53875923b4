/* The permutation is one, and looks random. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "codec/base/random.h"

#include <cmocka.h>

static uint64_t *shuffled(uint64_t size, uint64_t key)
{
    struct permutation permutation;
    uint64_t *indexes = malloc(size * sizeof *indexes);
    assert_non_null(indexes);
    for (uint64_t i = 0; i < size; i++)
        indexes[i] = i;
    permutation_init(&permutation, size, key);
    permutation_apply(&permutation, indexes, size);
    return indexes;
}

static void every_index_comes_once(void **state)
{
    (void)state;
    for (uint64_t size = 1; size < 300000; size += 1 + size * size / 400 % (size + 1)) {
        uint64_t *indexes = shuffled(size, size);
        uint8_t *seen = calloc(size, 1);
        assert_non_null(seen);
        for (uint64_t i = 0; i < size; i++)
            assert_true(indexes[i] < size && seen[indexes[i]]++ == 0);
        free(seen);
        free(indexes);
    }
}

static void indexes_apart_get_the_same_images(void **state)
{
    (void)state;
    struct lone_index lone[1003];
    uint64_t images[COUNT_OF(lone)];
    struct rng rng = {1};
    for (size_t i = 0; i < COUNT_OF(lone); i++) {
        struct permutation permutation;
        uint64_t size = 1 + rng_below(&rng, UINT64_C(1) << i * 7 % 48);
        lone[i] = (struct lone_index){size, rng_next(&rng), 0};
        images[i] = lone[i].index = rng_below(&rng, size);
        permutation_init(&permutation, size, lone[i].key);
        permutation_apply(&permutation, &images[i], 1);
    }
    permutation_apply_apart(lone, COUNT_OF(lone));
    for (size_t i = 0; i < COUNT_OF(lone); i++)
        assert_int_equal(lone[i].index, images[i]);
}

/* Pearson's statistic for equal cells, over its degrees of freedom: near 1 for random counts. */
static double unevenness(const unsigned *counts, size_t cells)
{
    double total = 0, sum = 0;
    for (size_t i = 0; i < cells; i++)
        total += counts[i];
    for (size_t i = 0; i < cells; i++)
        sum += (counts[i] - total / cells) * (counts[i] - total / cells);
    return sum / (total / cells) / (cells - 1);
}

static void a_few_records_go_anywhere_equally_often(void **state)
{
    (void)state;
    enum { SIZE = 11 };
    unsigned counts[SIZE * SIZE] = {0};
    for (uint64_t key = 0; key < 20000; key++) {
        uint64_t *indexes = shuffled(SIZE, random_derive(1, key));
        for (size_t i = 0; i < SIZE; i++)
            counts[i * SIZE + indexes[i]]++;
        free(indexes);
    }
    assert_true(unevenness(counts, COUNT_OF(counts)) < 1.4);
}

/* With records sorted by class, neither a place nor a neighbour may hint at a row's class. */
static void places_and_neighbours_tell_nothing(void **state)
{
    (void)state;
    enum { CLASSES = 32 };
    static const uint64_t sizes[] = {8192, 60000, 1000000};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        uint64_t size = sizes[s], *indexes = shuffled(size, 5);
        unsigned by_place[CLASSES * CLASSES] = {0}, by_neighbour[CLASSES * CLASSES] = {0};
        unsigned by_remainder[CLASSES * CLASSES] = {0};
        for (uint64_t i = 1; i < size; i++) {
            uint64_t class = indexes[i] * CLASSES / size;
            by_place[i * CLASSES / size * CLASSES + class]++;
            by_neighbour[indexes[i - 1] * CLASSES / size * CLASSES + class]++;
            by_remainder[indexes[i - 1] % CLASSES * CLASSES + indexes[i] % CLASSES]++;
        }
        assert_true(unevenness(by_place, COUNT_OF(by_place)) < 1.2);
        assert_true(unevenness(by_neighbour, COUNT_OF(by_neighbour)) < 1.2);
        assert_true(unevenness(by_remainder, COUNT_OF(by_remainder)) < 1.2);
        free(indexes);
    }
}

static void huge_sizes_stay_in_range(void **state)
{
    (void)state;
    struct permutation permutation;
    uint64_t size = (UINT64_C(1) << 48) + 12345, indexes[] = {0, 1, size - 1};
    permutation_init(&permutation, size, 9);
    permutation_apply(&permutation, indexes, COUNT_OF(indexes));
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        assert_in_range(indexes[i], UINT32_MAX, size - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_comes_once),
        cmocka_unit_test(indexes_apart_get_the_same_images),
        cmocka_unit_test(a_few_records_go_anywhere_equally_often),
        cmocka_unit_test(places_and_neighbours_tell_nothing),
        cmocka_unit_test(huge_sizes_stay_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
