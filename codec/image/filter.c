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

/* One axis of a job. Output 0 starts at `origin` of the source. */
struct line {
    struct filter_axis axis;
    double origin;
    uint32_t start, count; /* of the outputs in the part */
};

static struct line line_as_read(const struct resize_job *job, int axis)
{
    bool across = axis == PATH_ACROSS;
    uint32_t from = across ? job->source.width : job->source.height;
    uint32_t to = across ? job->size.width : job->size.height;
    double origin = job->box ? job->box[axis] : 0, length = job->box ? job->box[axis + 2] - origin : from;
    struct line line = {filter_axis_scaled(from, to, length / to, job->method, job->antialias), origin,
                        across ? job->part.left : job->part.top, across ? job->part.width : job->part.height};
    /* A box may be far larger than the source. More support adds no input, and could overflow. */
    line.axis.support = fmin(line.axis.support, 2.0 * from);
    if (across && job->source.flipped)
        line.start = to - line.start - line.count;
    return line;
}

static struct line line_as_stored(const struct resize_job *job, int axis)
{
    struct line line = line_as_read(job, axis);
    if (axis == PATH_ACROSS && job->source.flipped) {
        line.start = job->part.left;
        line.origin = job->box ? job->source.width - job->box[3] : 0;
    }
    return line;
}

static inline double line_center(const struct line *line, uint32_t output)
{
    return line->origin + ((double)output + 0.5) * line->axis.scale;
}

/* The first output whose center is at `place` or past it. */
static int64_t first_output_from(const struct line *line, double place)
{
    return (int64_t)fmin(fmax(ceil((place - line->origin) / line->axis.scale - 0.5), 0), line->axis.to);
}

struct region resize_part_inside(const struct resize_job *job)
{
    struct line down = line_as_read(job, PATH_DOWN), across = line_as_read(job, PATH_ACROSS);
    int64_t top = first_output_from(&down, 0), bottom = first_output_from(&down, job->source.height);
    int64_t left = first_output_from(&across, 0), right = first_output_from(&across, job->source.width);
    return (struct region){top, job->source.flipped ? job->size.width - right : left, bottom - top,
                           right - left};
}

/* A place more on each side covers the rounding of nearest. */
struct region resize_needs(const struct resize_job *job)
{
    int64_t start[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        struct line line = line_as_stored(job, axis);
        double margin = line.axis.support + 1 + line.axis.from * 0x1p-22;
        start[axis] = (int64_t)floor(line_center(&line, line.start) - margin);
        end[axis] = (int64_t)ceil(line_center(&line, line.start + line.count - 1) + margin);
    }
    struct region needs = {start[PATH_DOWN], start[PATH_ACROSS], end[PATH_DOWN] - start[PATH_DOWN],
                           end[PATH_ACROSS] - start[PATH_ACROSS]};
    return region_inside(needs, picture_extent(&job->source));
}

static ALWAYS_INLINE void weigh(struct filter *filter, struct line line, bool is_cubic)
{
    line.axis.is_cubic = is_cubic;
    uint32_t start = filter_span_at(&line.axis, line_center(&line, line.start)).first, end = start;
    for (uint32_t output = 0; output < line.count; output++) {
        struct filter_span span = filter_span_at(&line.axis, line_center(&line, line.start + output));
        double *weights = filter->weights + output * filter->taps, sum = 0;
        for (uint32_t tap = 0; tap < span.count; tap++)
            sum += weights[tap] = filter_weight(&line.axis, span, tap);
        double share = 1 / sum;
        for (uint32_t tap = 0; tap < span.count; tap++)
            weights[tap] *= share;
        filter->first[output] = span.first - start;
        filter->count[output] = span.count;
        end = max_u64(end, span.first + span.count);
    }
    filter->start = start;
    filter->inputs = end - start;
}

feedfs_status filter_build(struct filter *filter, const struct resize_job *job, int axis, feedfs_error *err)
{
    assert(job->method != RESIZE_NEAREST);
    struct line line = line_as_stored(job, axis);
    *filter = (struct filter){.size = line.count, .taps = line.axis.taps};
    TRY(resize_allocate(job, filter->size, sizeof *filter->first, &filter->first, err));
    TRY(resize_allocate(job, filter->size, sizeof *filter->count, &filter->count, err));
    TRY(resize_allocate(job, filter->size * filter->taps, sizeof *filter->weights, &filter->weights, err));
    if (line.axis.is_cubic)
        weigh(filter, line, true);
    else
        weigh(filter, line, false);
    return FEEDFS_OK;
}

/* Nearest is not symmetric, so it picks as the source is read. */
feedfs_status filter_nearest(uint32_t **inputs, const struct resize_job *job, int axis, feedfs_error *err)
{
    struct line line = line_as_read(job, axis);
    bool mirrored = axis == PATH_ACROSS && job->source.flipped;
    TRY(resize_allocate(job, line.count, sizeof **inputs, inputs, err));
    line.axis.antialias |= job->box != NULL; /* only Pillow's arithmetic knows a box */
    double center = line.origin + line.axis.scale / 2;
    for (uint32_t output = 0; output < line.start; output++)
        center += line.axis.scale;
    for (uint32_t i = 0; i < line.count; i++) {
        uint32_t input = filter_nearest_input(&line.axis, line.start + i, center);
        (*inputs)[mirrored ? line.count - 1 - i : i] = mirrored ? line.axis.from - 1 - input : input;
        center += line.axis.scale;
    }
    return FEEDFS_OK;
}
