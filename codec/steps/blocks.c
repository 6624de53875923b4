/* Each listed axis draws in its turn, so tensors with other axes around them can share the draws. On a
 * picture's axes the draws are those of the step without `axes`. */
#include "codec/steps/blocks.h"

#include "codec/steps/arrays.h"
#include "codec/steps/pictures.h"

struct block {
    struct spec_shape size; /* one for all axes, or one for each */
    struct axes axes;
    int64_t padding;
    struct spec_numbers fill;
};

#define AT(member) FIELD_AT(struct block, member)
#define AXES_KEY "axes", &value_axes, AT(axes), .required = true
#define FILL_KEY "fill", &value_numbers, AT(fill)

static int64_t size_at(const struct block *block, int place)
{
    return block->size.dims[block->size.rank == 1 ? 0 : place];
}

static const char *check_crop(const void *args)
{
    const struct block *block = args;
    if (block->fill.count > 1)
        return "with 'axes', 'fill' is one number";
    if (block->size.rank != 1 && block->size.rank != block->axes.count)
        return "'size' must be one number, or one for each of 'axes'";
    for (int i = 0; i < block->size.rank; i++) {
        if (block->size.dims[i] == DIM_RAGGED)
            return "'size' must be above 0; an axis that is not in 'axes' stays whole";
    }
    return NULL;
}

static feedfs_status draw_center(const struct op *op, const int64_t *shape, struct dice dice,
                                 struct draw *draw, feedfs_error *err)
{
    (void)dice, (void)err;
    for (int i = 0; i < op->axes.count; i++)
        draw->numbers[i] = centered_start(shape[op->axes.of[i]], size_at(op->args, i));
    return FEEDFS_OK;
}

static int64_t padding_at(const struct op *op, const int64_t *shape, int place)
{
    const struct block *block = op->args;
    int64_t whole = shape[op->axes.of[place]];
    if (!block->fill.count)
        return block->padding;
    return padding_to_fit(whole == DIM_RAGGED ? 0 : whole, size_at(block, place), block->padding);
}

/* Below 1 if the block does not fit. */
static int64_t count_places(const struct op *op, const int64_t *shape, int place)
{
    const struct block *block = op->args;
    return shape[op->axes.of[place]] + 2 * padding_at(op, shape, place) - size_at(block, place) + 1;
}

static feedfs_status check_room(const struct op *op, const int64_t *shape, feedfs_error *err)
{
    for (int i = 0; i < op->axes.count; i++) {
        if (shape[op->axes.of[i]] != DIM_RAGGED && count_places(op, shape, i) < 1)
            return error_set(err, FEEDFS_ERR_DATA,
                             "the shape %s is too small for a crop of %" PRId64
                             " on axis %d; add padding or a `fill`, or leave short records out with `filter`",
                             dims_text(shape, op->in.rank).chars, size_at(op->args, i), op->axes.of[i]);
    }
    return FEEDFS_OK;
}

static feedfs_status draw_place(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    TRY(check_room(op, shape, err));
    for (int i = 0; i < op->axes.count; i++)
        draw->numbers[i] = (int64_t)dice_below(&dice, count_places(op, shape, i)) - padding_at(op, shape, i);
    return FEEDFS_OK;
}

static void describe_place(const struct op *op, const struct draw *draw, struct text *json)
{
    text_printf(json, ", \"starts\": %s", dims_text(draw->numbers, op->axes.count).chars);
}

static feedfs_status compile_crop(struct program *program, struct op *op, feedfs_error *err)
{
    const struct block *block = op->args;
    op->axes = block->axes;
    TRY(axes_resolve(&op->axes, &op->in, err));
    TRY(op_take_fill_as(op, &block->fill, op->in.dtype, 1, program->memory, err));
    for (int i = 0; i < op->axes.count; i++)
        op->out.dims[op->axes.of[i]] = size_at(op->args, i);
    return op->flags & OP_RANDOM ? error_for_every_record(check_room(op, op->in.dims, err), err) : FEEDFS_OK;
}

