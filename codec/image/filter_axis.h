/* The arithmetic that weighs a resize's inputs along one axis. It compiles as C and as CUDA C++, so the CPU
 * and the GPU share it. Build it without contraction into FMA. */
#ifndef FEEDFS_CODEC_IMAGE_FILTER_AXIS_H
#define FEEDFS_CODEC_IMAGE_FILTER_AXIS_H

#include <math.h>
#include <stdbool.h>

#include "codec/kernels/element.h"

enum resize_method { RESIZE_BILINEAR, RESIZE_BICUBIC, RESIZE_NEAREST };

#define TENSORFLOW_CUBIC_PHASES 1024 /* it looks its weights up in a table */

/* In fixed point, a "level" is an int16 that holds a uint8 value with LEVEL_BITS of fraction and room to
 * overshoot. */
#define LEVEL_BITS 6
#define LEVEL_MAX (UINT8_MAX << LEVEL_BITS)
#define WEIGHT_BITS 14
#define WEIGHT_ONE (1 << WEIGHT_BITS)
#define FIXED_MAX_TAPS 128

struct filter_axis {
    double scale, support, narrowing;
    uint32_t from, to;
    uint32_t taps; /* the most inputs of any output */
    bool is_cubic, antialias;
};

/* An output's inputs, of which there is at least 1. */
struct filter_span {
    uint32_t first, count;
    double center;
};

/* `scale` is the distance between two outputs, in inputs. */
ELEMENT_FUNCTION struct filter_axis filter_axis_scaled(uint32_t from, uint32_t to, double scale,
                                                       enum resize_method method, bool antialias)
{
    double spread = antialias && scale > 1 ? scale : 1;
    double support = (method == RESIZE_BICUBIC ? 2 : 1) * spread;
    uint32_t taps = method == RESIZE_NEAREST ? 1 : (uint32_t)fmin(ceil(2 * support), (double)from);
    struct filter_axis axis = {scale,    support, 1 / spread, from, to, taps, method == RESIZE_BICUBIC,
                               antialias};
    return axis;
}

ELEMENT_FUNCTION struct filter_axis filter_axis_of(uint32_t from, uint32_t to, enum resize_method method,
                                                   bool antialias)
{
    return filter_axis_scaled(from, to, (double)from / (double)to, method, antialias);
}

/* Inputs outside the picture are left out. */
ELEMENT_FUNCTION struct filter_span filter_span_at(const struct filter_axis *axis, double center)
{
    if (axis->is_cubic && !axis->antialias)
        center = rint(center * TENSORFLOW_CUBIC_PHASES) / TENSORFLOW_CUBIC_PHASES;
    int32_t first = clip_to((int32_t)(center - axis->support + 0.5), INT32_MAX);
    int32_t end = clip_to((int32_t)(center + axis->support + 0.5), (int32_t)axis->from);
    struct filter_span span = {(uint32_t)first, (uint32_t)clip_to(end - first, (int32_t)axis->taps), center};
    return span;
}

ELEMENT_FUNCTION struct filter_span filter_span_of(const struct filter_axis *axis, uint32_t output)
{
    return filter_span_at(axis, ((double)output + 0.5) * axis->scale);
}

/* Before a span's weights are scaled to add up to 1. The cubic is Keys', with a = -0.5. */
ELEMENT_FUNCTION double filter_weight(const struct filter_axis *axis, struct filter_span span, uint32_t tap)
{
    double x = fabs(((double)(span.first + tap) + 0.5 - span.center) * axis->narrowing);
    if (!axis->is_cubic)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/* Rounds a running sum of weights, which may be below 0. The differences of these add up to exactly
 * WEIGHT_ONE, and their errors cancel. */
ELEMENT_FUNCTION int32_t filter_fixed_sum(double sum)
{
    return (int32_t)(sum * WEIGHT_ONE + (WEIGHT_ONE + 0.5)) - WEIGHT_ONE;
}

/* Where a center falls on the border of two inputs, rounding decides. So each reference's arithmetic is
 * followed: TensorFlow multiplies floats, and Pillow adds doubles up. `center` is half the scale, with the
 * scale added once for each earlier output. */
ELEMENT_FUNCTION uint32_t filter_nearest_input(const struct filter_axis *axis, uint32_t output, double center)
{
    float scale = (float)axis->from / (float)axis->to;
    int32_t input = axis->antialias ? (int32_t)center : (int32_t)(((float)output + 0.5f) * scale);
    return (uint32_t)clip_to(input, (int32_t)axis->from - 1);
}

#endif
