/* rand_augment: timm's RandAugment, with the operations that grow stronger with the magnitude. */
#include "codec/base/portable.h"
#include "codec/steps/operations.h"

#define TOP_MAGNITUDE 10
#define LARGEST_NORMAL_STD 100 /* past this, timm draws the magnitude uniformly */
#define METHOD_RANDOM (RESIZE_NEAREST + 1)

struct rand_augment {
    uint64_t count;
    double magnitude, std;
    struct spec_numbers fill;
    unsigned method; /* an enum resize_method, or METHOD_RANDOM */
};

static const char *const methods[] = {"bilinear", "bicubic", "nearest", "random", NULL};

/* It may be infinite, which is how timm asks for even magnitudes. */
static feedfs_status read_std(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner)
{
    return value_read_real(parser, field, node, owner, -INFINITY, INFINITY, "a number or .inf");
}

static void print_std(const struct field *field, const void *owner, struct text *out)
{
    value_real.print(field, owner, out);
}

static const struct field keys[] = {
    {"count", &value_count, FIELD_AT(struct rand_augment, count), .low = 1, .high = MOST_OPERATIONS,
     .shapes_draw = true},
    {"magnitude", &value_real, FIELD_AT(struct rand_augment, magnitude), .shapes_draw = true},
    {"std", &(const struct field_type){read_std, print_std}, FIELD_AT(struct rand_augment, std),
     .shapes_draw = true},
    {"fill", &value_numbers, FIELD_AT(struct rand_augment, fill)},
    {"method", &value_choice, FIELD_AT(struct rand_augment, method), .words = methods},
    {0},
};

/* How the argument follows from `span` times the magnitude's share of the top. */
enum rule {
    RULE_NONE,
    RULE_SIGNED,
    RULE_FACTOR, /* that far from 1 */
    RULE_WHOLE,
    RULE_WHOLE_REST, /* what that leaves of the span */
};

static const struct choice {
    const char *name;
    struct operation operation;
    enum rule rule;
    double span;
} choices[] = {
    {"AutoContrast", {OPERATION_EDIT, .edit = EDIT_AUTOCONTRAST}, RULE_NONE, 0},
    {"Equalize", {OPERATION_EDIT, .edit = EDIT_EQUALIZE}, RULE_NONE, 0},
    {"Invert", {OPERATION_EDIT, .edit = EDIT_INVERT}, RULE_NONE, 0},
    {"Rotate", {.kind = OPERATION_ROTATE}, RULE_SIGNED, 30},
    {"PosterizeIncreasing", {OPERATION_EDIT, .edit = EDIT_POSTERIZE}, RULE_WHOLE_REST, 4},
    {"SolarizeIncreasing", {OPERATION_EDIT, .edit = EDIT_SOLARIZE}, RULE_WHOLE_REST, 256},
    {"SolarizeAdd", {OPERATION_EDIT, .edit = EDIT_SOLARIZE_ADD}, RULE_WHOLE, 110},
    {"ColorIncreasing", {OPERATION_EDIT, .edit = EDIT_SATURATION}, RULE_FACTOR, 0.9},
    {"ContrastIncreasing", {OPERATION_EDIT, .edit = EDIT_CONTRAST}, RULE_FACTOR, 0.9},
    {"BrightnessIncreasing", {OPERATION_EDIT, .edit = EDIT_BRIGHTNESS}, RULE_FACTOR, 0.9},
    {"SharpnessIncreasing", {OPERATION_EDIT, .edit = EDIT_SHARPNESS}, RULE_FACTOR, 0.9},
    {"ShearX", {.kind = OPERATION_SHEAR_X}, RULE_SIGNED, 0.3},
    {"ShearY", {.kind = OPERATION_SHEAR_Y}, RULE_SIGNED, 0.3},
    {"TranslateXRel", {.kind = OPERATION_SHIFT_X}, RULE_SIGNED, 0.45},
    {"TranslateYRel", {.kind = OPERATION_SHIFT_Y}, RULE_SIGNED, 0.45},
};

/* A draw has a number and a magnitude for each operation. The number is three coins, and above them the
 * choice. */
enum { COIN_APPLIED = 1, COIN_NEGATIVE = 2, COIN_BICUBIC = 4, COIN_OUTCOMES = 8 };

