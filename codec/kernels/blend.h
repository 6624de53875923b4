/* Mixes two arrays of floats with each other. Every level gives the same bytes. */
#ifndef FEEDFS_CODEC_KERNELS_BLEND_H
#define FEEDFS_CODEC_KERNELS_BLEND_H

#include "codec/kernels/kernels.h"

/* Turns `a` into a * weight + b * (1 - weight), and `b` likewise. Both factors are first rounded to float32,
 * as PyTorch rounds them. Any NaN becomes FLOAT_QUIET_NAN. The arrays need no alignment. */
void blend_floats(enum simd_level level, void *a, void *b, size_t count, double weight);

/* The same in float64. */
void blend_doubles(void *a, void *b, size_t count, double weight);

#endif
