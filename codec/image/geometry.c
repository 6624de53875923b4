/* The steps that resize, crop and flip. */
#include "codec/image/geometry.h"

#include <inttypes.h>

#include "codec/image/crop.h"
#include "codec/image/resize.h"

typedef feedfs_status picture_function(const struct op *op, struct picture *picture, struct run *run);

static inline feedfs_status map_pictures(const struct op *op, struct value *value, struct run *run,
                                         picture_function *change)
{
    const struct picture *before = value->items;
    struct picture *after;
    TRY(op_allocate(run, value->count, sizeof *after, &after));
    for (size_t i = 0; i < value->count; i++) {
        after[i] = before[i];
        TRY(change(op, &after[i], run));
    }
    value->items = after;
    return FEEDFS_OK;
}

static struct extent result_size(const struct spec_step *step, struct extent size)
{
    if (step->kind == STEP_RANDOM_FLIP)
        return size;
    if (!step->shorter)
        return (struct extent){step->size[0], step->size[1]};
    if (!size.height)
        return (struct extent){0, 0};
    if (size.height < size.width)
        return (struct extent){step->shorter, step->shorter * size.width / size.height};
    return (struct extent){step->shorter * size.height / size.width, step->shorter};
}

static feedfs_status resize_one(const struct op *op, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    struct extent size = result_size(op->step, picture_extent(&source));
    if (extent_equal(size, picture_extent(&source)))
        return FEEDFS_OK;
    uint8_t *pixels;
    TRY(picture_allocate(picture, &pixels, size, type_pixel_size(&op->in), run));
    picture->flipped = source.flipped;
    if (run->shapes_only)
        return FEEDFS_OK;
    struct resize_job job = {.source = source,
                             .dtype = op->in.dtype,
                             .channels = op->in.picture.channels,
                             .method = op->step->method,
                             .antialias = op->step->antialias,
                             .drawn = op->flags & OP_RANDOM,
                             .size = size,
                             .pixels = pixels,
                             .kernels = run->kernels,
                             .temporary = picture_temporary(run)};
    return job.temporary ? resize_picture(&job, run->err) : error_nomem(run->err);
}

static feedfs_status crop_one(const struct op *op, struct picture *picture, struct run *run)
{
    struct picture source = *picture;
    struct region region;
    TRY(crop_choose(&region, op->args, picture_extent(&source), op_rng(op, run), run->err));
    if (source.flipped)
        region.left = source.width - region.left - region.width;
    struct region inside = region_inside(region, picture_extent(&source));
    size_t pixel_size = type_pixel_size(&op->in);
    if (source.pixels && inside.height && inside.width)
        source.pixels += inside.top * source.stride + inside.left * pixel_size;
    if (inside.height == region.height && inside.width == region.width) {
        *picture =
            (struct picture){source.pixels, source.stride, region.height, region.width, source.flipped};
        return FEEDFS_OK;
    }

    uint8_t *pixels;
    TRY(picture_allocate(picture, &pixels, (struct extent){region.height, region.width}, pixel_size, run));
    picture->flipped = source.flipped;
    if (!source.pixels || !pixels)
        return FEEDFS_OK;
    memset(pixels, 0, region.height * picture->stride);
    for (int64_t y = 0; y < inside.height && inside.width; y++)
        memcpy(pixels + (inside.top - region.top + y) * picture->stride +
                   (inside.left - region.left) * pixel_size,
               source.pixels + y * source.stride, inside.width * pixel_size);
    return FEEDFS_OK;
}

static feedfs_status crop_and_resize_one(const struct op *op, struct picture *picture, struct run *run)
{
    TRY(crop_one(op, picture, run));
    return resize_one(op, picture, run);
}

static feedfs_status flip_one(const struct op *op, struct picture *picture, struct run *run)
{
    (void)op, (void)run;
    picture->flipped = !picture->flipped;
    return FEEDFS_OK;
}

static feedfs_status resize(const struct op *op, struct value *value, struct run *run)
{
    return map_pictures(op, value, run, resize_one);
}

static feedfs_status crop(const struct op *op, struct value *value, struct run *run)
{
    return map_pictures(op, value, run, crop_one);
}

static feedfs_status crop_and_resize(const struct op *op, struct value *value, struct run *run)
{
    return map_pictures(op, value, run, crop_and_resize_one);
}

static feedfs_status flip(const struct op *op, struct value *value, struct run *run)
{
    struct rng rng = op_rng(op, run);
    return rng_below(&rng, 2) ? map_pictures(op, value, run, flip_one) : FEEDFS_OK;
}

