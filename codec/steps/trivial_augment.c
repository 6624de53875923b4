/* trivial_augment: torchvision's TrivialAugmentWide, which is one operation at one of 31 strengths. */
#include "codec/steps/operations.h"

#define LAST_BIN 30

struct trivial_augment {
    struct spec_numbers fill;
    enum resize_method method;
};

static const struct field keys[] = {
    {"fill", &value_numbers, FIELD_AT(struct trivial_augment, fill)},
    {"method", &value_choice, FIELD_AT(struct trivial_augment, method),
     FIELD_WORDS("bilinear", "bicubic", "nearest")},
    {0},
};

/* How the operation's amount follows from the magnitude. */
enum rule {
    RULE_PLAIN,
    RULE_BITS,   /* the magnitude is rounded */
    RULE_SIGNED, /* this and the rest are negative half of the time */
    RULE_FACTOR, /* that far from 1 */
    RULE_PIXELS, /* whole ones, to the right or down */
};

static const struct choice {
    const char *name;
    struct operation operation;
    enum rule rule;
    float first, last; /* the magnitudes of those bins */
} choices[] = {
    {"Identity", {.kind = OPERATION_NONE}, RULE_PLAIN, 0, 0},
    {"ShearX", {.kind = OPERATION_SHEAR_X}, RULE_SIGNED, 0, 0.99f},
    {"ShearY", {.kind = OPERATION_SHEAR_Y}, RULE_SIGNED, 0, 0.99f},
    {"TranslateX", {.kind = OPERATION_SHIFT_X}, RULE_PIXELS, 0, 32},
    {"TranslateY", {.kind = OPERATION_SHIFT_Y}, RULE_PIXELS, 0, 32},
    {"Rotate", {.kind = OPERATION_ROTATE}, RULE_SIGNED, 0, 135},
    {"Brightness", {OPERATION_EDIT, .edit = EDIT_BRIGHTNESS}, RULE_FACTOR, 0, 0.99f},
    {"Color", {OPERATION_EDIT, .edit = EDIT_SATURATION}, RULE_FACTOR, 0, 0.99f},
    {"Contrast", {OPERATION_EDIT, .edit = EDIT_CONTRAST}, RULE_FACTOR, 0, 0.99f},
    {"Sharpness", {OPERATION_EDIT, .edit = EDIT_SHARPNESS}, RULE_FACTOR, 0, 0.99f},
    {"Posterize", {OPERATION_EDIT, .edit = EDIT_POSTERIZE}, RULE_BITS, 8, 2},
    {"Solarize", {OPERATION_EDIT, .edit = EDIT_SOLARIZE}, RULE_PLAIN, 255, 0},
    {"AutoContrast", {OPERATION_EDIT, .edit = EDIT_AUTOCONTRAST}, RULE_PLAIN, 0, 0},
    {"Equalize", {OPERATION_EDIT, .edit = EDIT_EQUALIZE}, RULE_PLAIN, 0, 0},
};

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    TRY(edits_check(program, op, err));
    return op_take_fill(op, &((const struct trivial_augment *)op->args)->fill, program->memory, err);
}

/* Rounded as torch.linspace does it, from the nearer end. That makes the middle shift 15 pixels, not 16. */
static double magnitude_of(const struct choice *choice, int bin)
{
    double step = (choice->last - choice->first) / LAST_BIN;
    float magnitude =
        (float)(bin < LAST_BIN / 2 ? choice->first + step * bin : choice->last - step * (LAST_BIN - bin));
    return choice->rule == RULE_BITS ? rintf(magnitude) : magnitude;
}

static feedfs_status draw_operation(const struct op *op, const int64_t *shape, struct dice dice,
                                    struct draw *draw, feedfs_error *err)
{
    (void)op, (void)shape, (void)err;
    draw->numbers[0] = (int64_t)rng_below(&dice.rng, COUNT_OF(choices));
    const struct choice *choice = &choices[draw->numbers[0]];
    double magnitude = magnitude_of(choice, (int)rng_below(&dice.rng, LAST_BIN + 1));
    draw->reals[0] = choice->rule >= RULE_SIGNED && rng_below(&dice.rng, 2) ? 0 - magnitude : magnitude;
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    text_printf(json, ", \"name\": \"%s\"", choices[draw->numbers[0]].name);
    describe_real(json, "magnitude", draw->reals[0]);
}

static feedfs_status augment_one(const struct op *op, const struct draw *draw, struct picture *picture,
                                 struct run *run)
{
    const struct choice *choice = &choices[draw->numbers[0]];
    struct operation operation = choice->operation;
    operation.method = ((const struct trivial_augment *)op->args)->method;
    operation.amount = draw->reals[0];
    if (choice->rule == RULE_FACTOR)
        operation.amount += 1;
    if (choice->rule == RULE_PIXELS)
        operation.amount = -trunc(operation.amount);
    return operations_apply(op, &operation, 1, picture, run);
}

const struct step_type step_trivial_augment = {
    .name = "trivial_augment",
    .keys = keys,
    STEP_ARGS(struct trivial_augment, .method = RESIZE_NEAREST),
    .keys_example = "{fill: 128, method: bilinear}; it always has 31 strengths",
    .takes = TAKES_PICTURES,
    .effect = EFFECT_REPLACES,
    .flags = OP_RANDOM | OP_SAME_SHAPE | OP_SCRAMBLES,
    .compile = compile,
    .draw = draw_operation,
    .describe = describe,
    .apply_to_picture = augment_one,
    .reach = edits_reach,
    .bound = edits_bound,
};
