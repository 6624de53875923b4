/* The kernel of `blend` at every level, and the weights that it draws. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include "codec/kernels/blend.h"
#include "codec/kernels/element.h"
#include "codec/plan/blend.h"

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

/* The share of Beta(alpha, alpha) that lies below x, which is at most a half. */
static double beta_below(double alpha, double x)
{
    const int slices = 2000;
    double sum = 0;
    for (int i = 0; i < slices; i++)
        sum += pow(1 - x * pow((i + 0.5) / slices, 1 / alpha), alpha - 1);
    return sum / slices * pow(x, alpha) / alpha * exp(lgamma(2 * alpha) - 2 * lgamma(alpha));
}

static void weights_follow_the_beta_distribution(void **state)
{
    (void)state;
    static const double alphas[] = {0.01, 0.2, 0.8, 1, 5}, edges[] = {1e-9, 0.01, 0.1, 0.3, 0.5};
    const int draws = 60000;
    for (const double *alpha = alphas; alpha < alphas + COUNT_OF(alphas); alpha++) {
        struct plan_blend blend = {.spec =
                                       &(struct spec_blend){.mixup = *alpha, .chance = 1, .cutmix_share = 1}};
        double low[COUNT_OF(edges)] = {0}, high[COUNT_OF(edges)] = {0};
        for (int batch = 0; batch < draws; batch++) {
            struct blend_draw draw = blend_draw(&blend, random_derive(7, batch));
            assert_int_equal(draw.kind, draw.weight < 1 ? BLEND_MIXUP : BLEND_NONE);
            for (size_t i = 0; i < COUNT_OF(edges); i++) {
                low[i] += draw.weight < edges[i];
                high[i] += draw.weight > 1 - edges[i];
            }
        }
        for (size_t i = 0; i < COUNT_OF(edges); i++) {
            assert_true(fabs(low[i] / draws - beta_below(*alpha, edges[i])) < 0.007);
            assert_true(fabs(high[i] / draws - beta_below(*alpha, edges[i])) < 0.007);
        }
    }
}

static void the_smallest_alpha_gives_an_end(void **state)
{
    (void)state;
    struct plan_blend blend = {.spec = &(struct spec_blend){.mixup = 5e-324, .chance = 1}};
    for (uint64_t key = 0; key < 100; key++) {
        double weight = blend_draw(&blend, key).weight;
        assert_true(weight == 0 || weight == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_level_gives_the_plain_bytes),
        cmocka_unit_test(each_array_keeps_the_weight_of_its_own_values),
        cmocka_unit_test(weights_follow_the_beta_distribution),
        cmocka_unit_test(the_smallest_alpha_gives_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
