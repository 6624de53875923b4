#include "codec/image/filter.h"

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

static ALWAYS_INLINE void weigh(struct filter *filter, struct filter_axis axis, bool is_cubic)
{
    axis.is_cubic = is_cubic;
    for (uint32_t output = 0; output < axis.to; output++) {
        struct filter_span span = filter_span_of(&axis, output);
        double *weights = filter->weights + output * filter->taps, sum = 0;
        for (uint32_t tap = 0; tap < span.count; tap++)
            sum += weights[tap] = filter_weight(&axis, span, tap);
        double share = 1 / sum;
        for (uint32_t tap = 0; tap < span.count; tap++)
            weights[tap] *= share;
        filter->first[output] = span.first;
        filter->count[output] = span.count;
    }
}

feedfs_status filter_build(struct filter *filter, const struct resize_job *job, size_t from, size_t to,
                           feedfs_error *err)
{
    assert(job->method != RESIZE_NEAREST && from > 0 && to > 0);
    struct filter_axis axis = filter_axis_of(from, to, job->method, job->antialias);
    *filter = (struct filter){.size = to, .taps = axis.taps};
    TRY(resize_allocate(job, to, sizeof *filter->first, &filter->first, err));
    TRY(resize_allocate(job, to, sizeof *filter->count, &filter->count, err));
    TRY(resize_allocate(job, to * filter->taps, sizeof *filter->weights, &filter->weights, err));
    if (axis.is_cubic)
        weigh(filter, axis, true);
    else
        weigh(filter, axis, false);
    return FEEDFS_OK;
}

void filter_nearest(uint32_t *inputs, size_t from, size_t to, bool antialias)
{
    struct filter_axis axis = filter_axis_of(from, to, RESIZE_NEAREST, antialias);
    double center = axis.scale / 2;
    for (uint32_t output = 0; output < to; output++) {
        inputs[output] = filter_nearest_input(&axis, output, center);
        center += axis.scale;
    }
}
