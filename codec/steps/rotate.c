/* random_rotate: torchvision's RandomRotation. */
#include "codec/image/warp.h"
#include "codec/steps/motions.h"
#include "codec/steps/resize.h"

#define MOST_DEGREES 360

struct rotate {
    double degrees[2];
    struct spec_numbers fill;
    enum resize_method method;
};

static feedfs_status read_degrees(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    double *degrees = field_place(field, owner);
    struct spec_number most;
    if (node->kind != NODE_SCALAR) {
        TRY(value_range.read(parser, field, node, owner));
    } else if (scalar_read_number(node->text, &most) && most.real >= 0) {
        degrees[0] = -most.real;
        degrees[1] = most.real;
    } else {
        return field_refuse(parser, field->name, node, "a number from 0 to 360, or [LOW, HIGH]");
    }
    if (degrees[0] < -MOST_DEGREES || degrees[1] > MOST_DEGREES)
        return parser_fail(parser, node->line, "'degrees' must lie between -360 and 360");
    for (size_t end = 0; end < 2; end++)
        degrees[end] += 0.0; /* without the sign of a zero */
    return FEEDFS_OK;
}

static void print_degrees(const struct field *field, const void *owner, struct text *out)
{
    value_range.print(field, owner, out);
}

static const struct field_type value_degrees = {read_degrees, print_degrees};

static const struct field keys[] = {
    {"degrees", &value_degrees, FIELD_AT(struct rotate, degrees), .required = true, .shapes_draw = true},
    {"fill", &value_numbers, FIELD_AT(struct rotate, fill)},
    {"method", &value_choice, FIELD_AT(struct rotate, method), FIELD_WORDS("bilinear", "bicubic", "nearest")},
    {0},
};

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct rotate *rotate = op->args;
    TRY(resampling_check((struct resampling){.method = rotate->method}, program, err));
    return op_take_fill(op, &rotate->fill, program->memory, err);
}

static feedfs_status draw_angle(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    draw->reals[0] = rng_between(&dice.rng, ((const struct rotate *)op->args)->degrees);
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    describe_real(json, "angle", draw->reals[0]);
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    const struct rotate *rotate = op->args;
    return (struct motions){
        {{MOTION_WARP, .to_source = affine_rotation(draw->reals[0], size), .method = rotate->method}}, 1};
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)size;
    const struct rotate *rotate = op->args;
    return (struct reach){.draws = COUNTLESS_DRAWS,
                          .pads = true,
                          .blends = rotate->method != RESIZE_NEAREST,
                          .overshoot = rotate->method == RESIZE_BICUBIC ? WARP_BICUBIC_OVERSHOOT : 0};
}

const struct step_type step_random_rotate = {
    .name = "random_rotate",
    .keys = keys,
    STEP_ARGS(struct rotate, .method = RESIZE_NEAREST),
    .example = "{degrees: 15}",
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM | OP_SAME_SHAPE,
    .compile = compile,
    .draw = draw_angle,
    .describe = describe,
    .apply_to_picture = picture_move,
    .motions = motions,
    .reach = reach,
};
