/* Regions and boxes come as a picture is read. A flipped one is worked on as it is stored. */
#include "codec/steps/motions.h"

#include "codec/image/copy.h"
#include "codec/image/resize.h"
#include "codec/image/rows.h"
#include "codec/image/warp.h"
#include "codec/steps/pictures.h"

/* Points the picture at new pixels, which the canvas holds too: none under `shapes_only`. */
static feedfs_status start_canvas(struct canvas *canvas, const struct op *op, struct extent size,
                                  struct picture *picture, struct run *run)
{
    size_t pixel_size = type_pixel_size(&op->in);
    *canvas = (struct canvas){NULL, size.width * pixel_size, pixel_size, size};
    return picture_allocate(picture, &canvas->pixels, size, pixel_size, run);
}

static struct region as_stored(struct region region, int64_t width, bool flipped)
{
    if (flipped)
        region.left = width - region.left - region.width;
    return region;
}

/* Where a crop to `region` puts the part of the picture that is inside it. */
static struct region place_within(struct region inside, struct region region)
{
    if (!inside.height || !inside.width)
        return (struct region){0};
    return (struct region){inside.top - region.top, inside.left - region.left, inside.height, inside.width};
}

static feedfs_status crop(const struct op *op, struct region region, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    region = as_stored(region, source.width, source.flipped);
    if (run->path)
        path_crop(run->path, region);
    struct region inside = region_inside(region, picture_extent(&source));
    struct region place = place_within(inside, region);
    size_t pixel_size = type_pixel_size(&op->in);
    if (source.pixels && place.height)
        source.pixels += inside.top * source.stride + inside.left * pixel_size;
    if (place.height == region.height && place.width == region.width) {
        *picture =
            (struct picture){source.pixels, source.stride, region.height, region.width, source.flipped};
        return FEEDFS_OK;
    }

    struct canvas canvas;
    TRY(start_canvas(&canvas, op, (struct extent){region.height, region.width}, picture, run));
    if (!source.pixels || !canvas.pixels)
        return FEEDFS_OK;
    canvas_fill_around(&canvas, place, op->fill);
    for (int64_t y = 0; y < place.height; y++)
        memcpy(canvas_at(&canvas, place.top + y, place.left), source.pixels + y * source.stride,
               place.width * pixel_size);
    return FEEDFS_OK;
}

static struct resize_job start_resize(const struct op *op, const struct motion *resize,
                                      const struct picture *source, struct run *run)
{
    return (struct resize_job){.source = *source,
                               .dtype = op->in.dtype,
                               .channels = op->in.picture.channels,
                               .method = resize->method,
                               .antialias = resize->antialias,
                               .drawn = op->flags & OP_RANDOM,
                               .size = {resize->region.height, resize->region.width},
                               .kernels = run->kernels};
}

/* Makes the job's `part` at that place of the canvas. */
static feedfs_status resize_onto(const struct canvas *canvas, struct region place, struct resize_job *job,
                                 struct run *run)
{
    if (!place.height || !place.width)
        return FEEDFS_OK;
    job->pixels = canvas_at(canvas, place.top, place.left);
    job->stride = canvas->stride;
    job->temporary = picture_temporary(run);
    return resize_picture(job, run->err);
}

feedfs_status picture_resize_partly(const struct op *op, const struct motion *resize, struct region needed,
                                    struct picture *picture, struct run *run)
{
    struct resize_job job = start_resize(op, resize, picture, run);
    if (extent_equal(job.size, picture_extent(picture)))
        return FEEDFS_OK;
    struct canvas canvas;
    TRY(start_canvas(&canvas, op, job.size, picture, run));
    if (run->path)
        path_resize(run->path, &job);
    job.part = region_inside(as_stored(needed, job.size.width, picture->flipped), job.size);
    return canvas.pixels ? resize_onto(&canvas, job.part, &job, run) : FEEDFS_OK;
}

static feedfs_status resize_and_crop(const struct op *op, const struct motion *resize, struct region region,
                                     struct picture *picture, struct run *run)
{
    struct resize_job job = start_resize(op, resize, picture, run);
    if (extent_equal(job.size, picture_extent(picture)))
        return crop(op, region, picture, run);
    region = as_stored(region, job.size.width, picture->flipped);
    if (run->path) {
        path_resize(run->path, &job);
        path_crop(run->path, region);
    }
    struct canvas canvas;
    TRY(start_canvas(&canvas, op, (struct extent){region.height, region.width}, picture, run));
    if (!canvas.pixels)
        return FEEDFS_OK;
    job.part = region_inside(region, job.size);
    struct region place = place_within(job.part, region);
    canvas_fill_around(&canvas, place, op->fill);
    return resize_onto(&canvas, place, &job, run);
}

