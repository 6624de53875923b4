/* The kernel of `blend` gives the same bytes at every level. */
#include <setjmp.h>
#include <stdarg.h>

#include "codec/base/random.h"
#include "codec/kernels/blend.h"
#include "codec/kernels/element.h"

#include <cmocka.h>

#define MOST 70

static void every_level_gives_the_plain_bytes(void **state)
{
    (void)state;
    static const uint32_t odd[] = {FLOAT_INFINITY, FLOAT_SIGN | FLOAT_INFINITY, 0xffc01234, 0x7f800001, 1, 0};
    struct rng rng = {1};
    for (size_t count = 0; count <= MOST; count++) {
        uint8_t given[2][4 * MOST + 8], plain[2][sizeof *given], fast[2][sizeof *given];
        memset(given, 0x5a, sizeof given);
        for (size_t i = 0; i < 2 * count; i++) {
            uint32_t bits =
                rng_below(&rng, 4) ? (uint32_t)rng_next(&rng) : odd[rng_below(&rng, COUNT_OF(odd))];
            store_u32(given[i % 2] + 1 + 4 * (i / 2), bits);
        }
        double weight = count % 9 ? rng_unit(&rng) : 0;
        memcpy(plain, given, sizeof given);
        blend_floats(SIMD_NONE, plain[0] + 1, plain[1] + 1, count, weight);
        assert_memory_equal(plain[0] + 1 + 4 * count, given[0] + 1 + 4 * count, 4);
        for (enum simd_level level = SIMD_NONE + 1; level < SIMD_LEVELS; level++) {
            if (!kernels_at(level))
                continue;
            memcpy(fast, given, sizeof given);
            blend_floats(level, fast[0] + 1, fast[1] + 1, count, weight);
            assert_memory_equal(fast, plain, sizeof plain);
        }
    }
}

static void each_array_keeps_the_weight_of_its_own_values(void **state)
{
    (void)state;
    float a[] = {8, float_from_bits(FLOAT_INFINITY)}, b[] = {16, -a[1]};
    blend_floats(SIMD_NONE, a, b, 2, 0.75);
    assert_true(a[0] == 10 && b[0] == 14);
    assert_int_equal(float_bits(a[1]), FLOAT_QUIET_NAN);
    double c = 8, d = 16;
    blend_doubles(&c, &d, 1, 0.75);
    assert_true(c == 10 && d == 14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_level_gives_the_plain_bytes),
        cmocka_unit_test(each_array_keeps_the_weight_of_its_own_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
