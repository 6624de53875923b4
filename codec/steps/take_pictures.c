/* Takes numbers as pictures, for the steps that work on those, and warns where they are unlikely to be. */
#include "codec/steps/arrays.h"
#include "codec/steps/learn.h"
#include "codec/steps/pictures.h"

#define MOST_BANDS 16
#define NARROWEST_PICTURE 9

static feedfs_status take_pictures(const struct op *op, struct value *value, struct run *run)
{
    const int64_t *dims = op->in.dims + op->out.rank;
    const struct ragged *level = &value->ragged[type_ragged_axes(&op->out)];
    const uint32_t *heights = dims[0] == DIM_RAGGED ? level->lengths : NULL;
    const uint32_t *widths = dims[1] == DIM_RAGGED ? level[heights != NULL].lengths : NULL;
    size_t count = dims[0] == DIM_RAGGED || dims[1] == DIM_RAGGED
                       ? level->count / (dims[0] == DIM_RAGGED ? 1 : dims[0])
                       : value->count / (dims[0] * dims[1] * op->out.picture.channels);
    struct picture *pictures;
    TRY(op_allocate(run, count, sizeof *pictures, &pictures));
    const uint8_t *pixels = run->shapes_only ? NULL : value->items;
    for (size_t i = 0; i < count; i++) {
        struct extent size = {heights ? heights[i] : dims[0], dims[1]};
        if (size.height == 0 || (widths && widths[0] == 0))
            return error_set(run->err, FEEDFS_ERR_DATA, "the picture has no %s",
                             size.height ? "columns" : "rows");
        if (widths) {
            if (!ragged_is_even((struct ragged){widths, size.height}))
                return error_set(run->err, FEEDFS_ERR_DATA, "the picture's rows differ in length");
            size.width = widths[0];
            widths += size.height;
        }
        TRY(extent_check(size, run->err));
        pictures[i] =
            (struct picture){pixels, size.width * type_pixel_size(&op->out), size.height, size.width, false};
        if (pixels)
            pixels += size.height * pictures[i].stride;
    }
    value->items = pictures;
    value->count = count;
    return FEEDFS_OK;
}

/* The axes that came out of one string are the picture's, if there are enough of them. */
static int usual_axes(const struct type *type, bool from_list)
{
    int own_axes = from_list ? type->rank - 1 : type->rank;
    int axes = type->item_rank >= 2 ? type->item_rank : own_axes;
    return axes > 3 ? 3 : axes;
}

int program_height_axis(const struct program *program)
{
    const struct type *type = program_type(program);
    if (type->form == FORM_PICTURES)
        return type->rank;
    int count = usual_axes(type, program->from_list);
    return count < 2 ? -1 : type->rank - count;
}

/* How many of the type's last axes are the picture's. */
static feedfs_status count_axes(const struct program *program, struct axes given, int *count,
                                feedfs_error *err)
{
    const struct type *type = program_type(program);
    TRY(axes_resolve(&given, type, err));
    *count = given.count ? type->rank - given.of[0] : usual_axes(type, program->from_list);
    if (given.count && (given.count != 2 || given.of[1] != given.of[0] + 1 || *count > 3))
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "'axes' must be the height and then the width, side by side, with at most an axis of "
            "channels after them; transpose puts them there");
    if (*count < 2)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "these numbers are no picture; give them the shape [height, width] or "
                         "[height, width, channels], or give a crop or a flip `axes: [0]`");
    return FEEDFS_OK;
}

/* What else the picture's axes are likely to be, with the `axes` that would suit it; or NULL. */
static const char *likelier_meaning(const int64_t *dims, int count, bool is_long)
{
    if (count == 2 && dims[1] < NARROWEST_PICTURE && (is_long || dims[0] >= NARROWEST_PICTURE * dims[1]))
        return "for sound or a list, give it `axes: [0]`";
    if (count == 2 || dims[2] <= MOST_CHANNELS)
        return NULL;
    if (dims[0] <= MOST_CHANNELS)
        return "if the channels come first, put `transpose: [1, 2, 0]` before it, or give it `axes`";
    if (dims[2] > MOST_BANDS || 2 * dims[2] >= (int64_t)min_u64(dims[0], dims[1]))
        return "for a volume, give it `axes`, which also ends this warning for a picture with so many "
               "channels";
    return NULL;
}

static feedfs_status warn_if_no_picture(struct program *program, const struct step *step, const int64_t *dims,
                                        int count, feedfs_error *err)
{
    const struct type *type = program_type(program);
    const int64_t *declared = type->dims + type->rank - count;
    bool is_long = declared[0] == DIM_RAGGED && declared[1] != DIM_RAGGED;
    const char *advice = dims[0] > 0 ? likelier_meaning(dims, count, is_long) : NULL;
    if (!advice || program->warning || program->is_picture)
        return FEEDFS_OK;
    struct text warning = {0};
    text_printf(&warning, "%s takes the shape %s for a picture's [height, width%s]; %s",
                step ? step->type->name : "`layout`", dims_text(dims, count).chars,
                count == 3 ? ", channels" : "", step ? advice : "transpose orders the axes of anything else");
    program->warned_step = step;
    program->warning = warning.failed ? NULL : arena_copy(program->memory, warning.data, warning.size);
    text_free(&warning);
    return program->warning ? FEEDFS_OK : error_nomem(err);
}

feedfs_status program_take_pictures(struct program *program, const struct step *step, const struct axes *axes,
                                    feedfs_error *err)
{
    static const struct step_type take = {.effect = EFFECT_MOVES, .apply = take_pictures};
    if (program_type(program)->form == FORM_PICTURES)
        return FEEDFS_OK;
    int count, rank = program_type(program)->rank;
    struct usual_shape usual;
    TRY(count_axes(program, *axes, &count, err));
    TRY(program_learn_shape(program, &usual, err));
    const int64_t *usual_dims = usual.dims + rank - count;
    if (axes->count == 0)
        TRY(warn_if_no_picture(program, step, usual_dims, count, err));
    if (count == 3)
        TRY(program_fix_axis(program, rank - 1, step, err));

    struct op *op = program_add_op(program, &take, step);
    struct type *out = &op->out;
    const int64_t *dims = op->in.dims + rank - count;
    out->rank -= count;
    out->form = FORM_PICTURES;
    out->picture.size = (struct extent){dims[0] == DIM_RAGGED ? 0 : dims[0], dims[1]};
    out->picture.channels = count == 3 ? dims[2] : 1;
    out->picture.channel_axis = count == 3;
    if (out->picture.channels == DIM_RAGGED)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "the first records do not tell the picture's channels; give their number in its shape");
    if (dims[1] == DIM_RAGGED)
        out->picture.size = (struct extent){0};
    /* A height that the spec lets vary has no usual size. */
    bool is_known = dims[0] != DIM_RAGGED || dims[1] == DIM_RAGGED || op->in.is_open[out->rank];
    struct extent size = {usual_dims[0], usual_dims[1]};
    if (!out->picture.size.height)
        is_known &= size.height > 0 && size.width > 0 && extent_check(size, NULL) == FEEDFS_OK;
    program->usual_size = is_known ? size : (struct extent){0};
    return FEEDFS_OK;
}
