#include "fs/infer/choice.h"

#include <inttypes.h>

#include "codec/yaml/scalar.h"
#include "codec/yaml/values.h"
#include "fs/infer/decoding.h"

#define MOST_LANES 4096
#define RARE_LENGTH 100 /* odd lengths in at most one record of this many get a warning */

static const struct spec_shape any_length = {1, {DIM_RAGGED}};

struct text *choice_warn(struct choice *choice)
{
    if (choice->warning.size > 0) {
        text_add(&choice->warning, "; it also ");
    } else {
        text_add(&choice->warning, "feature ");
        scalar_print_text(&choice->warning, choice->key.name);
        text_add(&choice->warning, " ");
    }
    return &choice->warning;
}

void choice_advise_skipping(struct choice *choice, uint64_t bad, uint64_t strings)
{
    bool are_few = choice->shape.rank == 0 && !choice->key.in_lists && bad * DAMAGE_RARITY <= strings;
    text_add(&choice->advice, are_few ? ", and at the top `on_error: skip`.\n"
                                      : ", and at the top `on_error: skip` and `max_skipped: 1`.\n");
}

uint64_t shape_unit(const struct spec_shape *shape)
{
    uint64_t unit = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        unit = shape->dims[axis] == DIM_RAGGED ? unit : saturating_product(unit, shape->dims[axis]);
    return unit;
}

bool shape_fits(const struct spec_shape *shape, const struct size_stats *lengths, uint64_t unit)
{
    unit = saturating_product(unit, shape_unit(shape));
    if (variable_axes(shape) == 0)
        return sizes_are_equal(lengths) && lengths->low == unit;
    return variable_axes(shape) == 1 && unit < MAX_VALUE_BYTES && lengths->divisor % unit == 0;
}

size_t shape_lanes(const struct spec_shape *shape)
{
    int64_t last = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
    return last == DIM_RAGGED || last > MOST_LANES ? 1 : last;
}