feedfs_status picture_cut(const struct op *op, const double box[4], struct extent size,
                          enum resize_method method, bool antialias, struct picture *picture, struct run *run)
{
    assert(!run->path && box[0] < box[2] && box[1] < box[3]);
    struct motion resize = motion_resize(size, method, antialias);
    struct resize_job job = start_resize(op, &resize, picture, run);
    struct canvas canvas;
    TRY(start_canvas(&canvas, op, size, picture, run));
    if (!canvas.pixels)
        return FEEDFS_OK;
    job.box = box;
    job.part = resize_part_inside(&job);
    canvas_fill_around(&canvas, job.part, op->fill);
    return resize_onto(&canvas, job.part, &job, run);
}

static feedfs_status upend(const struct op *op, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    struct canvas canvas;
    TRY(start_canvas(&canvas, op, picture_extent(&source), picture, run));
    for (size_t y = 0; canvas.pixels && y < source.height; y++)
        memcpy(canvas.pixels + y * canvas.stride, source.pixels + (source.height - 1 - y) * source.stride,
               canvas.stride);
    return FEEDFS_OK;
}

feedfs_status picture_settle(const struct op *op, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    struct canvas canvas;
    if (!source.flipped)
        return FEEDFS_OK;
    TRY(start_canvas(&canvas, op, picture_extent(&source), picture, run));
    picture->flipped = false;
    for (int64_t y = 0; canvas.pixels && y < source.height; y++)
        row_kernels_at(run->kernels->level)
            ->mirror(canvas_at(&canvas, y, 0), source.pixels + y * source.stride, source.width,
                     canvas.pixel_size);
    return FEEDFS_OK;
}

static feedfs_status transpose(const struct op *op, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    struct canvas canvas;
    TRY(start_canvas(&canvas, op, (struct extent){source.width, source.height}, picture, run));
    picture->flipped = false;
    if (canvas.pixels)
        canvas_transpose(&canvas, &source, run->kernels->level);
    return FEEDFS_OK;
}

static feedfs_status warp(const struct op *op, const struct motion *motion, struct picture *picture,
                          struct run *run)
{
    struct warp_job job = {.source = *picture,
                           .dtype = op->in.dtype,
                           .channels = op->in.picture.channels,
                           .method = motion->method,
                           .to_source = motion->to_source,
                           .size = picture_extent(picture),
                           .fill = op->fill,
                           .kernels = run->kernels};
    TRY(picture_allocate(picture, &job.pixels, job.size, type_pixel_size(&op->in), run));
    picture->flipped = false;
    if (!job.pixels)
        return FEEDFS_OK;
    job.temporary = picture_temporary(run);
    return warp_picture(&job, run->err);
}

static feedfs_status apply_one(const struct op *op, const struct motion *motion, struct picture *picture,
                               struct run *run)
{
    switch (motion->kind) {
    case MOTION_CROP:
        return crop(op, motion->region, picture, run);
    case MOTION_RESIZE:
        return picture_resize_partly(
            op, motion, (struct region){0, 0, motion->region.height, motion->region.width}, picture, run);
    case MOTION_UPEND:
        return upend(op, picture, run);
    case MOTION_TRANSPOSE:
        return transpose(op, picture, run);
    case MOTION_WARP:
        return warp(op, motion, picture, run);
    case MOTION_MIRROR:
        picture->flipped = !picture->flipped;
    }
    return FEEDFS_OK;
}

feedfs_status motions_apply(const struct op *op, const struct motion *motions, size_t count,
                            struct picture *picture, struct run *run)
{
    for (size_t i = 0; i < count; i++) {
        const struct motion *motion = &motions[i];
        if (motion->kind == MOTION_RESIZE && i + 1 < count && motion[1].kind == MOTION_CROP)
            TRY(resize_and_crop(op, motion, motions[++i].region, picture, run));
        else
            TRY(apply_one(op, motion, picture, run));
    }
    return FEEDFS_OK;
}

feedfs_status picture_move(const struct op *op, const struct draw *draw, struct picture *picture,
                           struct run *run)
{
    struct motions motions = op->type->motions(op, draw, picture_extent(picture));
    return motions_apply(op, motions.of, motions.count, picture, run);
}
