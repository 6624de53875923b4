#include "codec/steps/pictures.h"

static feedfs_status read_extent(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    uint64_t sides[2];
    if (node->kind != NODE_SCALAR && node_length(node) != 2)
        return field_refuse(parser, field->name, node, "[HEIGHT, WIDTH], or one number for both");
    for (size_t axis = 0; axis < 2; axis++)
        TRY(value_read_count(parser, field->name, node_at(node, axis), 1, LONGEST_SIDE, &sides[axis]));
    if (sides[0] * sides[1] > MAX_PICTURE_PIXELS)
        return parser_fail(parser, node->line, "'%s' has more than the limit of %" PRIu64 " pixels",
                           field->name, MAX_PICTURE_PIXELS);
    *(struct extent *)field_place(field, owner) = (struct extent){(int64_t)sides[0], (int64_t)sides[1]};
    return FEEDFS_OK;
}

static void print_extent(const struct field *field, const void *owner, struct text *out)
{
    const struct extent *size = field_place(field, owner);
    if (size->height)
        text_printf(out, "[%" PRId64 ", %" PRId64 "]", size->height, size->width);
}

const struct field_type value_extent = {read_extent, print_extent};

struct arena *picture_temporary(struct run *run)
{
    run->temporary.meter = run->scratch.meter;
    arena_reset(&run->temporary);
    return &run->temporary;
}

feedfs_status picture_allocate(struct picture *picture, uint8_t **pixels, struct extent size,
                               size_t pixel_size, struct run *run)
{
    *pixels = NULL;
    TRY(extent_check(size, run->err));
    if (!run->shapes_only)
        TRY(op_allocate(run, size.height * size.width, pixel_size, pixels));
    *picture = (struct picture){*pixels, size.width * pixel_size, size.height, size.width, picture->flipped};
    return FEEDFS_OK;
}

feedfs_status pictures_apply(const struct op *op, struct value *value, struct run *run)
{
    const struct picture *before = value->items;
    struct picture *after;
    TRY(op_allocate(run, value->count, sizeof *after, &after));
    for (size_t i = 0; i < value->count; i++) {
        struct draw draw = {0};
        after[i] = before[i];
        if (op->type->draw)
            TRY(picture_draw(op, picture_extent(&after[i]), &draw, run, run->err));
        TRY(op->type->apply_to_picture(op, &draw, &after[i], run));
    }
    value->items = after;
    return FEEDFS_OK;
}

static feedfs_status take_pictures(const struct op *op, struct value *value, struct run *run)
{
    struct extent size = op->out.picture.size;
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
static int picture_axes(const struct type *type, bool from_list)
{
    int own_axes = from_list ? type->rank - 1 : type->rank;
    int axes = type->item_rank >= 2 ? type->item_rank : own_axes;
    return axes > 3 ? 3 : axes;
}

feedfs_status program_take_pictures(struct program *program, const struct step *step, feedfs_error *err)
{
    static const struct step_type take = {.effect = EFFECT_MOVES, .apply = take_pictures};
    if (program_type(program)->form == FORM_PICTURES)
        return FEEDFS_OK;
    struct type *out = &program_add_op(program, &take, step)->out;
    int axes = picture_axes(out, program->from_list);
    if (axes < 2)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "these numbers are no picture; give them the shape [height, width] or "
                         "[height, width, channels]");
    out->rank -= axes;
    const int64_t *dims = out->dims + out->rank;
    out->form = FORM_PICTURES;
    out->picture.size = (struct extent){dims[0] == DIM_RAGGED ? 0 : dims[0], dims[1]};
    out->picture.channels = axes == 3 ? dims[2] : 1;
    out->picture.channel_axis = axes == 3;
    if (out->picture.size.width == DIM_RAGGED || out->picture.channels == DIM_RAGGED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the width and channels of a picture made of numbers must be fixed; give a shape");
    program->usual_size = out->picture.size.height ? out->picture.size : (struct extent){0};
    return FEEDFS_OK;
}
