#include "codec/steps/learn.h"

#include "codec/base/majority.h"

static feedfs_status run_example(const struct program *program, size_t example, size_t ops,
                                 struct value *value, struct run *run)
{
    TRY(program->records.read(program->records.state, example, value, run));
    for (const struct op *op = program->ops; op < program->ops + ops; op++) {
        if (!run->shapes_only || !(op->flags & OP_SAME_SHAPE))
            TRY(op->run(op, value, run));
    }
    return FEEDFS_OK;
}

static feedfs_status visit_all(const struct program *program, size_t ops, bool shapes_only,
                               example_visitor *visit, void *state, feedfs_error *err)
{
    struct run run = {
        .kernels = kernels_best(), .scratch.meter = program->scratch->meter, .shapes_only = shapes_only};
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0, seen = 0; i < program->records.count && seen < MAX_EXAMPLES; i++) {
        struct value value;
        arena_reset(&run.scratch);
        if ((status = run_example(program, i, ops, &value, &run)) == FEEDFS_ERR_NOMEM)
            break;
        if (status == FEEDFS_OK) {
            visit(state, &value);
            seen += value.count > 0;
        }
    }
    run_release(&run);
    return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status program_visit_examples(const struct program *program, size_t ops, example_visitor *visit,
                                     void *state, feedfs_error *err)
{
    return visit_all(program, ops, true, visit, state, err);
}

feedfs_status program_visit_values(const struct program *program, size_t ops, example_visitor *visit,
                                   void *state, feedfs_error *err)
{
    return visit_all(program, ops, false, visit, state, err);
}

struct tally {
    int levels;
    struct majority lengths[MAX_RAGGED];
    bool varies[MAX_RAGGED];
};

static void count_lengths(void *state, const struct value *value)
{
    struct tally *tally = state;
    for (int level = 0; level < tally->levels; level++) {
        struct ragged ragged = value->ragged[level];
        if (ragged.count == 0)
            continue;
        if (ragged.lengths[0] > 0)
            majority_vote(&tally->lengths[level], ragged.lengths[0]);
        tally->varies[level] |= !ragged_is_even(ragged) || ragged.lengths[0] == 0 ||
                                ragged.lengths[0] != tally->lengths[level].votes[0];
    }
}

feedfs_status program_learn_shape(const struct program *program, struct usual_shape *shape, feedfs_error *err)
{
    const struct type *type = program_type(program);
    struct tally tally = {.levels = type_ragged_axes(type)};
    *shape = (struct usual_shape){0};
    if (tally.levels > 0)
        TRY(program_visit_examples(program, program->op_count, count_lengths, &tally, err));
    for (int axis = 0, level = 0; axis < type->rank; axis++) {
        shape->dims[axis] = type->dims[axis];
        if (type->dims[axis] != DIM_RAGGED)
            continue;
        shape->dims[axis] = (int64_t)majority_winner(&tally.lengths[level], 0);
        shape->varies[axis] = tally.varies[level++] || shape->dims[axis] == 0;
    }
    return FEEDFS_OK;
}

feedfs_status program_learn_channels(struct program *program, int axes, feedfs_error *err)
{
    struct type *type = &program->ops[program->op_count - 1].out;
    int last = type->rank - 1;
    struct usual_shape usual;
    if (axes < 3 || !type_is_open(type, last))
        return FEEDFS_OK;
    TRY(program_learn_shape(program, &usual, err));
    if (!usual.varies[last] && usual.dims[last] <= MOST_CHANNELS)
        type->dims[last] = usual.dims[last];
    return FEEDFS_OK;
}

/* Drops the lengths of the axes that the op's result has fixed. */
static feedfs_status hold_axes(const struct op *op, struct value *value, struct run *run)
{
    for (int axis = 0, from = 0, to = 0; axis < op->in.rank; axis++) {
        if (op->in.dims[axis] != DIM_RAGGED)
            continue;
        struct ragged ragged = value->ragged[from++];
        int64_t size = op->out.dims[axis];
        if (size == DIM_RAGGED)
            value->ragged[to++] = ragged;
        for (size_t i = 0; size != DIM_RAGGED && i < ragged.count; i++) {
            if (ragged.lengths[i] != size)
                return error_set(run->err, op->step ? FEEDFS_ERR_DATA : FEEDFS_ERR_SPEC,
                                 "axis %d is %u long, but %" PRId64 " in the first records%s", axis,
                                 ragged.lengths[i], size,
                                 op->step ? "" : "; add `pad`, or a resize or crop that gives one size");
        }
    }
    return FEEDFS_OK;
}

static const struct step_type holding = {.effect = EFFECT_MOVES, .apply = hold_axes};

feedfs_status program_fix_axis(struct program *program, int axis, const struct step *step, feedfs_error *err)
{
    struct usual_shape usual;
    if (program_type(program)->dims[axis] != DIM_RAGGED)
        return FEEDFS_OK;
    if (program_type(program)->picture.may_be_turned)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the size of axis %d depends on a turn; put a fixed-size step before this one",
                         axis);
    TRY(program_learn_shape(program, &usual, err));
    if (usual.dims[axis] > 0)
        program_add_op(program, &holding, step)->out.dims[axis] = usual.dims[axis];
    return FEEDFS_OK;
}

feedfs_status program_settle_axes(struct program *program, int first, feedfs_error *err)
{
    struct type type = *program_type(program);
    struct usual_shape usual;
    bool has_open = false, has_settled = false;
    for (int axis = first; axis < type.rank; axis++)
        has_open |= type_is_open(&type, axis);
    if (!has_open)
        return FEEDFS_OK;
    TRY(program_learn_shape(program, &usual, err));
    for (int axis = first; axis < type.rank; axis++) {
        if (type_is_open(&type, axis) && !usual.varies[axis]) {
            type.dims[axis] = usual.dims[axis];
            has_settled = true;
        }
    }
    if (has_settled)
        program_add_op(program, &holding, NULL)->out = type;
    program->learned_shape |= has_settled;
    return FEEDFS_OK;
}
