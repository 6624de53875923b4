/* Holds pictures to the size that the first records have. */
#include "codec/steps/pictures.h"

feedfs_status pictures_check_size(const struct value *value, struct extent size, const char *advice,
                                  feedfs_error *err)
{
    const struct picture *pictures = value->items;
    for (size_t i = 0; i < value->count; i++)
        if (!extent_equal(picture_extent(&pictures[i]), size))
            return error_set(err, FEEDFS_ERR_SPEC,
                             "this picture is [%u, %u], but the first ones are [%" PRId64 ", %" PRId64
                             "]; give them one size with a step such as resize: {size: [224, 224]} or "
                             "center_crop%s",
                             pictures[i].height, pictures[i].width, size.height, size.width, advice);
    return FEEDFS_OK;
}

feedfs_status program_learn_picture_size(struct program *program, const char *advice, feedfs_error *err)
{
    program->learned_shape = true;
    if (program->usual_size.height)
        return FEEDFS_OK;
    if (program->no_picture.message[0])
        return error_set(err, FEEDFS_ERR_SPEC, "%s; so the first records do not tell the pictures' size",
                         program->no_picture.message);
    return error_set(err, FEEDFS_ERR_SPEC,
                     "the first records do not tell the pictures' size; check that the feature holds "
                     "pictures, and give them one size with a step such as resize: {size: [224, 224]}%s",
                     advice);
}

#define BEFORE_THE_STEP " before this step"

static feedfs_status hold_size(const struct op *op, struct value *value, struct run *run)
{
    return pictures_check_size(value, op->out.picture.size, BEFORE_THE_STEP, run->err);
}

bool op_holds_picture_size(const struct op *op)
{
    return op->type->apply == hold_size;
}

feedfs_status program_hold_picture_size(struct program *program, const struct step *step, feedfs_error *err)
{
    static const struct step_type holding = {
        .effect = EFFECT_MOVES, .flags = OP_HAS_PATH, .apply = hold_size};
    const struct type *type = program_type(program);
    assert(type->form == FORM_PICTURES);
    if (type->picture.size.height)
        return FEEDFS_OK;
    if (type->picture.may_be_turned)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the pictures' size depends on a turn; put a fixed-size step before this one");
    TRY(program_learn_picture_size(program, BEFORE_THE_STEP, err));
    struct op *op = program_add_op(program, &holding, step);
    op->out.picture.size = program->usual_size;
    /* Later steps may hide the size from the result's type, and stored verdicts depend on it. */
    op->learned_as = arena_copy(program->memory, &op->out, sizeof op->out);
    return op->learned_as ? FEEDFS_OK : error_nomem(err);
}