/* What lies outside the array is filled. */
static feedfs_status crop(const struct op *op, struct value *value, struct run *run)
{
    struct dims before, after, inside;
    struct draw draw = {0};
    uint8_t *to;
    TRY(array_shape(&op->in, value, &before, run->err));
    after = inside = before;
    for (int i = 0; i < op->axes.count; i++)
        after.of[op->axes.of[i]] = size_at(op->args, i);
    TRY(array_set_shapes(&op->out, 0, &after, 1, value, run));
    if (value->count == 0)
        return FEEDFS_OK;
    TRY(op_draw(op, before.of, &draw, run, run->err));
    if (run->shapes_only)
        return FEEDFS_OK;

    struct dims from_strides = array_strides(&op->in, &before), to_strides = array_strides(&op->out, &after);
    int64_t from_offset = 0, to_offset = 0;
    for (int i = 0; i < op->axes.count; i++) {
        int axis = op->axes.of[i];
        int64_t start = draw.numbers[i], first = clamp_to_side(start, before.of[axis]);
        inside.of[axis] = clamp_to_side(start + after.of[axis], before.of[axis]) - first;
        from_offset += first * from_strides.of[axis];
        to_offset += (first - start) * to_strides.of[axis];
    }
    uint64_t copied = dims_product(inside.of, op->in.rank);
    TRY(op_output(run, value->count, dtype_size(op->out.dtype), &to));
    if (copied < value->count && op->fill)
        fill_with_item(to, value->count * dtype_size(op->out.dtype), op->fill, dtype_size(op->out.dtype));
    else if (copied < value->count)
        memset(to, 0, value->count * dtype_size(op->out.dtype));
    if (copied > 0)
        array_copy(&op->in, &inside, to + to_offset, &to_strides, (const uint8_t *)value->items + from_offset,
                   &from_strides);
    value->items = to;
    return FEEDFS_OK;
}

static struct reach reach_center(const struct op *op, const int64_t *shape)
{
    struct reach reach = {.draws = 1};
    for (int i = 0; i < op->axes.count; i++)
        reach.pads |= (shape ?: op->in.dims)[op->axes.of[i]] < size_at(op->args, i);
    return reach;
}

static struct reach reach_places(const struct op *op, const int64_t *shape)
{
    struct reach reach = {.draws = 1};
    for (int i = 0; i < op->axes.count; i++)
        reach.pads |= padding_at(op, shape ?: op->in.dims, i) > 0;
    for (int i = 0; shape && i < op->axes.count; i++) {
        int64_t places = count_places(op, shape, i);
        reach.draws = saturating_product(reach.draws, places > 0 ? places : 1);
    }
    return reach;
}

const struct step_type step_center_crop_on_axes = {
    .name = "center_crop",
    .keys =
        (const struct field[]){
            {"size", &value_shape, AT(size), .required = true}, {AXES_KEY}, {FILL_KEY}, {0}},
    STEP_ARGS(struct block, .size.rank = RANK_NOT_GIVEN),
    .example = "{size: 32, axes: [0]}",
    .check = check_crop,
    .effect = EFFECT_MOVES,
    .flags = OP_CUTS,
    .compile = compile_crop,
    .draw = draw_center,
    .apply = crop,
    .reach_on_axes = reach_center,
};

/* The size shapes the draw too, but has several spellings, so it is compared on the records. */
static const struct field random_keys[] = {
    {"size", &value_shape, AT(size), .required = true},
    {"padding", &value_count, AT(padding), .high = INT32_MAX, .shapes_draw = true},
    {AXES_KEY},
    {FILL_KEY},
    {0},
};

const struct step_type step_random_crop_on_axes = {
    .name = "random_crop",
    .keys = random_keys,
    STEP_ARGS(struct block, .size.rank = RANK_NOT_GIVEN),
    .example = "{size: 32, axes: [0]}",
    .check = check_crop,
    .effect = EFFECT_MOVES,
    .flags = OP_CUTS | OP_RANDOM,
    .compile = compile_crop,
    .draw = draw_place,
    .describe = describe_place,
    .apply = crop,
    .reach_on_axes = reach_places,
};
