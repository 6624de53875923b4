/* The kernels that take each parcel's source rectangle along its path, with the rounding of
 * codec/image/resize_bytes.c. Nearest is a filter of one tap. */
#ifndef FEEDFS_TOOLS_GPU_RESIZE_THREADS_H
#define FEEDFS_TOOLS_GPU_RESIZE_THREADS_H

#include "tools/gpu/parcel_job.h"

#define PARCEL_CHANNELS 4

struct taps {
    struct parcel_span *span;
    int16_t *weights;
};

/* `place` counts from the start of the path's result. */
ELEMENT_FUNCTION struct taps taps_at(struct parcel_at_hand at, int axis, uint32_t place)
{
    const struct parcel_scratch *scratch = &at.parcel->scratch;
    struct taps taps = {(struct parcel_span *)(void *)(at.scratch + scratch->spans[axis]) + place,
                        (int16_t *)(void *)(at.scratch + scratch->weights[axis]) +
                            place * at.parcel->path.axes[axis].taps};
    return taps;
}

/* Nearest is not symmetric, so a flipped source has its columns mirrored. */
ELEMENT_FUNCTION void pick_input(struct taps taps, const struct filter_axis *axis, uint32_t output,
                                 bool mirrored)
{
    output = mirrored ? axis->to - 1 - output : output;
    double center = axis->scale / 2;
    for (uint32_t i = 0; i < output; i++)
        center += axis->scale;
    uint32_t input = filter_nearest_input(axis, output, center);
    taps.span->first = (uint16_t)(mirrored ? axis->from - 1 - input : input);
    taps.span->count = 1;
    taps.weights[0] = WEIGHT_ONE;
}

ELEMENT_FUNCTION void weigh_inputs(struct taps taps, const struct filter_axis *axis, uint32_t output)
{
    struct filter_span span = filter_span_of(axis, output);
    double total = 0, sum = 0;
    for (uint32_t tap = 0; tap < span.count; tap++)
        total += filter_weight(axis, span, tap);
    double share = 1 / total;
    for (uint32_t tap = 0; tap < span.count; tap++) {
        int32_t given = filter_fixed_sum(sum);
        sum += filter_weight(axis, span, tap) * share;
        taps.weights[tap] = (int16_t)(filter_fixed_sum(sum) - given);
    }
    taps.span->first = (uint16_t)span.first;
    taps.span->count = (uint16_t)span.count;
}

/* The items are the result's rows, and then its columns. */
ELEMENT_FUNCTION void resize_weights_thread(const struct parcel_job *job, struct share rows,
                                            struct share items)
{
    for (uint32_t row = rows.first; row < job->rows; row += rows.step) {
        struct parcel_at_hand at = parcel_of_row(job, row);
        for (uint32_t i = items.first; at.parcel && i < job->height + job->width; i += items.step) {
            const struct picture_path *path = &at.parcel->path;
            int axis = i < job->height ? PATH_DOWN : PATH_ACROSS;
            uint32_t place = axis == PATH_DOWN ? i : i - job->height,
                     output = path->result.start[axis] + place;
            if (path->is_nearest)
                pick_input(taps_at(at, axis, place), &path->axes[axis], output,
                           axis == PATH_ACROSS && path->source_flipped);
            else
                weigh_inputs(taps_at(at, axis, place), &path->axes[axis], output);
        }
    }
}

/* One pass of a resize. `step` is the distance in pixels from one tap to the next. */
struct pass {
    const int16_t *weights;
    uint32_t count, step;
};

ELEMENT_FUNCTION struct pass pass_along(struct parcel_at_hand at, int axis, uint32_t place,
                                        const uint32_t **corner)
{
    struct taps taps = taps_at(at, axis, place);
    struct pass pass = {taps.weights, taps.span->count,
                        axis == PATH_DOWN ? at.parcel->path.source.size[PATH_ACROSS] : 1};
    *corner += taps.span->first * pass.step;
    return pass;
}

/* Either first pass gives levels with the same rounding, and so does either second. */
ELEMENT_FUNCTION void resize_pixel(uint8_t *dst, uint32_t channels, struct parcel_at_hand at, uint32_t y,
                                   uint32_t x)
{
    const struct picture_path *path = &at.parcel->path;
    const uint32_t *corner = (const uint32_t *)(const void *)(at.scratch + at.parcel->scratch.pixels);
    struct pass down = pass_along(at, PATH_DOWN, y, &corner),
                across = pass_along(at, PATH_ACROSS, x, &corner);
    struct pass first = path->goes_across_first ? across : down,
                second = path->goes_across_first ? down : across;
    bool clips = path->clips_between;
    int32_t sums[PARCEL_CHANNELS] = {0};
    for (uint32_t i = 0; i < second.count; i++) {
        int32_t levels[PARCEL_CHANNELS] = {0};
        for (uint32_t j = 0; j < first.count; j++) {
            uint32_t pixel = corner[i * second.step + j * first.step];
            for (int c = 0; c < PARCEL_CHANNELS; c++)
                levels[c] += first.weights[j] * (int32_t)(pixel >> 8 * c & 0xff);
        }
        for (int c = 0; c < PARCEL_CHANNELS; c++) {
            int32_t level = rounded_shift(levels[c], WEIGHT_BITS - LEVEL_BITS);
            sums[c] += second.weights[i] * (clips ? clip_to(level, LEVEL_MAX) : level);
        }
    }
    for (uint32_t c = 0; c < PARCEL_CHANNELS; c++)
        if (c < channels)
            dst[c] =
                (uint8_t)clip_to(rounded_shift(rounded_shift(sums[c], WEIGHT_BITS), LEVEL_BITS), UINT8_MAX);
}

/* An item is a pixel of the result. Rows that the host has made are copied. */
ELEMENT_FUNCTION void resize_pixels_thread(const struct parcel_job *job, struct share rows,
                                           struct share items)
{
    uint32_t pixels = job->height * job->width, channels = job->channels;
    for (uint32_t row = rows.first; row < job->rows; row += rows.step) {
        struct parcel_at_hand at = parcel_of_row(job, row);
        uint8_t *picture = (uint8_t *)(job->pictures + (uint64_t)row * pixels * channels);
        for (uint32_t i = items.first; !at.parcel && i < pixels * channels; i += items.step)
            picture[i] = ((const uint8_t *)job->tensor)[parcel_row_at(job, row)->offset + i];
        for (uint32_t i = items.first; at.parcel && i < pixels; i += items.step) {
            uint32_t x = i % job->width;
            resize_pixel(picture + i * channels, channels, at, i / job->width,
                         at.parcel->path.flipped ? job->width - 1 - x : x);
        }
    }
}

#endif
