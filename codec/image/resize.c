/* Nearest-neighbour resizing, and blending in float64 for what the fixed-point way does not cover. */
#include <float.h>
#include <math.h>

#include "codec/image/filter.h"
#include "codec/image/rows.h"

static feedfs_status resize_nearest(const struct resize_job *job, feedfs_error *err)
{
    size_t height = job->part.height, width = job->part.width;
    size_t pixel_size = job->channels * dtype_size(job->dtype);
    uint32_t *rows, *columns;
    TRY(filter_nearest(&rows, job, PATH_DOWN, err));
    TRY(filter_nearest(&columns, job, PATH_ACROSS, err));
    const struct row_kernels *kernels = row_kernels_at(job->kernels->level);
    struct row_picks picks = {.columns = columns, .width = width, .pixel_size = pixel_size};
    TRY(resize_allocate(job, width * pixel_size / PICK_GROUP + 1, sizeof *picks.starts, &picks.starts, err));
    TRY(resize_allocate(job, width, pixel_size, &picks.offsets, err));
    kernels->plan_picks(&picks);
    for (size_t y = 0; y < height; y++) {
        uint8_t *dst = job->pixels + y * job->stride;
        const uint8_t *row = job->source.pixels + rows[y] * job->source.stride;
        if (y > 0 && rows[y] == rows[y - 1])
            memcpy(dst, dst - job->stride, width * pixel_size);
        else
            kernels->pick(dst, row, &picks);
    }
    return FEEDFS_OK;
}

void resize_saturate(double *values, size_t count, feedfs_dtype dtype, bool round)
{
    if (dtype_is_float(dtype))
        return;
    /* The largest 64-bit integers would round up, out of their range, so they are cut to a double's 53 bits.
     */
    uint64_t largest = dtype_largest(dtype);
    double low = (double)dtype_smallest(dtype), high = (double)(largest & ~(largest >> DBL_MANT_DIG));
    for (size_t i = 0; i < count; i++) {
        double value = values[i] < low ? low : values[i] > high ? high : values[i];
        values[i] = round ? rint(value) : value;
    }
}

/* Weights of 0 are passed over, so that a NaN or an infinity spreads no further than it must. */
static void filter_across(double *dst, const double *src, const struct filter *across, size_t channels)
{
    for (size_t x = 0; x < across->size; x++) {
        const double *weights = across->weights + x * across->taps,
                     *inputs = src + across->first[x] * channels;
        for (size_t c = 0; c < channels; c++) {
            double sum = 0;
            for (size_t tap = 0; tap < across->count[x]; tap++)
                if (weights[tap] != 0)
                    sum += weights[tap] * inputs[tap * channels + c];
            *dst++ = sum;
        }
    }
}

struct float_resize {
    const struct resize_job *job;
    const struct filter *across, *down;
    size_t source_count, count; /* values in a row of the source, and of the result */
    double *source_row, *row;
};

static const double *load_row(const struct float_resize *passes, size_t y)
{
    const struct resize_job *job = passes->job;
    job->kernels->cast(passes->source_row, FEEDFS_FLOAT64,
                       filter_source_row(job, passes->across, passes->down, y), job->dtype,
                       passes->source_count);
    return passes->source_row;
}

static void store_row(const struct float_resize *passes, size_t y)
{
    const struct resize_job *job = passes->job;
    resize_saturate(passes->row, passes->count, job->dtype, true);
    job->kernels->cast(job->pixels + y * job->stride, job->dtype, passes->row, FEEDFS_FLOAT64, passes->count);
}

static void add_row(double *restrict sums, const double *restrict row, double weight, size_t count)
{
    for (size_t i = 0; i < count && weight != 0; i++)
        sums[i] += weight * row[i];
}

static feedfs_status down_then_across(const struct float_resize *passes, feedfs_error *err)
{
    const struct filter *down = passes->down;
    double *sums;
    TRY(resize_allocate(passes->job, passes->source_count, sizeof *sums, &sums, err));
    for (size_t y = 0; y < down->size; y++) {
        memset(sums, 0, passes->source_count * sizeof *sums);
        for (size_t tap = 0; tap < down->count[y]; tap++)
            add_row(sums, load_row(passes, down->first[y] + tap), down->weights[y * down->taps + tap],
                    passes->source_count);
        if (resize_clips_between(passes->job))
            resize_saturate(sums, passes->source_count, passes->job->dtype, false);
        filter_across(passes->row, sums, passes->across, passes->job->channels);
        store_row(passes, y);
    }
    return FEEDFS_OK;
}

static feedfs_status across_then_down(const struct float_resize *passes, feedfs_error *err)
{
    const struct filter *down = passes->down;
    size_t count = passes->count, next_row = 0;
    double *ring; /* the last rows that were filtered across */
    TRY(resize_allocate(passes->job, saturating_product(down->taps, count), sizeof *ring, &ring, err));
    for (size_t y = 0; y < down->size; y++) {
        size_t first = down->first[y];
        for (; next_row < first + down->count[y]; next_row++) {
            double *row = ring + next_row % down->taps * count;
            filter_across(row, load_row(passes, next_row), passes->across, passes->job->channels);
            resize_saturate(row, count, passes->job->dtype, false);
        }
        memset(passes->row, 0, count * sizeof *passes->row);
        for (size_t tap = 0; tap < down->count[y]; tap++)
            add_row(passes->row, ring + (first + tap) % down->taps * count,
                    down->weights[y * down->taps + tap], count);
        store_row(passes, y);
    }
    return FEEDFS_OK;
}

feedfs_status resize_picture(const struct resize_job *job, feedfs_error *err)
{
    assert(job->source.height > 0 && job->source.width > 0 && job->part.height > 0 && job->part.width > 0);
    assert(job->source.stride >= job->source.width * job->channels * dtype_size(job->dtype));
    if (job->method == RESIZE_NEAREST)
        return resize_nearest(job, err);
    struct filter across, down;
    TRY(filter_build(&across, job, PATH_ACROSS, err));
    TRY(filter_build(&down, job, PATH_DOWN, err));
    if (job->dtype == FEEDFS_UINT8 && job->channels <= 4 && max_u64(across.taps, down.taps) <= FIXED_MAX_TAPS)
        return resize_bytes(job, &across, &down, err);
    struct float_resize passes = {
        job, &across, &down, across.inputs * job->channels, across.size * job->channels, NULL, NULL};
    TRY(resize_allocate(job, passes.source_count, sizeof *passes.source_row, &passes.source_row, err));
    TRY(resize_allocate(job, passes.count, sizeof *passes.row, &passes.row, err));
    return resize_goes_across_first(job) ? across_then_down(&passes, err) : down_then_across(&passes, err);
}
