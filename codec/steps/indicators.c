/* Classes to rows of zeros and ones: one_hot and multi_hot. Their argument is the number of classes. */
#include "codec/steps/program.h"

#define CLASSES                                                                                              \
    .size = sizeof(int64_t), .low = 1, .high = MAX_VALUE_BYTES / sizeof(float), .digest_slot = SLOT_CLASSES

static inline feedfs_status check_class(int64_t value, int64_t classes, feedfs_error *err)
{
    if (LIKELY(value >= 0 && value < classes))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_DATA, "class %" PRId64 " is outside 0 to %" PRId64, value, classes - 1);
}

/* Each of `groups` rows marks `width` classes, or as many as `lengths` says. */
static feedfs_status mark_classes(const struct op *op, struct value *value, size_t groups, size_t width,
                                  const uint32_t *lengths, struct run *run)
{
    static const float one = 1;
    int64_t classes = type_last_dim(&op->out), *items;
    if (!run->shapes_only) {
        uint8_t *row;
        TRY(cast_to_scratch(&items, FEEDFS_INT64, value, op->in.dtype, run));
        TRY(op_output(run, saturating_product(groups, classes), sizeof one, &row));
        value->items = memset(row, 0, groups * classes * sizeof one);
        for (size_t group = 0; group < groups; group++, row += classes * sizeof one) {
            for (size_t left = lengths ? lengths[group] : width; left > 0; left--, items++) {
                TRY(check_class(*items, classes, run->err));
                memcpy(row + *items * sizeof one, &one, sizeof one);
            }
        }
    }
    value->count = groups * classes;
    return FEEDFS_OK;
}

static feedfs_status apply_one_hot(const struct op *op, struct value *value, struct run *run)
{
    return mark_classes(op, value, value->count, 1, NULL, run);
}

static feedfs_status apply_multi_hot(const struct op *op, struct value *value, struct run *run)
{
    int64_t width = type_last_dim(&op->in);
    if (width != DIM_RAGGED)
        return mark_classes(op, value, value->count / width, width, NULL, run);
    struct ragged last = value->ragged[type_ragged_axes(&op->out)];
    return mark_classes(op, value, last.count, 0, last.lengths, run);
}

static feedfs_status compile_one_hot(struct program *program, struct op *op, feedfs_error *err)
{
    op->out.dtype = FEEDFS_FLOAT32;
    op->out.item_rank = -1;
    program->is_picture = false;
    return type_append(&op->out, &(struct spec_shape){1, {*(const int64_t *)op->args}}, err);
}

static feedfs_status compile_multi_hot(struct program *program, struct op *op, feedfs_error *err)
{
    if (op->out.rank > 0)
        op->out.rank--;
    return compile_one_hot(program, op, err);
}

static feedfs_status bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)lane;
    int64_t *classes;
    TRY(cast_to_scratch(&classes, FEEDFS_INT64, &(struct value){.items = ends->items, .count = ends->count},
                        ends->dtype, run));
    for (size_t i = 0; i < ends->count; i++)
        TRY(check_class(classes[i], type_last_dim(&op->out), run->err));
    return bound_by_count(ends, 2);
}

const struct step_type step_one_hot = {
    .name = "one_hot",
    .keys = (const struct field[]){{"one_hot", &value_count, CLASSES}, {0}},
    STEP_ARGS(int64_t, 0),
    .example = "10",
    .takes = TAKES_INTEGERS,
    .effect = EFFECT_REPLACES,
    .flags = OP_EXPANDS,
    .compile = compile_one_hot,
    .apply = apply_one_hot,
    .bound = bound,
};

const struct step_type step_multi_hot = {
    .name = "multi_hot",
    .keys = (const struct field[]){{"multi_hot", &value_count, CLASSES}, {0}},
    STEP_ARGS(int64_t, 0),
    .example = "10",
    .takes = TAKES_INTEGERS,
    .effect = EFFECT_REPLACES,
    .flags = OP_EXPANDS,
    .compile = compile_multi_hot,
    .apply = apply_multi_hot,
    .bound = bound,
};
