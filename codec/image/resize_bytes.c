/* Resizing uint8 pictures in fixed point. Rows keep LEVEL_BITS of fraction between the two passes, so the
 * result is rounded once, and stays within a level of references that round twice or never. */
#include "codec/image/filter.h"
#include "codec/image/rows.h"

#define CACHE_LINE 64
#define PREFETCH_ROWS 4

/* Weight `tap` goes to dst[tap / 2 * pair_stride + tap % 2]. */
static inline void quantize(int16_t *dst, size_t pair_stride, const struct filter *filter, size_t output)
{
    const double *weights = filter->weights + output * filter->taps;
    double sum = 0;
    int32_t given = 0;
    for (size_t tap = 0; tap < filter->count[output]; tap++) {
        sum += weights[tap];
        int32_t due = filter_fixed_sum(sum);
        dst[tap / 2 * pair_stride + tap % 2] = (int16_t)(due - given);
        given = due;
    }
}

static feedfs_status build_row_filter(struct row_filter *out, const struct resize_job *job,
                                      const struct filter *across, feedfs_error *err)
{
    size_t width = round_up(across->size, ROW_FILTER_GROUP), pairs = divide_up(across->taps, 2);
    uint32_t *starts;
    int16_t *weights;
    TRY(resize_allocate(job, width, sizeof *starts, &starts, err));
    TRY(resize_allocate(job, width * pairs * 2, sizeof *weights, &weights, err));
    for (size_t x = 0; x < across->size; x++) {
        starts[x] = across->first[x] * job->channels;
        quantize(weights + 2 * x, 2 * width, across, x);
    }
    *out = (struct row_filter){width, job->channels, pairs, starts, weights};
    return FEEDFS_OK;
}

struct byte_resize {
    const struct resize_job *job;
    const struct row_kernels *kernels;
    struct picture source; /* what the filters read of the job's */
    const struct filter *down;
    struct row_filter across;
    size_t source_count, count; /* values in a row of the source, and of the result */
    int16_t *source_row, *row;  /* with room for the kernels' overshoot */
    size_t row_room;
    size_t prefetched;                    /* source rows */
    const void *rows[FIXED_MAX_TAPS + 1]; /* of the current blend */
    int16_t weights[FIXED_MAX_TAPS + 1];
};

/* A cropped source has a gap after each row, which the hardware's prefetcher does not follow. This saves
 * 7% of the CPU time on cached photos. */
static void prefetch_rows(struct byte_resize *passes, size_t y)
{
    const struct filter *down = passes->down;
    const struct picture *source = &passes->source;
    size_t ahead = min_u64(y + PREFETCH_ROWS, down->size - 1);
    size_t row = max_u64(passes->prefetched, down->first[ahead]);
    for (; row < down->first[ahead] + down->count[ahead]; row++)
        for (size_t at = 0; at < passes->source_count; at += CACHE_LINE)
            __builtin_prefetch(source->pixels + row * source->stride + at, 0, 2);
    passes->prefetched = row;
}

/* The blend for row `y` of the result, whose rows the caller sets. An odd number of taps gains a weight of 0.
 */
static struct row_blend start_blend(struct byte_resize *passes, size_t y)
{
    prefetch_rows(passes, y);
    size_t taps = passes->down->count[y];
    passes->weights[taps] = 0;
    quantize(passes->weights, 2, passes->down, y);
    return (struct row_blend){passes->rows, passes->weights, divide_up(taps, 2)};
}

static void down_then_across(struct byte_resize *passes)
{
    const struct picture *source = &passes->source;
    const void **rows = passes->rows;
    for (size_t y = 0; y < passes->down->size; y++) {
        struct row_blend blend = start_blend(passes, y);
        size_t taps = passes->down->count[y];
        for (size_t tap = 0; tap <= taps; tap++)
            rows[tap] = source->pixels + (passes->down->first[y] + (tap < taps ? tap : 0)) * source->stride;
        passes->kernels->blend_bytes(passes->source_row, &blend, passes->source_count);
        if (resize_clips_between(passes->job))
            passes->kernels->clip(passes->source_row, passes->source_count);
        passes->kernels->filter(passes->row, passes->source_row, &passes->across);
        passes->kernels->narrow(passes->job->pixels + y * passes->job->stride, passes->row, passes->count);
    }
}

static feedfs_status across_then_down(struct byte_resize *passes, feedfs_error *err)
{
    const struct picture *source = &passes->source;
    const struct filter *down = passes->down;
    int16_t *ring; /* the last rows that were filtered across */
    TRY(resize_allocate(passes->job, down->taps * passes->row_room, sizeof *ring, &ring, err));
    const void **rows = passes->rows;
    const struct row_blend widen = {rows, (const int16_t[]){WEIGHT_ONE, 0}, 1};
    size_t next_row = 0;
    for (size_t y = 0; y < down->size; y++) {
        struct row_blend blend = start_blend(passes, y);
        size_t first = down->first[y], taps = down->count[y];
        for (; next_row < first + taps; next_row++) {
            rows[0] = rows[1] = source->pixels + next_row * source->stride;
            passes->kernels->blend_bytes(passes->source_row, &widen, passes->source_count);
            passes->kernels->filter(ring + next_row % down->taps * passes->row_room, passes->source_row,
                                    &passes->across);
        }
        for (size_t tap = 0; tap <= taps; tap++)
            rows[tap] = ring + (first + tap) % down->taps * passes->row_room;
        passes->kernels->blend_levels(passes->row, &blend, passes->count);
        passes->kernels->narrow(passes->job->pixels + y * passes->job->stride, passes->row, passes->count);
    }
    return FEEDFS_OK;
}

feedfs_status resize_bytes(const struct resize_job *job, const struct filter *across,
                           const struct filter *down, feedfs_error *err)
{
    assert(job->dtype == FEEDFS_UINT8 && max_u64(across->taps, down->taps) <= FIXED_MAX_TAPS);
    struct byte_resize passes = {.job = job,
                                 .kernels = row_kernels_at(job->kernels->level),
                                 .source = {filter_source_row(job, across, down, 0), job->source.stride,
                                            down->inputs, across->inputs, false},
                                 .down = down,
                                 .source_count = across->inputs * job->channels,
                                 .count = across->size * job->channels};
    TRY(build_row_filter(&passes.across, job, across, err));
    size_t source_room = passes.source_count + 2 * passes.across.pairs * job->channels + ROW_OVERSHOOT;
    passes.row_room = round_up(passes.across.width * job->channels, ROW_OVERSHOOT) + ROW_OVERSHOOT;
    TRY(resize_allocate(job, source_room, sizeof *passes.source_row, &passes.source_row, err));
    TRY(resize_allocate(job, passes.row_room, sizeof *passes.row, &passes.row, err));
    if (resize_goes_across_first(job))
        return across_then_down(&passes, err);
    down_then_across(&passes);
    return FEEDFS_OK;
}