static const char *check(const void *args)
{
    const struct rand_augment *augment = args;
    if (augment->magnitude < 0 || augment->magnitude > TOP_MAGNITUDE)
        return "'magnitude' must be from 0 to 10, which is timm's scale";
    return augment->std < 0 ? "'std' must not be negative" : NULL;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    TRY(edits_check(program, op, err));
    return op_take_fill(op, &((const struct rand_augment *)op->args)->fill, program->memory, err);
}

static feedfs_status draw_operations(const struct op *op, const int64_t *shape, struct dice dice,
                                     struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    const struct rand_augment *augment = op->args;
    for (size_t i = 0; i < augment->count; i++) {
        draw->numbers[i] = (int64_t)rng_below(&dice.rng, COUNT_OF(choices) * COIN_OUTCOMES);
        double magnitude = augment->std > LARGEST_NORMAL_STD
                               ? augment->magnitude * rng_unit(&dice.rng)
                               : augment->magnitude + augment->std * rng_normal(&dice.rng);
        draw->reals[i] = magnitude > 0 ? fmin(magnitude, TOP_MAGNITUDE) : 0;
    }
    return FEEDFS_OK;
}

static const struct choice *choice_at(const struct draw *draw, size_t index)
{
    return &choices[draw->numbers[index] / COIN_OUTCOMES];
}

static double argument_at(const struct draw *draw, size_t index)
{
    const struct choice *choice = choice_at(draw, index);
    double size = draw->reals[index] / TOP_MAGNITUDE * choice->span;
    double either_way = draw->numbers[index] & COIN_NEGATIVE ? 0 - size : size;
    switch (choice->rule) {
    case RULE_FACTOR:
        return fmax(0.1, 1 + either_way);
    case RULE_WHOLE:
        return floor(size);
    case RULE_WHOLE_REST:
        return choice->span - floor(size);
    default:
        return either_way;
    }
}

static enum resize_method method_at(const struct rand_augment *augment, const struct draw *draw, size_t index)
{
    if (augment->method != METHOD_RANDOM)
        return (enum resize_method)augment->method;
    return draw->numbers[index] & COIN_BICUBIC ? RESIZE_BICUBIC : RESIZE_BILINEAR;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    const struct rand_augment *augment = op->args;
    text_add(json, ", \"operations\": [");
    for (size_t i = 0; i < augment->count; i++) {
        const struct choice *choice = choice_at(draw, i);
        bool applied = draw->numbers[i] & COIN_APPLIED;
        text_printf(json, "%s{\"name\": \"%s\", \"applied\": %s", i ? ", " : "", choice->name,
                    applied ? "true" : "false");
        if (applied && choice->rule != RULE_NONE) {
            describe_real(json, "magnitude", draw->reals[i]);
            describe_real(json, "argument", argument_at(draw, i));
        }
        if (applied && operation_moves(choice->operation.kind))
            text_printf(json, ", \"method\": \"%s\"", methods[method_at(augment, draw, i)]);
        text_add(json, "}");
    }
    text_add(json, "]");
}

static feedfs_status augment_one(const struct op *op, const struct draw *draw, struct picture *picture,
                                 struct run *run)
{
    const struct rand_augment *augment = op->args;
    struct operation operations[MOST_OPERATIONS] = {0};
    for (size_t i = 0; i < augment->count; i++) {
        if (!(draw->numbers[i] & COIN_APPLIED))
            continue;
        struct operation *operation = &operations[i];
        *operation = choice_at(draw, i)->operation;
        operation->amount = argument_at(draw, i);
        operation->method = method_at(augment, draw, i);
        if (operation->kind == OPERATION_SHIFT_X)
            operation->amount *= picture->width;
        if (operation->kind == OPERATION_SHIFT_Y)
            operation->amount *= picture->height;
    }
    return operations_apply(op, operations, augment->count, picture, run);
}

const struct step_type step_rand_augment = {
    .name = "rand_augment",
    .keys = keys,
    STEP_ARGS(struct rand_augment, .count = 2, .magnitude = 9, .std = 0.5, .method = METHOD_RANDOM),
    .keys_example = "{magnitude: 9, count: 2, std: 0.5} for timm's rand-m9-n2-mstd0.5-inc1",
    .check = check,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_REPLACES,
    .flags = OP_RANDOM | OP_SAME_SHAPE | OP_SCRAMBLES,
    .compile = compile,
    .draw = draw_operations,
    .describe = describe,
    .apply_to_picture = augment_one,
    .reach = edits_reach,
    .bound = edits_bound,
};
