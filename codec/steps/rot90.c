/* random_rot90: NumPy's rot90, by 0 to 3 quarter turns counter-clockwise. */
#include "codec/steps/motions.h"
#include "codec/steps/resize.h"

#define TURNS 4

/* Whether a later step gives the picture a fixed size before any step could tell its height from its width.
 */
static bool fixed_size_follows(const struct program *program, const struct step *step)
{
    while (program->steps_end && ++step < program->steps_end) {
        unsigned flags = step_flags(step);
        struct axes axes =
            step->type->picture_axes ? *step->type->picture_axes(step->args) : (struct axes){0};
        const struct type *type = program_type(program);
        int own_axes = type->picture.channel_axis ? 3 : 2;
        if (axes.count && axes.of[0] != type->rank && axes.of[0] != -own_axes)
            return false;
        if (flags & OP_GIVES_SIZE && step_is_gated(step))
            return false;
        if (flags & OP_CROPS || step_resizes_to_size(step))
            return true;
        bool flips = step->type->reach_on_axes && !(flags & OP_CUTS);
        if (step->type->takes != TAKES_PICTURES && !(flags & OP_SAME_SHAPE) && !flips)
            return false;
    }
    return false;
}

static bool needs_known_size(const struct program *program, const struct step *step)
{
    return !fixed_size_follows(program, step);
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    struct extent size = op->in.picture.size;
    if (size.height && size.height == size.width) {
        op->flags |= OP_SAME_SHAPE;
        return FEEDFS_OK;
    }
    if (!fixed_size_follows(program, op->step))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "a turn would change the shape of a picture of [%" PRId64 ", %" PRId64
                         "]; make it square first, or put a crop or resize: {size} right after this step",
                         size.height, size.width);
    op->out.picture.size = (struct extent){0};
    op->out.picture.may_be_turned = true;
    return FEEDFS_OK;
}

static feedfs_status draw_turns(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    (void)op, (void)shape, (void)err;
    draw->numbers[0] = (int64_t)dice_below(&dice, TURNS);
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    text_printf(json, ", \"k\": %" PRId64, draw->numbers[0]);
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)op, (void)size;
    static const struct motions turns[TURNS] = {
        {.count = 0},
        {{{.kind = MOTION_MIRROR}, {.kind = MOTION_TRANSPOSE}}, 2},
        {{{.kind = MOTION_MIRROR}, {.kind = MOTION_UPEND}}, 2},
        {{{.kind = MOTION_TRANSPOSE}, {.kind = MOTION_MIRROR}}, 2},
    };
    return turns[draw->numbers[0]];
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)op, (void)size;
    return (struct reach){.draws = TURNS};
}

const struct step_type step_random_rot90 = {
    .name = "random_rot90",
    .takes = TAKES_PICTURES,
    .needs_known_size = needs_known_size,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM,
    .compile = compile,
    .draw = draw_turns,
    .describe = describe,
    .apply_to_picture = picture_move,
    .motions = motions,
    .reach = reach,
};
