/* color_jitter: torchvision's ColorJitter. */
#include <math.h>

#include "codec/steps/edits.h"

enum quality { BRIGHTNESS, CONTRAST, SATURATION, HUE, QUALITIES };

static const enum edit_kind kinds[QUALITIES] = {EDIT_BRIGHTNESS, EDIT_CONTRAST, EDIT_SATURATION, EDIT_HUE};

struct jitter {
    double ranges[QUALITIES][2];
};

static const struct field keys[QUALITIES + 1];

/* The amount that changes nothing. */
static double neutral(size_t quality)
{
    return quality == HUE ? 0 : 1;
}

/* As in torchvision, one that is not is left out. That matters for the hue, whose way to HSV and back rounds.
 */
static bool is_jittered(const struct jitter *jitter, size_t quality)
{
    return jitter->ranges[quality][0] != neutral(quality) || jitter->ranges[quality][1] != neutral(quality);
}

static feedfs_status read_range(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    size_t quality = field - keys;
    double *range = field_place(field, owner), least = quality == HUE ? -0.5 : 0,
           most = quality == HUE ? 0.5 : INFINITY;
    if (node->kind == NODE_SCALAR) {
        TRY(value_real.read(parser, field, node, owner));
        range[1] = neutral(quality) + range[0];
        range[0] = fmax(neutral(quality) - range[0], least);
    } else {
        TRY(value_range.read(parser, field, node, owner));
    }
    if (range[0] >= least && range[1] >= range[0] && range[1] <= most)
        return FEEDFS_OK;
    return parser_fail(parser, node->line, "'%s' must be %s", field->name,
                       quality == HUE ? "a share of a turn from 0 to 0.5, or [LOW, HIGH] within -0.5 and 0.5"
                                      : "a number from 0 up, or factors [LOW, HIGH] from 0 up");
}

static void print_range(const struct field *field, const void *owner, struct text *out)
{
    if (is_jittered(owner, field - keys))
        value_range.print(field, owner, out);
}

static const struct field_type value_jitter = {read_range, print_range};

static const struct field keys[] = {
    {"brightness", &value_jitter, FIELD_AT(struct jitter, ranges[BRIGHTNESS])},
    {"contrast", &value_jitter, FIELD_AT(struct jitter, ranges[CONTRAST])},
    {"saturation", &value_jitter, FIELD_AT(struct jitter, ranges[SATURATION])},
    {"hue", &value_jitter, FIELD_AT(struct jitter, ranges[HUE])},
    {0},
};

/* `numbers` has the qualities in their order, and `reals` the amount of each quality. */
static feedfs_status draw_jitter(const struct op *op, const int64_t *shape, struct dice dice,
                                 struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    const struct jitter *jitter = op->args;
    for (int i = 0; i < QUALITIES; i++) {
        uint64_t place = rng_below(&dice.rng, i + 1);
        draw->numbers[i] = place < (uint64_t)i ? draw->numbers[place] : i;
        draw->numbers[place] = i;
        draw->reals[i] = rng_between(&dice.rng, jitter->ranges[i]);
    }
    return FEEDFS_OK;
}

static size_t list_edits(const struct op *op, const struct draw *draw, struct edit *edits)
{
    size_t count = 0;
    for (size_t i = 0; i < QUALITIES; i++) {
        size_t quality = draw->numbers[i];
        if (is_jittered(op->args, quality))
            edits[count++] = (struct edit){kinds[quality], draw->reals[quality]};
    }
    return count;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    text_add(json, ", \"order\": [");
    for (size_t i = 0, count = 0; i < QUALITIES; i++) {
        if (is_jittered(op->args, draw->numbers[i]))
            text_printf(json, "%s\"%s\"", count++ ? ", " : "", keys[draw->numbers[i]].name);
    }
    text_add(json, "]");
    for (size_t quality = 0; quality < QUALITIES; quality++) {
        if (is_jittered(op->args, quality))
            describe_real(json, keys[quality].name, draw->reals[quality]);
    }
}

const struct step_type step_color_jitter = {
    .name = "color_jitter",
    .keys = keys,
    STEP_ARGS(struct jitter, {{1, 1}, {1, 1}, {1, 1}, {0, 0}}),
    .example = "{brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1}",
    /* A bare number means the brightness to torchvision, and three keys to timm. */
    .keys_example = "{brightness: 0.4, contrast: 0.4, saturation: 0.4}",
    EDITING_STEP(list_edits),
    .flags = OP_RANDOM | OP_SAME_SHAPE,
    .draw = draw_jitter,
    .describe = describe,
};
