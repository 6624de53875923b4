#include "codec/image/filter.h"

#include <math.h>

#define TENSORFLOW_CUBIC_PHASES 1024 /* it looks its weights up in a table */

feedfs_status resize_allocate(const struct resize_job *job, uint64_t count, size_t item_size,
                              void *pointer_out, feedfs_error *err)
{
    if (saturating_product(count, item_size) > MAX_VALUE_BYTES && !job->drawn)
        return error_set(err, FEEDFS_ERR_DATA, "a picture of [%u, %u] is too long and thin for this resize",
                         job->source.height, job->source.width);
    void *memory = arena_zeroed(job->temporary, count, item_size);
    memcpy(pointer_out, &memory, sizeof memory);
    return memory ? FEEDFS_OK : error_nomem(err);
}

static inline double triangle(double x)
{
    return x < 1 ? 1 - x : 0;
}

/* Keys' kernel with a = -0.5. */
static inline double cubic(double x)
{
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/* Inputs outside the picture are left out, and the other weights are scaled to add up to 1. */
static inline void weigh(struct filter *filter, size_t output, size_t from, double center, double support,
                         double narrowing, bool is_cubic)
{
    int64_t first = (int64_t)(center - support + 0.5), end = (int64_t)(center + support + 0.5);
    first = first < 0 ? 0 : first;
    end = (int64_t)min_u64(min_u64(end, from), first + filter->taps);
    double *weights = filter->weights + output * filter->taps, sum = 0;
    size_t count = 0;
    for (int64_t input = first; input < end; input++) {
        double distance = fabs(((double)input + 0.5 - center) * narrowing);
        sum += weights[count++] = is_cubic ? cubic(distance) : triangle(distance);
    }
    double share = 1 / sum;
    for (size_t i = 0; i < count; i++)
        weights[i] *= share;
    filter->first[output] = first;
    filter->count[output] = count;
}

feedfs_status filter_build(struct filter *filter, const struct resize_job *job, size_t from, size_t to,
                           feedfs_error *err)
{
    assert(job->method != RESIZE_NEAREST && from > 0 && to > 0);
    bool is_cubic = job->method == RESIZE_BICUBIC;
    double scale = (double)from / (double)to, spread = job->antialias && scale > 1 ? scale : 1;
    double support = (is_cubic ? 2 : 1) * spread, narrowing = 1 / spread;
    *filter = (struct filter){.size = to, .taps = min_u64((uint64_t)ceil(2 * support), from)};
    TRY(resize_allocate(job, to, sizeof *filter->first, &filter->first, err));
    TRY(resize_allocate(job, to, sizeof *filter->count, &filter->count, err));
    TRY(resize_allocate(job, to * filter->taps, sizeof *filter->weights, &filter->weights, err));
    for (size_t output = 0; output < to; output++) {
        double center = ((double)output + 0.5) * scale;
        if (is_cubic && !job->antialias)
            center = rint(center * TENSORFLOW_CUBIC_PHASES) / TENSORFLOW_CUBIC_PHASES;
        weigh(filter, output, from, center, support, narrowing, is_cubic);
    }
    return FEEDFS_OK;
}

/* Where a center falls on the border of two inputs, rounding decides. So each reference's arithmetic is
 * followed: Pillow adds doubles up, and TensorFlow multiplies floats. */
void filter_nearest(uint32_t *inputs, size_t from, size_t to, bool antialias)
{
    double scale = (double)from / (double)to, center = scale / 2;
    float single_scale = (float)from / (float)to;
    for (size_t output = 0; output < to; output++) {
        uint64_t input = antialias ? (uint64_t)center : (uint64_t)(((float)output + 0.5f) * single_scale);
        inputs[output] = min_u64(input, from - 1);
        center += scale;
    }
}
