#include "codec/steps/pictures.h"

static feedfs_status read_extent(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    uint64_t sides[2];
    if (node->kind != NODE_SCALAR && node_length(node) != 2)
        return field_refuse(parser, field->name, node,
                            field->high > LONGEST_SIDE
                                ? "[HEIGHT, WIDTH] or one number for both, unless 'axes' is given"
                                : "[HEIGHT, WIDTH], or one number for both");
    for (size_t axis = 0; axis < 2; axis++)
        TRY(value_read_count(parser, field->name, node_at(node, axis), 1, field->high, &sides[axis]));
    if (sides[0] * sides[1] > MAX_PICTURE_PIXELS)
        return parser_fail(
            parser, node->line, "'%s' has more than the limit of %" PRIu64 " pixels%s", field->name,
            MAX_PICTURE_PIXELS,
            field->high > LONGEST_SIDE && node->kind == NODE_SCALAR ? "; for sound, add 'axes: [0]'" : "");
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

feedfs_status op_take_fill_as(struct op *op, const struct spec_numbers *fill, feedfs_dtype dtype,
                              size_t channels, struct arena *memory, feedfs_error *err)
{
    size_t size = dtype_size(dtype);
    if (fill->count == 0)
        return FEEDFS_OK;
    if (fill->count > 1 && fill->count != channels)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "'fill' has %zu values, and the picture %zu channel%s; give one, or one for each",
                         fill->count, channels, channels == 1 ? "" : "s");
    uint8_t *pixel = arena_zeroed(memory, channels, size);
    if (!pixel)
        return error_nomem(err);
    for (size_t c = 0; c < channels; c++) {
        if (!number_store(pixel + c * size, dtype, &fill->items[c % fill->count]))
            return error_set(err, FEEDFS_ERR_SPEC,
                             "'fill' does not fit the picture's %s; a step before it can widen that: `add: "
                             "0` to int64, or `scale: 1` to float32",
                             dtype_name(dtype));
    }
    op->fill = pixel;
    return FEEDFS_OK;
}

feedfs_status op_take_fill(struct op *op, const struct spec_numbers *fill, struct arena *memory,
                           feedfs_error *err)
{
    return op_take_fill_as(op, fill, op->in.dtype, op->in.picture.channels, memory, err);
}

struct region picture_needed_by(const struct op *crop, struct extent size, const struct run *run)
{
    struct draw draw;
    if (!crop || !op_happens(crop, run) || picture_draw(crop, size, &draw, run, NULL) != FEEDFS_OK)
        return (struct region){0, 0, size.height, size.width};
    struct region region = region_inside(draw.region, size);
    return region.height && region.width ? region : (struct region){0, 0, 1, 1};
}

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
