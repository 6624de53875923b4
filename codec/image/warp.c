/* Chooses a way to warp, and fills what it leaves. */
#include "codec/base/portable.h"
#include "codec/image/rows.h"
#include "codec/image/warp_ways.h"

/* Pillow keeps 15 decimals. */
static double shortened(double value)
{
    return rint(value * 1e15) / 1e15;
}

struct affine affine_rotation(double degrees, struct extent size)
{
    degrees = fmod(degrees, 360);
    degrees += degrees < 0 ? 360 : 0;
    double cosine = shortened(portable_cos_degrees(degrees)), sine = shortened(portable_sin_degrees(degrees));
    double x = (double)size.width / 2, y = (double)size.height / 2;
    return (struct affine){.xx = cosine,
                           .xy = -sine,
                           .x0 = sine * y - cosine * x + x,
                           .yx = sine,
                           .yy = cosine,
                           .y0 = -sine * x - cosine * y + y};
}

static feedfs_status unflip_source(struct warp_job *job, feedfs_error *err)
{
    struct picture *source = &job->source;
    size_t size = warp_pixel_size(job), stride = source->width * size;
    uint8_t *pixels = warp_allocate(job, source->height, stride);
    if (!pixels)
        return error_nomem(err);
    const struct row_kernels *kernels = row_kernels_at(job->kernels->level);
    for (size_t y = 0; y < source->height; y++)
        kernels->mirror(pixels + y * stride, source->pixels + y * source->stride, source->width, size);
    *source = (struct picture){pixels, stride, source->height, source->width, false};
    return FEEDFS_OK;
}

/* The ways round differently, so the choice must not depend on the CPU. */
static warp_way *way_to_blend(const struct warp_job *job)
{
    const struct affine *map = &job->to_source;
    if (job->dtype != FEEDFS_UINT8)
        return warp_doubles;
    if (map->xx == 1 && map->yy == 1 && extent_equal(job->size, picture_extent(&job->source))) {
        if (map->yx == 0 && map->y0 == 0)
            return warp_slide_rows;
        if (map->xy == 0 && map->x0 == 0)
            return warp_slide_columns;
    }
    double step = fmax(fmax(fabs(map->xx), fabs(map->xy)), fmax(fabs(map->yx), fabs(map->yy)));
    return job->channels <= 4 && step <= WARP_TILES_LONGEST_STEP ? warp_tiles : warp_doubles;
}

static feedfs_status fill_around(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err)
{
    size_t size = warp_pixel_size(job), width = job->size.width;
    uint8_t *filled = warp_allocate(job, width, size);
    if (!filled)
        return error_nomem(err);
    if (job->fill)
        fill_with_item(filled, width * size, job->fill, size);
    else
        memset(filled, 0, width * size);
    for (int64_t row = 0; row < job->size.height; row++) {
        memcpy(warp_result_at(job, row, 0), filled, spans[row].begin * size);
        memcpy(warp_result_at(job, row, spans[row].end), filled, (width - spans[row].end) * size);
    }
    return FEEDFS_OK;
}

feedfs_status warp_picture(const struct warp_job *job, feedfs_error *err)
{
    assert(job->source.height > 0 && job->source.width > 0 && job->size.height > 0 && job->size.width > 0);
    assert(job->source.stride >= job->source.width * warp_pixel_size(job));
    struct warp_job unflipped = *job;
    if (job->source.flipped)
        TRY(unflip_source(&unflipped, err));
    struct warp_span *spans = warp_allocate(job, job->size.height, sizeof *spans);
    if (!spans)
        return error_nomem(err);
    if (job->method == RESIZE_NEAREST) {
        TRY(warp_nearest(&unflipped, spans, err));
    } else {
        warp_find_spans(job, &job->to_source, spans);
        TRY(way_to_blend(job)(&unflipped, spans, err));
    }
    return fill_around(job, spans, err);
}
