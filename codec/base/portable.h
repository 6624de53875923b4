/* Functions of libm differ between its releases in their last bit, which could change a draw. These give the
 * same bits everywhere. */
#ifndef FEEDFS_CODEC_BASE_PORTABLE_H
#define FEEDFS_CODEC_BASE_PORTABLE_H

#include "codec/base/random.h"

/* Of a finite number above 0. */
double portable_log(double x);

double portable_exp(double x);

/* Of a finite angle, which is first rounded to radians as Python's math.radians does it. */
double portable_sin_degrees(double degrees);
double portable_cos_degrees(double degrees);

/* Standard normal. */
double rng_normal(struct rng *rng);

#endif
