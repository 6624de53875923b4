/* scale and normalize, in float32. */
#include "codec/steps/rescale.h"

#define AT(member) FIELD_AT(struct rescale_terms, member)

static const float *cycle_of(const struct spec_numbers *numbers, size_t period, struct arena *memory)
{
    float *cycle = arena_zeroed(memory, period + RESCALE_REPEAT, sizeof *cycle);
    for (size_t i = 0; cycle && i < period + RESCALE_REPEAT; i++)
        cycle[i] = (float)numbers->items[i % numbers->count].real;
    return cycle;
}

feedfs_status rescale_prepare(struct rescale *out, const struct rescale_terms *terms, struct op *op,
                              int64_t last_dim, struct arena *memory, feedfs_error *err)
{
    *out = (struct rescale){.normalize = terms->divisors.count > 0,
                            .period = max_u64(terms->operands.count, terms->divisors.count)};
    TRY(op_take_lanes(op, &terms->operands, last_dim, err));
    if (out->normalize) {
        TRY(op_take_lanes(op, &terms->divisors, last_dim, err));
        out->divisor = cycle_of(&terms->divisors, out->period, memory);
    }
    out->operand = cycle_of(&terms->operands, out->period, memory);
    return !out->operand || (out->normalize && !out->divisor) ? error_nomem(err) : FEEDFS_OK;
}

struct rescale_terms rescale_terms_at(const struct rescale_terms *terms, size_t place)
{
    struct rescale_terms one_place = *terms;
    if (terms->operands.count > 1)
        one_place.operands = (struct spec_numbers){&terms->operands.items[place], 1, false};
    if (terms->divisors.count > 1)
        one_place.divisors = (struct spec_numbers){&terms->divisors.items[place], 1, false};
    return one_place;
}

const char *rescale_check(const void *args)
{
    const struct rescale_terms *terms = args;
    size_t means = terms->operands.count, stds = terms->divisors.count;
    if (means > 1 && stds > 1 && means != stds)
        return "'mean' and 'std' must have as many entries as each other";
    const char *fault = numbers_check_finite(&terms->operands) ?: numbers_check_finite(&terms->divisors);
    if (!fault && numbers_hold_zero(&terms->divisors))
        return "'std' must not be 0; write 1 for a value that never varies";
    return fault;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    struct rescale *how = arena_alloc(program->memory, sizeof *how);
    if (!how)
        return error_nomem(err);
    op->args = how;
    op->out.dtype = FEEDFS_FLOAT32;
    return rescale_prepare(how, op->step->args, op, type_last_dim(&op->in), program->memory, err);
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    void *out;
    TRY(op_output(run, value->count, sizeof(float), &out));
    run->kernels->rescale(out, value->items, op->in.dtype, value->count, op->args);
    value->items = out;
    return FEEDFS_OK;
}

const struct step_type step_scale = {
    .name = "scale",
    .keys = (const struct field[]){{"scale", &value_numbers, AT(operands), .digest_slot = SLOT_LIST}, {0}},
    STEP_ARGS(struct rescale_terms, .divisors.count = 0),
    .example = "1/255",
    .variant = &step_scale_on_axis,
    .check = rescale_check,
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .compile = compile,
    .apply = apply,
};

static const struct field normalize_keys[] = {
    {"mean", &value_numbers, AT(operands), .digest_slot = SLOT_LIST},
    {"std", &value_numbers, AT(divisors), .digest_slot = SLOT_SECOND_LIST},
    {0},
};

/* Both keys must be named, since a bare pair would be taken for two means. */
static feedfs_status read_normalize(struct parser *parser, const struct node *node, void *args)
{
    return fields_read(parser, normalize_keys, "its argument", node, args, NULL);
}

static const struct spec_number zero = {true, 0, 0}, one = {true, 1, 1};

const struct step_type step_normalize = {
    .name = "normalize",
    .keys = normalize_keys,
    STEP_ARGS(struct rescale_terms, .operands = {&zero, 1, false}, .divisors = {&one, 1, false}),
    .example = "{mean: 127.5, std: 127.5}",
    .variant = &step_normalize_on_axis,
    .read = read_normalize,
    .check = rescale_check,
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .compile = compile,
    .apply = apply,
};

const struct rescale_terms *step_rescale_terms(const struct step *step)
{
    return step->type->apply == apply && !step_is_gated(step) ? step->args : NULL;
}
