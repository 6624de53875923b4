#include "fs/infer/choice.h"

#include <inttypes.h>

#include "codec/yaml/values.h"

#define MOST_LANES 4096
#define RARE_LENGTH 100 /* one record in so many */

static const struct spec_shape any_length = {1, {DIM_RAGGED}};

struct text *choice_warn(struct choice *choice)
{
    text_add(&choice->warning, choice->warning.size ? "; it also " : "");
    return &choice->warning;
}

bool shape_fits(const struct spec_shape *shape, const struct size_span *lengths, uint64_t unit)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != DIM_RAGGED)
            unit = saturating_product(unit, shape->dims[axis]);
        else if (axis > 0)
            return false;
    }
    if (shape->rank > 0 && shape->dims[0] == DIM_RAGGED)
        return unit <= MAX_VALUE_BYTES && lengths->divisor % unit == 0;
    return span_is_constant(lengths) && lengths->low == unit;
}

size_t shape_lanes(const struct spec_shape *shape)
{
    int64_t last = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
    return last == DIM_RAGGED || last > MOST_LANES ? 1 : last;
}

/* False if no one kind can be read from nearly all records. */
static bool settle_kind(struct choice *choice, const struct feature_profile *column, enum feature_kind kind)
{
    uint64_t votes = column_filled(column), others = votes - column->lengths[kind].count;
    const char *items = choice->key.in_lists ? "steps" : "records";
    if (kind == FEATURE_ABSENT)
        text_add(&choice->advice, "No record gives this feature a kind or a value:\n");
    else if (others * DAMAGE_RARITY > votes)
        text_printf(choice_warn(choice),
                    "is left out: it is %s in %" PRIu64 " %s and of another kind in %" PRIu64,
                    feature_kind_name(kind), votes - others, items, others);
    else if (others > 0)
        text_printf(choice_warn(choice),
                    "is not %s in %" PRIu64 " of %" PRIu64 " %s, which makes those records bad",
                    feature_kind_name(kind), others, votes, items);
    return kind != FEATURE_ABSENT && others * DAMAGE_RARITY <= votes;
}

static void describe_lengths(struct choice *choice, struct size_span lengths, uint64_t missing,
                             enum feature_kind kind)
{
    span_merge(&lengths, (struct size_span){.count = missing, .at_low = missing, .at_high = missing});
    bool low_is_usual = lengths.at_low > lengths.at_high;
    uint64_t usual = low_is_usual ? lengths.low : lengths.high;
    uint64_t others = lengths.count - (low_is_usual ? lengths.at_low : lengths.at_high);
    if (usual > 0 && others * RARE_LENGTH <= lengths.count)
        text_printf(choice_warn(choice),
                    "is ragged only because %" PRIu64 " of %" PRIu64 " lengths are not %" PRIu64
                    "; `shape: [%" PRIu64 "]` makes those records bad instead",
                    others, lengths.count, usual, usual);
    else
        text_printf(&choice->advice, "From %" PRIu64 " to %" PRIu64 " %s%s.%s\n", lengths.low, lengths.high,
                    kind == FEATURE_BYTES ? "strings" : "values", choice->key.in_lists ? " in a step" : "",
                    kind == FEATURE_BYTES || choice->key.in_lists ? ""
                                                                  : " For a rectangle, add `pad: longest`.");
}

static bool take_claimed_shape(struct choice *choice, const struct tfds_feature *claim,
                               const struct size_span *lengths, uint64_t missing, enum feature_kind kind)
{
    if (!claim || (claim->encoding != TFDS_VALUES && kind != FEATURE_BYTES))
        return false;
    struct spec_shape shape = claim->outer;
    if (shape.rank + claim->shape.rank >= MAX_RANK)
        return false;
    for (int axis = 0; claim->encoding == TFDS_VALUES && axis < claim->shape.rank; axis++)
        shape.dims[shape.rank++] = claim->shape.dims[axis];
    bool is_ragged = shape.rank > 0 && shape.dims[0] == DIM_RAGGED;
    if (!shape_fits(&shape, lengths, 1)) {
        text_add(&choice->advice, "The shape in features.json, ");
        value_print_shape(&choice->advice, &shape);
        text_add(&choice->advice, ", cannot be used for these records.\n");
        return false;
    }
    choice->shape = shape;
    return is_ragged || missing == 0;
}