struct geometry_reach geometry_reach(const struct op *op, const struct value *pictures)
{
    struct geometry_reach reach = {.draws = 1};
    if (!op_is_geometry(op))
        return reach;
    const struct spec_step *step = op->step;
    bool resizes = step->kind == STEP_RESIZE, centers = step->kind == STEP_CENTER_CROP;
    bool may_blend = step->method != RESIZE_NEAREST;
    reach.draws = step->kind == STEP_RANDOM_FLIP ? 2 : 1;
    reach.pads = step->padding > 0 || (centers && !pictures);
    reach.blends = may_blend && (step->kind == STEP_RANDOM_RESIZED_CROP || (resizes && !pictures));
    for (size_t i = 0; pictures && i < pictures->count; i++) {
        const struct picture *all = pictures->items;
        struct extent size = picture_extent(&all[i]);
        reach.pads |= centers && (size.height < step->size[0] || size.width < step->size[1]);
        reach.blends |= may_blend && resizes && !extent_equal(result_size(step, size), size);
        /* Frames of different sizes share a draw in more ways than either has places. */
        if (step->kind == STEP_RANDOM_CROP || step->kind == STEP_RANDOM_RESIZED_CROP) {
            bool alike = reach.draws != COUNTLESS_DRAWS && extent_equal(size, picture_extent(all));
            reach.draws = alike ? crop_count_draws(op->args, size) : COUNTLESS_DRAWS;
        }
    }
    return reach;
}

feedfs_status geometry_run_draw(const struct op *op, uint64_t draw, struct value *value, struct run *run)
{
    if (op->step->kind == STEP_RANDOM_FLIP)
        return draw ? map_pictures(op, value, run, flip_one) : FEEDFS_OK;
    struct crop told = *(const struct crop *)op->args;
    told.is_told = true;
    told.draw = draw;
    struct op copy = *op;
    copy.args = &told;
    return op->run(&copy, value, run);
}

static bool holds_indices(const struct program *program)
{
    for (size_t i = 0; i < program->op_count; i++)
        if (program->ops[i].step && program->ops[i].step->keep_indices)
            return true;
    return false;
}

static feedfs_status check_step(const struct program *program, const struct spec_step *step,
                                feedfs_error *err)
{
    bool resizes = step->kind == STEP_RESIZE || step->kind == STEP_RANDOM_RESIZED_CROP;
    if (resizes && step->method != RESIZE_NEAREST && holds_indices(program))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "blending palette indices would make up classes; add method: nearest");
    if (saturating_product(step->size[0], step->size[1]) > MAX_PICTURE_PIXELS ||
        saturating_product(step->shorter, step->shorter) > MAX_PICTURE_PIXELS ||
        (uint64_t)step->padding > MAX_PICTURE_PIXELS)
        return error_set(err, FEEDFS_ERR_SPEC, "the size is past the limit of %" PRIu64 " pixels",
                         MAX_PICTURE_PIXELS);
    return FEEDFS_OK;
}

static feedfs_status add_crop(struct program *program, const struct spec_step *step, const struct type *out,
                              feedfs_error *err)
{
    struct crop *args = arena_alloc(program->memory, sizeof *args);
    if (!args)
        return error_nomem(err);
    *args = crop_from_step(step);
    struct extent size = {program->type.picture.height, program->type.picture.width};
    struct region region;
    if (size.height && crop_choose(&region, args, size, (struct rng){0}, err) != FEEDFS_OK) {
        if (err)
            err->status = FEEDFS_ERR_SPEC; /* every record would fail */
        return FEEDFS_ERR_SPEC;
    }
    program_add(program, step, step->kind == STEP_RANDOM_RESIZED_CROP ? crop_and_resize : crop, args, out,
                step->kind == STEP_CENTER_CROP ? 0 : OP_RANDOM, STAGE_TRANSFORM);
    program_fuse_crop(program);
    return FEEDFS_OK;
}

feedfs_status compile_geometry(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    TRY(check_step(program, step, err));
    TRY(program_take_pictures(program, step, err));
    struct type out = program->type;
    struct extent size = result_size(step, (struct extent){out.picture.height, out.picture.width});
    struct extent usual = result_size(step, (struct extent){program->usual_size[0], program->usual_size[1]});
    if (extent_check(usual, NULL) != FEEDFS_OK)
        return error_set(err, FEEDFS_ERR_SPEC, "the result is past the limit of %" PRIu64 " pixels",
                         MAX_PICTURE_PIXELS);
    bool expands = program->usual_size[0] &&
                   usual.height * usual.width > 2 * program->usual_size[0] * program->usual_size[1];
    out.picture.height = size.height;
    out.picture.width = size.width;
    program->usual_size[0] = usual.height;
    program->usual_size[1] = usual.width;

    if (step->kind == STEP_RANDOM_FLIP)
        program_add(program, step, flip, NULL, &out, OP_RANDOM | OP_SAME_SHAPE, STAGE_TRANSFORM);
    else if (step->kind == STEP_RESIZE)
        program_add(program, step, resize, NULL, &out, expands ? OP_EXPANDS : 0, STAGE_TRANSFORM);
    else
        TRY(add_crop(program, step, &out, err));
    return FEEDFS_OK;
}