/* False if no one kind can be read from nearly all records. */
static bool settle_kind(struct choice *choice, const struct feature_profile *feature, enum feature_kind kind)
{
    uint64_t votes = feature_filled_items(feature), others = votes - feature->lengths[kind].count;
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

static void describe_lengths(struct choice *choice, struct size_stats lengths, uint64_t missing,
                             enum feature_kind kind)
{
    size_stats_merge(&lengths, (struct size_stats){.count = missing, .at_low = missing, .at_high = missing});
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

static void set_default(struct choice *choice)
{
    static const char *const zeros[] = {
        [FEATURE_BYTES] = "\"\"", [FEATURE_FLOAT] = "0.0", [FEATURE_INT64] = "0"};
    choice->fallback = zeros[choice->kind];
}

static bool take_claimed_shape(struct choice *choice, const struct size_stats *lengths, uint64_t missing)
{
    const struct tfds_feature *claim = choice->claim;
    bool is_bytes = choice->kind == FEATURE_BYTES;
    if (!claim || (claim->encoding != TFDS_VALUES && !is_bytes))
        return false;
    struct spec_shape shape = claim->outer;
    if (shape.rank + claim->shape.rank >= MAX_RANK)
        return false;
    for (int axis = 0; claim->encoding == TFDS_VALUES && axis < claim->shape.rank; axis++)
        shape.dims[shape.rank++] = claim->shape.dims[axis];
    bool varies = variable_axes(&shape) > 0, varies_inside = varies && shape.dims[0] != DIM_RAGGED;
    if (!shape_fits(&shape, lengths, 1) || (varies_inside && is_bytes)) {
        text_add(&choice->advice, "The shape in features.json, ");
        value_print_dims(&choice->advice, shape.dims, shape.rank);
        text_add(&choice->advice, ", cannot be used for these records.\n");
        return false;
    }
    choice->shape = varies_inside ? any_length : shape;
    if (varies_inside) {
        text_add(next_step(choice), "reshape: ");
        value_print_dims(&choice->steps, shape.dims, shape.rank);
    }
    if (!varies && missing > 0 && claim->is_optional && !is_bytes)
        set_default(choice);
    return varies || missing == 0 || choice->fallback;
}

static void choose_shape(struct choice *choice, const struct feature_profile *feature, uint64_t missing,
                         enum feature_kind kind)
{
    const struct size_stats *lengths = &feature->lengths[kind];
    bool is_scalar = sizes_are_equal(lengths) && lengths->low == 1;
    choice->shape = (struct spec_shape){0};
    if (missing == 0 && sizes_are_equal(lengths)) {
        if (!is_scalar)
            choice->shape = (struct spec_shape){1, {(int64_t)lengths->low}};
    } else if (is_scalar && feature_empty_items(feature) == 0 && !choice->key.in_lists &&
               !choice->is_per_object) {
        /* A writer that leaves an empty list means a list; one that leaves nothing means a missing value. */
        set_default(choice);
    } else {
        choice->shape = any_length;
        if (choice->array.rank == 0 || kind == FEATURE_BYTES)
            describe_lengths(choice, *lengths, missing, kind);
    }
}

static void choose_dtype(struct choice *choice, const struct feature_profile *feature, enum feature_kind kind)
{
    const struct tfds_feature *claim = choice->claim;
    choice->dtype = kind == FEATURE_FLOAT ? FEEDFS_FLOAT32 : FEEDFS_INT64;
    if (!claim || !claim->has_dtype || claim->dtype == choice->dtype)
        return;
    if (claim->dtype == FEEDFS_UINT64 && kind == FEATURE_INT64) { /* TFDS stores its bits */
        text_add(next_step(choice), "bitcast: uint64");
        choice->dtype = claim->dtype;
        return;
    }
    if (dtype_is_float(claim->dtype))
        choice->has_dtype = kind == FEATURE_FLOAT;
    else
        choice->has_dtype =
            kind == FEATURE_INT64 && feature->lowest >= dtype_smallest(claim->dtype) &&
            (feature->highest < 0 || (uint64_t)feature->highest <= dtype_largest(claim->dtype));
    if (choice->has_dtype)
        choice->dtype = claim->dtype;
    else
        text_printf(&choice->advice, "The values are not %s, as features.json says.\n",
                    dtype_name(claim->dtype));
}

/* What features.json says that no key of a spec can. */
static void pass_on_claim(struct choice *choice)
{
    const struct tfds_feature *claim = choice->claim;
    if (claim->box)
        text_printf(&choice->advice, "Boxes: %s.\n", claim->box->words);
    if (claim->rate > 0 && claim->encoding != TFDS_SOUND_FILE)
        text_printf(&choice->advice, "Sound of %" PRId64 " Hz.\n", claim->rate);
}

void choice_make(struct choice *choice, const struct feature_profile *feature, uint64_t records)
{
    enum feature_kind kind = choice->kind;
    choice->left_out = !settle_kind(choice, feature, kind);
    if (choice->left_out) {
        text_add(&choice->advice, "  ");
        scalar_print_text(&choice->advice, choice->key.name);
        return;
    }
    const struct size_stats *lengths = &feature->lengths[kind];
    uint64_t absent = records - min_u64(feature->records, records);
    uint64_t missing = feature->kindless + feature_empty_items(feature) + (choice->key.in_lists ? 0 : absent);
    choice->has_claimed_shape = take_claimed_shape(choice, lengths, missing);
    if (!choice->has_claimed_shape)
        choose_shape(choice, feature, missing, kind);

    bool is_array = false;
    if (kind == FEATURE_BYTES) {
        decode_strings(choice, &feature->strings);
    } else {
        choose_dtype(choice, feature, kind);
        choice->row_bytes = dtype_size(choice->dtype);
        choice->lanes = kind == FEATURE_FLOAT ? shape_lanes(&choice->shape) : 0;
        is_array = decode_array(choice);
    }
    if (choice->claim)
        pass_on_claim(choice);
    /* No string can stand in for one that is to be decoded. */
    if (choice->fallback && choice->steps.size && kind == FEATURE_BYTES) {
        choice->fallback = NULL;
        choice->shape = any_length;
    }
    if (missing > 0 && sizes_are_equal(lengths) && (choice->fallback || choice->steps.size))
        text_printf(&choice->advice, "Missing in %" PRIu64 " of %" PRIu64 " records.\n", missing, records);
    choice->can_be_optional =
        missing > 0 && !choice->key.in_lists && (kind != FEATURE_BYTES || choice->fallback);
    uint64_t steps = choice->key.in_lists ? divide_up(lengths->count, feature->records) : 1;
    if (!is_array)
        choice->row_bytes =
            saturating_product(choice->row_bytes, steps * ((lengths->low + lengths->high + 1) / 2));
}

bool choice_is_one_picture(const struct choice *choice)
{
    const char *later_steps = text_string(&choice->steps) + choice->decoding_size;
    return choice->heights.count > 0 && !choice->key.in_lists && !choice->fallback &&
           (choice->kind != FEATURE_BYTES || choice->shape.rank == 0) && !strstr(later_steps, "reshape");
}

bool choice_failed(const struct choice *choice)
{
    return choice->steps.failed || choice->advice.failed || choice->warning.failed || choice->mean.failed ||
           choice->std.failed || choice->stack.failed || choice->follows.failed;
}

void choice_free(struct choice *choice)
{
    text_free(&choice->steps);
    text_free(&choice->advice);
    text_free(&choice->warning);
    text_free(&choice->mean);
    text_free(&choice->std);
    text_free(&choice->stack);
    text_free(&choice->follows);
}
