#include <stdlib.h>

#include "codec/kernels/avx2.h"

#define PLAIN_KERNELS                                                                                        \
    .crc32c = plain_crc32c, .count_varints = plain_count_varints, .decode_varints = plain_decode_varints,    \
    .cast = plain_cast, .rescale = plain_rescale, .log1p = plain_log1p, .copy_away = plain_copy_away

static const struct kernels plain = {.level = SIMD_NONE, .name = "none", PLAIN_KERNELS};

#ifdef __aarch64__
/* Only the JPEG decoder has kernels of its own at this level. */
static const struct kernels neon = {.level = SIMD_NEON, .name = "neon", PLAIN_KERNELS};
#endif

#ifdef __x86_64__
#include <cpuid.h>

static const struct kernels avx2 = {
    .level = SIMD_AVX2,
    .name = "avx2",
    .crc32c = avx2_crc32c,
    .count_varints = avx2_count_varints,
    .decode_varints = avx2_decode_varints,
    .cast = avx2_cast,
    .rescale = avx2_rescale,
    .log1p = avx2_log1p,
    .copy_away = avx2_copy_away,
};

static bool has_f16c(void)
{
#if defined(__clang__) || __GNUC__ < 11
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
#else
    return __builtin_cpu_supports("f16c");
#endif
}

static bool runs_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt") && has_f16c();
}
#endif

const struct kernels *kernels_at(enum simd_level level)
{
#ifdef __x86_64__
    if (level == SIMD_AVX2 && runs_avx2())
        return &avx2;
#elif defined(__aarch64__)
    if (level == SIMD_NEON)
        return &neon;
#endif
    return level == SIMD_NONE ? &plain : NULL;
}

const struct kernels *kernels_best(void)
{
    const char *wanted = getenv("FEEDFS_SIMD");
    enum simd_level level = wanted && strcmp(wanted, plain.name) == 0 ? SIMD_NONE : SIMD_LEVELS - 1;
    while (!kernels_at(level))
        level--;
    return kernels_at(level);
}
