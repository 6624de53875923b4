/* Noise as a pure function of a key and a place. It is part of the batch format, and docs/augment.md says how
 * to make it again. */
#ifndef FEEDFS_CODEC_IMAGE_NOISE_H
#define FEEDFS_CODEC_IMAGE_NOISE_H

#include "codec/base/arena.h"
#include "codec/kernels/kernels.h"

#define NOISE_LARGEST 4.33f /* no normal value is further from 0 */

/* The table for noise_normal, of 256 KiB. NULL when out of memory. */
const float *noise_quantiles(struct arena *memory);

/* The key's stream of uniform bytes, from byte `first` on. */
void noise_bytes(uint8_t *dst, uint64_t key, uint64_t first, size_t count, enum simd_level level);

/* Standard normal values from value `first` on. Each two bytes of the stream choose a quantile. */
void noise_normal(float *dst, const float *quantiles, uint64_t key, uint64_t first, size_t count,
                  enum simd_level level);

#endif
