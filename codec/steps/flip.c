/* random_flip: mirrors half of the pictures from left to right. */
#include "codec/steps/blocks.h"
#include "codec/steps/pictures.h"

static feedfs_status draw_side(const struct op *op, const int64_t *shape, struct dice dice, struct draw *draw,
                               feedfs_error *err)
{
    (void)op, (void)shape, (void)err;
    draw->numbers[0] = (int64_t)dice_below(&dice, 2);
    return FEEDFS_OK;
}

static feedfs_status flip_one(const struct op *op, const struct draw *draw, struct picture *picture,
                              struct run *run)
{
    (void)op, (void)run;
    if (draw->numbers[0])
        picture->flipped = !picture->flipped;
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    text_printf(json, ", \"flipped\": %s", draw->numbers[0] ? "true" : "false");
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)op, (void)size;
    return (struct motions){{{.kind = MOTION_MIRROR}}, (size_t)draw->numbers[0]};
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)op, (void)size;
    return (struct reach){.draws = 2};
}

const struct step_type step_random_flip = {
    .name = "random_flip",
    .variant = &step_random_flip_on_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM | OP_SAME_SHAPE | OP_HAS_PATH,
    .draw = draw_side,
    .describe = describe,
    .apply_to_picture = flip_one,
    .motions = motions,
    .reach = reach,
};
