/* solarize: inverts the values from a threshold up. */
#include "codec/steps/edits.h"

struct solarize {
    uint64_t threshold;
};

static const struct field keys[] = {
    {"threshold", &value_count, FIELD_AT(struct solarize, threshold), .high = UINT8_MAX + 1},
    {0},
};

static size_t list_edits(const struct op *op, const struct draw *draw, struct edit *edits)
{
    (void)draw;
    const struct solarize *solarize = op->args;
    edits[0] = (struct edit){EDIT_SOLARIZE, (double)solarize->threshold};
    return 1;
}

const struct step_type step_solarize = {
    .name = "solarize",
    .keys = keys,
    STEP_ARGS(struct solarize, .threshold = 128),
    EDITING_STEP(list_edits),
    .flags = OP_SAME_SHAPE,
};