static void choose_shape(struct choice *choice, const struct feature_profile *column, uint64_t missing,
                         enum feature_kind kind)
{
    const struct size_span *lengths = &column->lengths[kind];
    bool is_scalar = span_is_constant(lengths) && lengths->low == 1;
    choice->shape = (struct spec_shape){0};
    if (missing == 0 && span_is_constant(lengths)) {
        if (!is_scalar)
            choice->shape = (struct spec_shape){1, {(int64_t)lengths->low}};
    } else if (is_scalar && column_empty(column) == 0 && !choice->key.in_lists) {
        /* A writer that leaves an empty list means a list; one that leaves nothing means a missing value. */
        choice->fallback = kind == FEATURE_BYTES ? "\"\"" : kind == FEATURE_FLOAT ? "0.0" : "0";
    } else {
        choice->shape = any_length;
        describe_lengths(choice, *lengths, missing, kind);
    }
}

static bool integers_fit(const struct size_span *integers, feedfs_dtype dtype)
{
    int64_t low = (int64_t)(integers->low ^ UINT64_C(1) << 63),
            high = (int64_t)(integers->high ^ UINT64_C(1) << 63);
    bool is_signed = dtype == FEEDFS_INT8 || dtype == FEEDFS_INT16 || dtype == FEEDFS_INT32;
    int bits = dtype == FEEDFS_BOOL ? 1 : (int)min_u64(8 * dtype_size(dtype) - is_signed, 63);
    int64_t most = INT64_MAX >> (63 - bits);
    return integers->count == 0 || (high <= most && low >= (is_signed ? -most - 1 : 0));
}

static void choose_dtype(struct choice *choice, const struct feature_profile *column, enum feature_kind kind,
                         const struct tfds_feature *claim)
{
    choice->dtype = kind == FEATURE_FLOAT ? FEEDFS_FLOAT32 : FEEDFS_INT64;
    if (!claim || !claim->has_dtype || claim->dtype == choice->dtype)
        return;
    choice->has_dtype = dtype_is_float(claim->dtype)
                            ? kind == FEATURE_FLOAT
                            : kind == FEATURE_INT64 && integers_fit(&column->integers, claim->dtype);
    if (choice->has_dtype)
        choice->dtype = claim->dtype;
    else
        text_printf(&choice->advice, "The values are not %s, as features.json says.\n",
                    dtype_name(claim->dtype));
}

void choice_make(struct choice *choice, const struct feature_profile *column, uint64_t records,
                 const struct tfds_feature *claim)
{
    enum feature_kind kind = choice->kind;
    choice->left_out = !settle_kind(choice, column, kind);
    if (choice->left_out)
        return;
    uint64_t absent = records - min_u64(column->records, records);
    uint64_t missing = column->kindless + column_empty(column) + (choice->key.in_lists ? 0 : absent);
    if (!take_claimed_shape(choice, claim, &column->lengths[kind], missing, kind))
        choose_shape(choice, column, missing, kind);

    if (kind == FEATURE_BYTES) {
        choice_decode(choice, &column->strings, claim);
    } else {
        choose_dtype(choice, column, kind, claim);
        choice->row_bytes = dtype_size(choice->dtype);
        choice->lanes = kind == FEATURE_FLOAT ? shape_lanes(&choice->shape) : 0;
    }
    /* No string can stand in for one that is to be decoded. */
    if (choice->fallback && choice->steps.size) {
        choice->fallback = NULL;
        choice->shape = any_length;
    }
    if (missing > 0 && span_is_constant(&column->lengths[kind]) && (choice->fallback || choice->steps.size))
        text_printf(&choice->advice, "Missing in %" PRIu64 " of %" PRIu64 " records.\n", missing, records);
    choice->can_be_optional =
        missing > 0 && !choice->key.in_lists && (kind != FEATURE_BYTES || choice->fallback);
    const struct size_span *lengths = &column->lengths[kind];
    uint64_t steps = choice->key.in_lists ? divide_up(lengths->count, column->records) : 1;
    choice->row_bytes =
        saturating_product(choice->row_bytes, steps * ((lengths->low + lengths->high + 1) / 2));
}

bool choice_failed(const struct choice *choice)
{
    return choice->steps.failed || choice->advice.failed || choice->warning.failed || choice->mean.failed ||
           choice->std.failed;
}

void choice_free(struct choice *choice)
{
    text_free(&choice->steps);
    text_free(&choice->advice);
    text_free(&choice->warning);
    text_free(&choice->mean);
    text_free(&choice->std);
}
