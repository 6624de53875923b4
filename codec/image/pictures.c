#include "codec/image/pictures.h"

#include <inttypes.h>
#include <stdlib.h>

struct picture_decoder {
    struct arena temporary;
};

void picture_decoder_free(struct picture_decoder *decoder)
{
    if (decoder)
        arena_free(&decoder->temporary);
    free(decoder);
}

struct arena *picture_temporary(struct run *run)
{
    if (!run->pictures && !(run->pictures = calloc(1, sizeof *run->pictures)))
        return NULL;
    run->pictures->temporary.meter = run->scratch.meter;
    arena_reset(&run->pictures->temporary);
    return &run->pictures->temporary;
}

static int64_t clamp(int64_t value, int64_t high)
{
    return value < 0 ? 0 : value > high ? high : value;
}

struct region region_inside(struct region region, struct extent size)
{
    int64_t top = clamp(region.top, size.height), left = clamp(region.left, size.width);
    return (struct region){top, left, clamp(region.top + region.height, size.height) - top,
                           clamp(region.left + region.width, size.width) - left};
}

feedfs_status extent_check(struct extent size, feedfs_error *err)
{
    if (saturating_product(size.height, size.width) > MAX_PICTURE_PIXELS)
        return error_set(err, FEEDFS_ERR_DATA,
                         "a picture of [%" PRId64 ", %" PRId64 "] is past the limit of %" PRIu64 " pixels",
                         size.height, size.width, MAX_PICTURE_PIXELS);
    return FEEDFS_OK;
}

feedfs_status picture_allocate(struct picture *picture, uint8_t **pixels, struct extent size,
                               size_t pixel_size, struct run *run)
{
    *pixels = NULL;
    TRY(extent_check(size, run->err));
    if (!run->shapes_only)
        TRY(op_allocate(run, size.height * size.width, pixel_size, pixels));
    *picture = (struct picture){*pixels, size.width * pixel_size, size.height, size.width, false};
    return FEEDFS_OK;
}

static feedfs_status take_pictures(const struct op *op, struct value *value, struct run *run)
{
    struct extent size = {op->out.picture.height, op->out.picture.width};
    size_t stride = size.width * type_pixel_size(&op->out), count;
    const uint32_t *heights = NULL;
    if (size.height) {
        count = value->count / (size.height * size.width * op->out.picture.channels);
    } else {
        struct ragged *level = &value->ragged[type_ragged_axes(&op->out)];
        heights = level->lengths;
        count = level->count;
        *level = (struct ragged){0};
    }
    struct picture *pictures;
    TRY(op_allocate(run, count, sizeof *pictures, &pictures));
    const uint8_t *pixels = run->shapes_only ? NULL : value->items;
    for (size_t i = 0; i < count; i++) {
        if (heights && (size.height = heights[i]) == 0)
            return error_set(run->err, FEEDFS_ERR_DATA, "the picture has no rows");
        TRY(extent_check(size, run->err));
        pictures[i] = (struct picture){pixels, stride, size.height, size.width, false};
        if (pixels)
            pixels += size.height * stride;
    }
    value->items = pictures;
    value->count = count;
    return FEEDFS_OK;
}

/* The axes that came out of one string are the picture's, if there are enough of them. */
static int picture_axes(const struct program *program)
{
    const struct type *type = &program->type;
    int axes = type->item_rank >= 2 ? type->item_rank : type->rank - program->tensor->feature_list;
    return axes > 3 ? 3 : axes;
}

feedfs_status program_take_pictures(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    if (program->type.form == FORM_PICTURES)
        return FEEDFS_OK;
    struct type out = program->type;
    int axes = picture_axes(program);
    if (axes < 2)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "these numbers are no picture; give them the shape [height, width] or "
                         "[height, width, channels]");
    out.rank -= axes;
    const int64_t *dims = out.dims + out.rank;
    out.form = FORM_PICTURES;
    out.picture.height = dims[0] == DIM_RAGGED ? 0 : dims[0];
    out.picture.width = dims[1];
    out.picture.channels = axes == 3 ? dims[2] : 1;
    out.picture.channel_axis = axes == 3;
    if (out.picture.width == DIM_RAGGED || out.picture.channels == DIM_RAGGED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the width and channels of a picture made of numbers must be fixed; give a shape");
    program->usual_size[0] = out.picture.height;
    program->usual_size[1] = out.picture.height ? out.picture.width : 0;
    program_add(program, step, take_pictures, NULL, &out, 0, STAGE_TRANSFORM);
    return FEEDFS_OK;
}
