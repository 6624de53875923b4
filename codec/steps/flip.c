/* random_flip: mirrors pictures from left to right, or reverses each of `axes`. Each axis draws in its turn.
 */
#include "codec/steps/arrays.h"
#include "codec/steps/motions.h"
#include "codec/steps/pictures.h"

#define EVEN_CHANCE 0.5

struct flip {
    double chance;
    struct axes axes;
};

/* The usual chance is left out, as it was before the step had the key. */
static void print_chance(const struct field *field, const void *owner, struct text *out)
{
    if (((const struct flip *)owner)->chance != EVEN_CHANCE)
        value_share.print(field, owner, out);
}

static feedfs_status read_chance(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    return value_share.read(parser, field, node, owner);
}

static const struct field_type value_chance = {read_chance, print_chance};

#define CHANCE_KEY "chance", &value_chance, FIELD_AT(struct flip, chance), .shapes_draw = true

static int count_sides(const struct op *op)
{
    return op->axes.count ?: 1;
}

static bool is_certain(const struct flip *flip)
{
    return flip->chance == 0 || flip->chance == 1;
}

static feedfs_status draw_sides(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    const struct flip *flip = op->args;
    for (int i = 0; i < count_sides(op); i++) {
        if (dice.outcomes && !is_certain(flip))
            draw->numbers[i] = (int64_t)dice_below(&dice, 2);
        else
            draw->numbers[i] = rng_unit(&dice.rng) >= 1 - flip->chance;
    }
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    text_add(json, op->axes.count ? ", \"flipped\": [" : ", \"flipped\": ");
    for (int i = 0; i < count_sides(op); i++)
        text_printf(json, "%s%s", i ? ", " : "", draw->numbers[i] ? "true" : "false");
    text_add(json, op->axes.count ? "]" : "");
}

static struct reach reach_on_axes(const struct op *op, const int64_t *shape)
{
    (void)shape;
    return (struct reach){.draws = is_certain(op->args) ? 1 : UINT64_C(1) << count_sides(op)};
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)size;
    return reach_on_axes(op, NULL);
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)size;
    struct motions motions = {0};
    for (int i = 0; i < count_sides(op); i++) {
        bool is_height = op->axes.count && op->axes.of[i] == op->in.rank;
        if (draw->numbers[i])
            motions.of[motions.count++].kind = is_height ? MOTION_UPEND : MOTION_MIRROR;
    }
    return motions;
}

/* The pixels are mirrored at once, as numbers are, since a later resize would round a `flipped` picture
 * otherwise. That resize may be another tensor's, which shares this step. */
static feedfs_status flip_picture(const struct op *op, const struct draw *draw, struct picture *picture,
                                  struct run *run)
{
    TRY(picture_move(op, draw, picture, run));
    return picture_settle(op, picture, run);
}

/* A row's axes, with a picture's own. */
static struct type with_picture_axes(const struct type *type)
{
    struct type row = *type;
    if (type->form == FORM_PICTURES)
        row.rank += type->picture.channel_axis ? 3 : 2;
    return row;
}

static feedfs_status compile_on_pictures(struct program *program, struct op *op, feedfs_error *err)
{
    (void)program;
    const struct flip *flip = op->args;
    struct type row = with_picture_axes(&op->in);
    op->flags |= OP_SAME_SHAPE;
    op->axes = flip->axes;
    return axes_resolve(&op->axes, &row, err);
}

static const struct step_type on_pictures = {
    .name = "random_flip",
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .compile = compile_on_pictures,
    .draw = draw_sides,
    .describe = describe,
    .apply_to_picture = flip_picture,
    .motions = motions,
    .reach = reach,
};

/* As numbers, frames that make no array are a bad record. They stay so, since that decides which rows a view
 * has. */
static bool suits_pictures(const struct program *program)
{
    const struct type *type = program_type(program);
    if (program->is_followed)
        return type->form != FORM_STRINGS;
    return type->form == FORM_PICTURES && (type->rank == 0 || (type->rank == 1 && type->picture.size.height));
}

static const struct step_type *choose_table(const struct program *program, const struct step *step)
{
    struct axes axes = ((const struct flip *)step->args)->axes;
    struct type row = with_picture_axes(program_type(program));
    int height = program_height_axis(program);
    if (!suits_pictures(program) || height < 0 || row.rank > MAX_RANK ||
        axes_resolve(&axes, &row, NULL) != FEEDFS_OK)
        return step->type;
    for (int i = 0; i < axes.count; i++) {
        if (axes.of[i] != height && axes.of[i] != height + 1)
            return step->type;
    }
    return &on_pictures;
}

static feedfs_status compile_on_axes(struct program *program, struct op *op, feedfs_error *err)
{
    (void)program;
    op->axes = ((const struct flip *)op->args)->axes;
    return axes_resolve(&op->axes, &op->in, err);
}

static feedfs_status flip_numbers(const struct op *op, struct value *value, struct run *run)
{
    struct dims shape;
    struct draw draw = {0};
    TRY(array_shape(&op->in, value, &shape, run->err));
    TRY(op_draw(op, shape.of, &draw, run, run->err));
    struct dims strides = array_strides(&op->in, &shape);
    int64_t offset = 0;
    for (int i = 0; i < op->axes.count; i++) {
        int axis = op->axes.of[i];
        if (!draw.numbers[i])
            continue;
        offset += (shape.of[axis] - 1) * strides.of[axis];
        strides.of[axis] *= -1;
    }
    return offset == 0 ? FEEDFS_OK : array_gather(&op->in, &shape, offset, &strides, value, run);
}

static const struct field axes_keys[] = {
    {"axes", &value_axes, FIELD_AT(struct flip, axes), .required = true},
    {CHANCE_KEY},
    {0},
};

static const struct step_type on_axes = {
    .name = "random_flip",
    .keys = axes_keys,
    STEP_ARGS(struct flip, .chance = EVEN_CHANCE),
    .example = "{axes: [0]}",
    .choose_table = choose_table,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM,
    .compile = compile_on_axes,
    .draw = draw_sides,
    .describe = describe,
    .apply = flip_numbers,
    .reach_on_axes = reach_on_axes,
};

const struct step_type step_random_flip = {
    .name = "random_flip",
    .keys = (const struct field[]){{CHANCE_KEY}, {0}},
    STEP_ARGS(struct flip, .chance = EVEN_CHANCE),
    .variant = &on_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM | OP_SAME_SHAPE | OP_HAS_PATH,
    .draw = draw_sides,
    .describe = describe,
    .apply_to_picture = picture_move,
    .motions = motions,
    .reach = reach,
};
