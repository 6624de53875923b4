#include "codec/image/noise.h"

#include <math.h>

#include "codec/base/portable.h"
#include "codec/image/rows.h"

#define QUANTILES 65536
#define VALUES_AT_ONCE 256
#define SQRT_2_PI 2.5066282746310002

static double density(double x)
{
    return portable_exp(-x * x / 2) / SQRT_2_PI;
}

/* The share of values between 0 and x, over the density at x. */
static double share_series(double x)
{
    double sum = 0, term = x;
    for (int n = 3; sum + term != sum; n += 2) {
        sum += term;
        term *= x * x / n;
    }
    return sum;
}

/* Newton's method, starting a step beyond the quantile before. */
static void make_quantiles(float *quantiles)
{
    double x = SQRT_2_PI / 2 / QUANTILES;
    for (int i = 0; i < QUANTILES / 2; i++) {
        double share = (i + 0.5) / QUANTILES, height, step;
        do {
            height = density(x);
            x += step = share / height - share_series(x);
        } while (fabs(step) > 1e-8);
        quantiles[QUANTILES / 2 + i] = (float)x;
        quantiles[QUANTILES / 2 - 1 - i] = (float)-x;
        x += 1 / (height * QUANTILES);
    }
}

const float *noise_quantiles(struct arena *memory)
{
    float *quantiles = arena_alloc(memory, QUANTILES * sizeof *quantiles);
    if (quantiles)
        make_quantiles(quantiles);
    return quantiles;
}

void noise_bytes(uint8_t *dst, uint64_t key, uint64_t first, size_t count, enum simd_level level)
{
    struct rng rng = {key + first / 8 * RANDOM_GAMMA};
    uint64_t word = rng_next(&rng) >> first % 8 * 8;
    size_t done = min_u64(8 - first % 8, count);
    memcpy(dst, &word, done);
    size_t words = (count - done) / 8;
    row_kernels_at(level)->noise(dst + done, rng, words);
    rng.state += words * RANDOM_GAMMA;
    done += 8 * words;
    word = rng_next(&rng);
    memcpy(dst + done, &word, count - done);
}

void noise_normal(float *dst, const float *quantiles, uint64_t key, uint64_t first, size_t count,
                  enum simd_level level)
{
    uint16_t places[VALUES_AT_ONCE];
    for (size_t done = 0; done < count; done += VALUES_AT_ONCE) {
        size_t now = min_u64(VALUES_AT_ONCE, count - done);
        noise_bytes((uint8_t *)places, key, 2 * (first + done), 2 * now, level);
        for (size_t i = 0; i < now; i++) /* a gather is slower */
            dst[done + i] = quantiles[places[i]];
    }
}
