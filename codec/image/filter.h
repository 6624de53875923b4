/* Which inputs make each output along one axis of a resize, and with what weights. */
#ifndef FEEDFS_CODEC_IMAGE_FILTER_H
#define FEEDFS_CODEC_IMAGE_FILTER_H

#include "codec/image/resize.h"

/* For the outputs in a job's `part`. */
struct filter {
    size_t size;          /* outputs */
    size_t taps;          /* the most inputs of any output */
    size_t start, inputs; /* the first place of the source that they read, and how many from there */
    uint32_t *first;      /* each output's first input, counted from `start` */
    uint32_t *count;      /* and how many follow from there, at least 1 */
    double *weights;      /* `taps` for each output, of which the first `count` are set and add up to 1 */
};

/* For bilinear and bicubic, in the job's temporary memory. `axis` is PATH_DOWN or PATH_ACROSS. */
feedfs_status filter_build(struct filter *filter, const struct resize_job *job, int axis, feedfs_error *err);

/* For nearest: each output's one place in the source, in that memory too. */
feedfs_status filter_nearest(uint32_t **inputs, const struct resize_job *job, int axis, feedfs_error *err);

/* Row `y` of what the filters read. */
static inline const uint8_t *filter_source_row(const struct resize_job *job, const struct filter *across,
                                               const struct filter *down, size_t y)
{
    return job->source.pixels + (down->start + y) * job->source.stride +
           across->start * job->channels * dtype_size(job->dtype);
}

/* Zeroed memory from the job's temporary, or a bad record past MAX_VALUE_BYTES. */
feedfs_status resize_allocate(const struct resize_job *job, uint64_t count, size_t item_size,
                              void *pointer_out, feedfs_error *err);

/* Pillow, the reference with antialiasing, clips bicubic's overshoot between its two passes. */
static inline bool resize_clips_between(const struct resize_job *job)
{
    return job->method == RESIZE_BICUBIC && job->antialias && !dtype_is_float(job->dtype);
}

/* The pass across is the slower one, and going down first leaves it only the result's rows. But with clipping
 * between the passes their order changes the result, so it must then be Pillow 13's, which heeds no box. */
static inline bool resize_goes_across_first(const struct resize_job *job)
{
    int64_t lost_rows = job->source.height - job->size.height,
            lost_columns = job->source.width - job->size.width;
    return resize_clips_between(job) && (lost_rows <= 0 || lost_rows <= 2 * lost_columns);
}

/* In fixed point, for uint8 of up to four channels and filters of up to FIXED_MAX_TAPS. */
feedfs_status resize_bytes(const struct resize_job *job, const struct filter *across,
                           const struct filter *down, feedfs_error *err);

#endif
