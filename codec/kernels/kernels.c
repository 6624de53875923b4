#include <stdlib.h>

#include "codec/kernels/tables.h"

static const struct kernels plain = {
    .level = SIMD_NONE,
    .name = "none",
    .crc32c = plain_crc32c,
    .count_varints = plain_count_varints,
    .decode_varints = plain_decode_varints,
    .cast = plain_cast,
    .rescale = plain_rescale,
    .log1p = plain_log1p,
};

const struct kernels *kernels_at(enum simd_level level)
{
    return level == SIMD_NONE ? &plain : NULL;
}

const struct kernels *kernels_best(void)
{
    const char *wanted = getenv("FEEDFS_SIMD");
    const struct kernels *fastest = kernels_at(SIMD_AVX2);
    return fastest && !(wanted && strcmp(wanted, plain.name) == 0) ? fastest : &plain;
}
